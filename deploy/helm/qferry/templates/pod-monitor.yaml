{{- if .Values.metrics.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "qferry.name" . }}
  labels: {{ merge (include "qferry.labels" . | fromYaml) (.Values.metrics.podMonitor.labels | default dict) | toJson }}
spec:
  selector:
    matchLabels: {{- include "qferry.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.metrics.podMonitor.interval }}
      {{- if hasKey .Values.config "admin_tls" }}
      scheme: https
      tlsConfig: {{ toJson .Values.metrics.podMonitor.tlsConfig }}
      {{- end }}
      authorization:
        {{- $token := empty .Values.adminReadToken | ternary "admin-token" "admin-read-token" }}
        credentials: {{- include "qferry.secretSource" (list . $token) | nindent 10 }}
{{- end }}
