apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sink.metadata" . | nindent 2 }}
data:
  sink.yaml: |
    {{- include "sink.settings" . | nindent 4 }}
