apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sink.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.parallelism }}
  {{- end }}
  strategy:
    {{- toYaml .Values.strategy | nindent 4 }}
  selector:
    matchLabels:
      {{- include "sink.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- toYaml (merge (include "sink.selector" . | fromYaml) .Values.podLabels) | nindent 8 }}
      annotations:
        {{- toYaml (merge (dict "checksum/settings" (include "sink.settings" . | sha256sum)) .Values.podAnnotations) | nindent 8 }}
    spec:
      serviceAccountName: {{ include "sink.serviceAccount" . }}
      # IRSA, Pod Identity and RRSA mount tokens of their own.
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      # Longer than shutdownTimeoutMs.
      terminationGracePeriodSeconds: {{ add 10 (div (dig "shutdownTimeoutMs" 25000 .Values.settings | default 25000 | int64) 1000) }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: sink
          image: {{ printf "%s:%s" (required "Set image.repository to where you pushed the image" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --sink-config-file, /etc/sink/sink.yaml]
          env:
            - { name: SINK_ADMIN__LISTEN, value: "0.0.0.0:9094" }
            - { name: SINK_LOG_FORMAT, value: {{ .Values.logFormat }} }
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - { name: admin, containerPort: 9094 }
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          # Invalid settings then show in `kubectl describe pod`.
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/sink, readOnly: true }
            {{- range $index, $name := concat .Values.secrets .Values.configMaps }}
            - { name: files-{{ $index }}, mountPath: /run/sink/{{ $name }}, readOnly: true }
            {{- end }}
      volumes:
        - { name: settings, configMap: { name: {{ .Release.Name | quote }} } }
        {{- range $index, $name := .Values.secrets }}
        - { name: files-{{ $index }}, secret: { secretName: {{ quote $name }} } }
        {{- end }}
        {{- range $index, $name := .Values.configMaps }}
        - { name: files-{{ add $index (len $.Values.secrets) }}, configMap: { name: {{ quote $name }} } }
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $key, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
