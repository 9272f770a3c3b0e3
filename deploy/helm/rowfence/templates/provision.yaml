{{- if hasKey .Values.settings "provision" }}
  {{- fail "settings.provision would reach the gateway's pods: use the chart's own provision values" }}
{{- end }}
{{- $given := .Values.provision }}
{{- if $given.keys }}
{{- if or (not $given.secretName) (eq $given.secretName .Values.secretName) }}
  {{- fail "provision.secretName: name a Secret of its own, since it holds the signing key" }}
{{- end }}
{{- range list "containers" "hostNetwork" "terminationGracePeriodSeconds" "volumes" }}
  {{- if hasKey $given.podSpec . }}{{ fail (printf "provision.podSpec.%s is set by the chart: take it out" .) }}{{ end }}
{{- end }}
{{- $name := printf "%s-provision" .Release.Name }}
{{- $linger := 5 }}
{{- /* Another name than the gateway's, whose Service and NetworkPolicy must not select these pods. */}}
{{- $selector := dict "app.kubernetes.io/name" "rowfence-provision" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge (deepCopy $selector) (include "rowfence.labels" . | fromYaml) }}

{{- /* The gateway's settings, less all that would need its secrets. The policies are read only to judge slices. */}}
{{- $settings := pick (include "rowfence.settings" . | fromYaml) "resource" "issuers" "state" "store" "shutdown_grace_ms" "policy" "upstream" "servers" }}
{{- range $settings.servers | default (list $settings) }}
  {{- $upstream := pick .upstream "url" }}
  {{- if .upstream.credential }}{{ $_ := set $upstream "credential" (dict "file" "unused/{name}") }}{{ end }}
  {{- $_ := set . "upstream" $upstream }}
  {{- $_ := set . "policy" (printf "../rowfence/%s" .policy) }}
{{- end }}
{{- $keys := dict }}
{{- $variables := list }}
{{- range $index, $key := keys $given.keys | sortAlpha }}
  {{- $variable := printf "PROVISION_KEY_%d" $index }}
  {{- $_ := set $keys $key (dict "secret" (printf "${%s}" $variable) "within" (get $given.keys $key).within) }}
  {{- $from := dict "secretKeyRef" (dict "name" $given.secretName "key" (printf "key-%s" $key)) }}
  {{- $variables = append $variables (dict "name" $variable "valueFrom" $from) }}
{{- end }}
{{- $block := dict "listen" "0.0.0.0:8585" "keys" $keys }}
{{- if $given.tlsSecretName }}
  {{- $_ := set $block "tls" (dict "cert" "../rowfence-tls/tls.crt" "key" "../rowfence-tls/tls.key") }}
{{- end }}
{{- $_ := set $settings "provision" $block }}
{{- $scheme := empty $given.tlsSecretName | ternary "HTTP" "HTTPS" }}
{{- $pod := merge (pick .Values.pod.spec "imagePullSecrets") (dict
  "automountServiceAccountToken" false
  "enableServiceLinks" false
  "securityContext" (dict "fsGroup" 1000 "seccompProfile" (dict "type" "RuntimeDefault"))) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ quote $name }}
  labels: {{- toYaml $labels | nindent 4 }}
data:
  rowfence.yaml: |
    {{- toYaml $settings | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ quote $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  replicas: {{ $given.replicas }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
      annotations:
        checksum/settings: {{ list $settings .Values.trustedKeys | toJson | sha256sum | quote }}
    spec:
      {{- mustMergeOverwrite $pod $given.podSpec | toYaml | nindent 6 }}
      hostNetwork: false
      terminationGracePeriodSeconds: {{ add $linger (div (int .Values.settings.shutdown_grace_ms) 1000) 10 }}
      containers:
        - name: provision
          image: {{ printf "%s:%s" .Values.gateway.image.repository (.Values.gateway.image.tag | default .Chart.AppVersion) | quote }}
          args: [provision, --config, /etc/rowfence-provision/rowfence.yaml]
          ports:
            - { name: provision, containerPort: 8585 }
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: { name: {{ quote $given.secretName }}, key: database-url }
            {{- concat $variables $given.env | toYaml | nindent 12 }}
          # It reads every binding before it listens.
          startupProbe:
            httpGet: { path: /healthz, port: provision, scheme: {{ $scheme }} }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: provision, scheme: {{ $scheme }} }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: provision, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: { seconds: {{ $linger }} }
          resources: {{- toYaml $given.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/rowfence-provision, readOnly: true }
            - { name: policies, mountPath: /etc/rowfence, readOnly: true }
            - { name: keys, mountPath: /var/lib/rowfence/keys, readOnly: true }
            {{- if $given.tlsSecretName }}
            - { name: tls, mountPath: /etc/rowfence-tls, readOnly: true }
            {{- end }}
      volumes:
        - name: settings
          configMap: { name: {{ quote $name }} }
        - name: policies
          configMap: { name: {{ printf "%s-config" .Release.Name | quote }} }
        - name: keys
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: { name: {{ printf "%s-keys" .Release.Name | quote }} }
              - secret:
                  name: {{ quote $given.secretName }}
                  items: [{ key: signing-key, path: signing.private.jwk }]
        {{- with $given.tlsSecretName }}
        - name: tls
          secret: { secretName: {{ quote . }}, defaultMode: 288 }
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  type: ClusterIP
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - { name: provision, port: {{ empty $given.tlsSecretName | ternary 80 443 }}, targetPort: provision }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- with $given.clients }}
    - ports: [{ port: 8585 }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}
