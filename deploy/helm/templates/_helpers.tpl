{{- define "sink.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sink.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "sink.selector" . | nindent 2 }}
{{- end }}

{{- define "sink.serviceAccount" -}}
{{ .Values.serviceAccount.name | default .Release.Name | quote }}
{{- end }}

{{- define "sink.settings" -}}
{{ toYaml (set (deepCopy .Values.settings) "name" (.Values.settings.name | default .Release.Name)) }}
{{- end }}
