{{- with .Values.serviceAccount }}
{{- if .create }}
{{- $annotations := deepCopy .annotations }}
{{- with .roleArn }}{{ $_ := set $annotations "eks.amazonaws.com/role-arn" . }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "sink.serviceAccount" $ }}
  labels:
    {{- include "sink.selector" $ | nindent 4 }}
  annotations:
    {{- toYaml $annotations | nindent 4 }}
{{- end }}
{{- end }}
