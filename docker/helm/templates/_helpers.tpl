{{/* A StatefulSet's name must leave room in a label for the hash of its revision. */}}
{{- define "rerunwatch.name" -}}
{{- $name := ternary .Release.Name (printf "%s-rerunwatch" .Release.Name) (contains "rerunwatch" .Release.Name) -}}
{{- $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "rerunwatch.selector" -}}
app.kubernetes.io/name: rerunwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rerunwatch.labels" -}}
{{ include "rerunwatch.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rerunwatch.scheme" -}}
{{ ternary "https" "http" (not (empty .Values.settings.http_cert_file)) }}
{{- end }}

{{/* Without the two servers, each pod would run private ones and watch every feed by itself. */}}
{{- define "rerunwatch.settings" -}}
{{- $given := .Values.settings -}}
{{- $_ := required "set settings.redis_url" $given.redis_url -}}
{{- $_ := required "set settings.mqtt_url" $given.mqtt_url -}}
{{- if not (or $given.feeds $given.channels .Values.secretName) -}}
{{- $_ := required "set settings.feeds or settings.channels" "" -}}
{{- end -}}
{{- if regexMatch "^/(data|tmp)(/|$)" (toString $given.archive) -}}
{{- fail "settings.archive must be a bucket, or a volume that all pods share" -}}
{{- end -}}
{{- $settings := dict "pool" (printf "%s/%s" .Release.Namespace .Release.Name) -}}
{{- range $key, $value := $given -}}
{{- if ne (toString $value) "" -}}
{{- $_ := set $settings $key $value -}}
{{- end -}}
{{- end -}}
{{- toToml $settings -}}
{{- end }}
