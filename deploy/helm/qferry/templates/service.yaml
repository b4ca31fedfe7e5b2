apiVersion: v1
kind: Service
metadata:
  name: {{ include "qferry.name" . }}
  labels: {{- include "qferry.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "qferry.selector" . | nindent 4 }}
  ports:
    - {name: sqs, port: {{ .Values.service.port }}, targetPort: sqs}
