# No rule names the server's port, so it stays closed even if the server listens beyond loopback by mistake.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "rowfence.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "rowfence.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* To Kubernetes an empty "from" means everyone, so a rule with no peers is left out. */}}
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - ports: [{ port: 8484 }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- with .Values.networkPolicy.monitoring }}
    - ports: [{ port: 9484 }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
