apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  labels: {{- include "rowfence.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "rowfence.selector" . | nindent 4 }}
  ports:
    - { name: gateway, port: {{ .Values.service.port }}, targetPort: gateway }
