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
      authorization:
        credentials: {{- include "qferry.secretSource" (list . "admin-token") | nindent 10 }}
{{- end }}
