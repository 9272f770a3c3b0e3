{{- define "rowfence.selector" -}}
app.kubernetes.io/name: rowfence
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rowfence.labels" -}}
{{ include "rowfence.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The pod's servers by the name of their container, whether the values have "server" or "servers". */}}
{{- define "rowfence.servers" -}}
{{- $all := dict }}
{{- range $name, $server := .Values.servers }}
  {{- $container := mustMergeOverwrite (deepCopy $.Values.server.container) $server.container }}
  {{- $_ := set $all (printf "server-%s" $name) (dict "port" $server.port "container" $container) }}
{{- end }}
{{- if and $all (or .Values.policy .Values.server.port) }}
  {{- fail "servers: each has its own policy and port, so take out policy and server.port" }}
{{- end }}
{{- $all = $all | default (dict "server" .Values.server) }}
{{- $taken := list 8484 9484 }}
{{- range $name, $server := $all }}
  {{- if has (int $server.port) $taken }}
    {{- fail (printf "%s.port: the gateway listens on 8484 and 9484, and each server needs its own: choose another" (replace "server-" "servers." $name)) }}
  {{- end }}
  {{- $taken = append $taken (int $server.port) }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* rowfence.yaml: the user's settings, and those that the pod's layout fixes. */}}
{{- define "rowfence.settings" -}}
{{- $given := .Values.settings }}
{{- range list "listen" "admin" "policy" "servers" "state" "keys" }}
  {{- if hasKey $given . }}{{ fail (printf "settings.%s is set by the chart: take it out" .) }}{{ end }}
{{- end }}
{{- range list "upstream" "store" }}
  {{- if dig . "url" "" $given }}{{ fail (printf "settings.%s.url is set by the chart: take it out" .) }}{{ end }}
{{- end }}
{{- $fixed := dict
  "listen" "0.0.0.0:8484"
  "admin" "0.0.0.0:9484"
  "state" "/var/lib/rowfence"
  "keys" (dict "seal" "${SEAL_KEY}")
  "store" (dict "url" "${DATABASE_URL}") }}
{{- $servers := list }}
{{- range $name, $server := .Values.servers }}
  {{- $upstream := merge (dict "url" (printf "http://127.0.0.1:%d" (int $server.port))) ($server.upstream | default dict) }}
  {{- $entry := dict "path" (printf "/%s" $name) "policy" (printf "%s.policy.yaml" $name) "upstream" $upstream }}
  {{- $servers = append $servers (merge $entry (pick $server "resource")) }}
{{- end }}
{{- if $servers }}
  {{- if $given.upstream }}{{ fail "settings.upstream: with servers, write it under each" }}{{ end }}
  {{- $_ := set $fixed "servers" $servers }}
{{- else }}
  {{- $_ := set $fixed "policy" "policy.yaml" }}
  {{- $_ := set $fixed "upstream" (dict "url" (printf "http://127.0.0.1:%d" (int .Values.server.port))) }}
{{- end }}
{{- toYaml (mustMergeOverwrite (deepCopy $given) $fixed) }}
{{- end }}
