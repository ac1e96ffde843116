{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "rerunwatch.name" . }}
  labels: {{- include "rerunwatch.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/name  # the rules and the dashboard expect the job `rerunwatch`
  selector:
    matchLabels: {{- include "rerunwatch.selector" . | nindent 6 }}
      app.kubernetes.io/component: pods
  endpoints:
    - port: http
      scheme: {{ include "rerunwatch.scheme" . }}
      {{- if .Values.settings.http_cert_file }}
      tlsConfig: {insecureSkipVerify: true}  # no certificate names a pod's address
      {{- end }}
      # A pod keeps its name when it is replaced, but not its address.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "rerunwatch.name" . }}
  labels: {{- include "rerunwatch.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
# The chart's file is a link to monitoring/alerts.yml.
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
