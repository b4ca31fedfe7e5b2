{{- if .Values.metrics.service.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "qferry.name" . }}-metrics
  labels: {{- include "qferry.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
  {{- with .Values.metrics.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  clusterIP: None
  # While the database is down no pod is ready, and that is when its metrics are wanted.
  publishNotReadyAddresses: true
  selector: {{- include "qferry.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9325, targetPort: metrics}
{{- end }}
