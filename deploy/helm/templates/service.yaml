apiVersion: v1
kind: Service
metadata:
  {{- include "blackwatch.metadata" . | nindent 2 }}
spec:
  # Metrics are wanted most when pods have been marked not ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "blackwatch.selector" . | nindent 4 }}
  ports:
  - {name: http, port: {{ .Values.service.port }}, targetPort: http}
