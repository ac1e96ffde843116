# A Secret, because a feed's address may hold a password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "rerunwatch.name" . }}-settings
  labels: {{- include "rerunwatch.labels" . | nindent 4 }}
data:
  settings.toml: {{ include "rerunwatch.settings" . | b64enc }}
