{{- if .Values.networkPolicy.enabled }}
{{- $replicas := dict "matchLabels" (include "qferry.selector" . | fromYaml) | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "qferry.name" . }}
  labels: {{- include "qferry.labels" . | nindent 4 }}
spec:
  podSelector: {{ $replicas }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - from: [{podSelector: {{ $replicas }}}]
      ports: [{port: 9326}]
    {{- /* A rule with an empty `from` admits everyone, so it is left out. */}}
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports: [{port: 9324}]
    {{- end }}
    {{- with .Values.networkPolicy.admins }}
    - from: {{ toJson . }}
      ports: [{port: 9325}]
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - to: [{podSelector: {{ $replicas }}}]
      ports: [{port: 9326}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
