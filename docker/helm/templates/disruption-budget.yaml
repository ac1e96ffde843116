# A drained node's pod hands its feeds to the others, so those have to stay.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "rerunwatch.name" . }}
  labels: {{- include "rerunwatch.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rerunwatch.selector" . | nindent 6 }}
