{{- define "qferry.image" -}}
{{- $tag := .Values.image.tag | default .Chart.AppVersion -}}
{{- /* A number from a file is a float, which would be printed with an exponent. */ -}}
{{- .Values.image.repository }}:{{ kindIs "string" $tag | ternary $tag (int64 $tag) -}}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end -}}

{{- define "qferry.spread" -}}
{{- $ours := dict "labelSelector" (dict "matchLabels" (include "qferry.selector" . | fromYaml)) -}}
{{- $constraints := list -}}
{{- range .Values.topologySpreadConstraints -}}
{{- $constraints = append $constraints (hasKey . "labelSelector" | ternary . (merge (deepCopy .) $ours)) -}}
{{- end -}}
{{- toYaml $constraints -}}
{{- end -}}

{{- define "qferry.ownEnv" -}}
- {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
# Opened only with a Service Bus backend, whose receipts replicas forward to one another.
- {name: QFERRY_PEER_LISTEN, value: "$(POD_IP):9326"}
{{- if .Values.cloudnativepg.enabled }}
# The operator writes the database's URL, and leaves its own authority out of it.
- {name: PGSSLROOTCERT, value: /etc/qferry/cloudnativepg-ca}
{{- end }}
{{- end -}}

{{/* Each name appears once, since a server-side apply refuses a repeated one. */}}
{{- define "qferry.env" -}}
{{- $replaced := list -}}
{{- range .Values.extraEnv }}{{ $replaced = append $replaced .name }}{{ end -}}
{{- $env := list -}}
{{- range include "qferry.ownEnv" . | fromYamlArray -}}
{{- if not (has .name $replaced) }}{{ $env = append $env . }}{{ end -}}
{{- end -}}
{{- toYaml (concat $env (.Values.extraEnv | default list)) -}}
{{- end -}}
