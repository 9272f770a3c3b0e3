{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ quote .Release.Name }}
  labels:
    {{- include "rowfence.labels" . | nindent 4 }}
    {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "rowfence.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: admin
      # The alert rules find gateways by this job name, and compare the replicas of one job.
      relabelings:
        - { action: replace, targetLabel: job, replacement: {{ printf "rowfence/%s/%s" .Release.Namespace .Release.Name | quote }} }
{{- end }}
