{{- define "rowfence.selector" -}}
app.kubernetes.io/name: rowfence
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rowfence.labels" -}}
{{ include "rowfence.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* rowfence.yaml: the user's settings, and those that the pod's layout fixes. */}}
{{- define "rowfence.settings" -}}
{{- $given := .Values.settings }}
{{- range list "listen" "admin" "policy" "state" "keys" }}
  {{- if hasKey $given . }}{{ fail (printf "settings.%s is set by the chart: take it out" .) }}{{ end }}
{{- end }}
{{- range list "upstream" "store" }}
  {{- if dig . "url" "" $given }}{{ fail (printf "settings.%s.url is set by the chart: take it out" .) }}{{ end }}
{{- end }}
{{- $port := int .Values.server.port }}
{{- if has $port (list 8484 9484) }}{{ fail "server.port: the gateway listens on 8484 and 9484, so choose another" }}{{ end }}
{{- $fixed := dict
  "listen" "0.0.0.0:8484"
  "admin" "0.0.0.0:9484"
  "policy" "policy.yaml"
  "state" "/var/lib/rowfence"
  "keys" (dict "seal" "${SEAL_KEY}")
  "upstream" (dict "url" (printf "http://127.0.0.1:%d" $port))
  "store" (dict "url" "${DATABASE_URL}") }}
{{- toYaml (mustMergeOverwrite (deepCopy $given) $fixed) }}
{{- end }}
