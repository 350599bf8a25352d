{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels:
    {{- toYaml (merge (include "sink.selector" . | fromYaml) .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "sink.selector" . | nindent 6 }}
  podMetricsEndpoints:
    # The label `namespace` is Pulsar's.
    - { port: admin, honorLabels: true }
{{- end }}
