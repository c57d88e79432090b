{{- /* A receiver's URL is often its credential, and far more people may read ConfigMaps than Secrets. */}}
apiVersion: v1
kind: {{ if .Values.config.notify }}Secret{{ else }}ConfigMap{{ end }}
metadata:
  {{- include "blackwatch.metadata" . | nindent 2 }}
{{ if .Values.config.notify }}stringData{{ else }}data{{ end }}:
  config.yaml: |
    {{- include "blackwatch.config" . | nindent 4 }}
