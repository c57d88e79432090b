apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "blackwatch.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- include "blackwatch.config" . | nindent 4 }}
