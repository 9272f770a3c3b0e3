apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-config" .Release.Name | quote }}
  labels: {{- include "rowfence.labels" . | nindent 4 }}
data:
  rowfence.yaml: |
    {{- include "rowfence.settings" . | nindent 4 }}
  {{- $written := list "rowfence.yaml" "policy.yaml" }}
  {{- range $name, $server := .Values.servers }}
  {{- $written = append $written (printf "%s.policy.yaml" $name) }}
  {{ $name }}.policy.yaml: {{ quote $server.policy }}
  {{- else }}
  policy.yaml: {{ quote .Values.policy }}
  {{- end }}
  {{- range $name, $text := .Values.files }}
  {{- if has $name $written }}
    {{- fail (printf "files: the chart writes %s itself, so take it out" $name) }}
  {{- end }}
  {{- if regexMatch `"d"\s*:|PRIVATE KEY-----` $text }}
    {{- fail (printf "files: %s holds a private key. Mount it from a Secret, with gateway.volumeMounts" $name) }}
  {{- end }}
  {{ quote $name }}: {{ quote $text }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ printf "%s-keys" .Release.Name | quote }}
  labels: {{- include "rowfence.labels" . | nindent 4 }}
data:
  {{- range $name, $text := .Values.trustedKeys }}
  {{- $jwk := fromJson (trimPrefix "\ufeff" $text) }}
  {{- if or (hasKey $jwk "d") (not (hasKey $jwk "x")) }}
    {{- fail (printf "trustedKeys.%s is not a public key. Give a signing-*.pub.jwk: no private key may enter a pod" $name) }}
  {{- end }}
  {{ printf "%s.pub.jwk" $name | quote }}: {{ toJson $jwk | quote }}
  {{- end }}
