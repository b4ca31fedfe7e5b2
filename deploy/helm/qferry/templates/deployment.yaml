{{- $name := include "qferry.name" . -}}
{{- $scheme := ternary "HTTPS" "HTTP" (hasKey .Values.config "tls") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "qferry.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- else }}
  {{- with lookup "apps/v1" "Deployment" .Release.Namespace $name }}
  # An upgrade that dropped this field would scale down to one replica.
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "qferry.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "qferry.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        # Some keys are read only at start, so a change replaces the pods.
        checksum/config: {{ cat (include "qferry.config" .) (include "qferry.secrets" .) | sha256sum }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "qferry.serviceAccount" . | quote }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      topologySpreadConstraints: {{- include "qferry.spread" . | nindent 8 }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      containers:
        - name: qferry
          image: {{ include "qferry.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/qferry/qferry.toml]
          env: {{- include "qferry.env" . | nindent 12 }}
          {{- with .Values.extraEnvFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          ports:
            - {name: sqs, containerPort: 9324}
            - {name: peers, containerPort: 9326}
            {{- if .Values.adminToken }}
            - {name: metrics, containerPort: 9325}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: sqs, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: sqs, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: sqs, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # The Service needs a moment to stop sending connections here.
            preStop: {sleep: {seconds: 5}}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: config, mountPath: /etc/qferry, readOnly: true}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: {name: {{ $name }}}
              {{- range $file, $_ := include "qferry.secrets" . | fromYaml }}
              - secret:
                  {{- $source := include "qferry.secretSource" (list $ $file) | fromYaml }}
                  name: {{ quote $source.name }}
                  items:
                    - key: {{ quote $source.key }}
                      path: {{ $file | quote }}
              {{- end }}
              {{- if include "qferry.trustsCluster" . }}
              - serviceAccountToken: {path: cluster-token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: cluster-ca.crt}]
              {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
