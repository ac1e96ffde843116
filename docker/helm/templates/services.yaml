# For the status page. A login is known only to the pod that took it.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rerunwatch.name" . }}
  labels: {{- include "rerunwatch.labels" . | nindent 4 }}
spec:
  selector: {{- include "rerunwatch.selector" . | nindent 4 }}
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
---
# For the pods' own names and their metrics, which matter most when they are not ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "rerunwatch.name" . }}-pods
  labels: {{- include "rerunwatch.labels" . | nindent 4 }}
    app.kubernetes.io/component: pods
spec:
  selector: {{- include "rerunwatch.selector" . | nindent 4 }}
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: {{ .Values.port }}, targetPort: http}
