{{- /* What the schema cannot say in plain words. Helm renders this file first, as it is last by name. */ -}}
{{- if not (hasKey .Values "autoscaling") -}}
{{- fail "--reuse-values leaves out the defaults that this chart has gained: use --reset-then-reuse-values" -}}
{{- end -}}
{{- if and (or .Values.metrics.service.enabled .Values.metrics.podMonitor.enabled) (not .Values.adminToken) -}}
{{- fail "set adminToken: without it, /metrics is not served beyond the pod" -}}
{{- end -}}
{{- if and .Values.adminReadToken (not .Values.adminToken) -}}
{{- fail "adminReadToken needs an adminToken too" -}}
{{- end -}}
{{- if and .Values.metrics.podMonitor.enabled (hasKey .Values.config "admin_tls") (not .Values.metrics.podMonitor.tlsConfig) -}}
{{- fail "set metrics.podMonitor.tlsConfig: Prometheus calls each pod by an address that the certificate does not name" -}}
{{- end -}}
{{- if and .Values.ingress.enabled (not .Values.ingress.host) -}}
{{- fail "set ingress.host" -}}
{{- end -}}
{{- if and .Values.cloudnativepg.backup.objectStore (not .Values.cloudnativepg.enabled) -}}
{{- fail "cloudnativepg.backup needs cloudnativepg.enabled: the chart backs up no other database" -}}
{{- end -}}
{{- if .Values.autoscaling.enabled -}}
{{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) -}}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" -}}
{{- end -}}
{{- if not (or ((.Values.resources).requests).cpu ((.Values.resources).limits).cpu) -}}
{{- fail "autoscaling needs resources.requests.cpu, of which its target is a percentage" -}}
{{- end -}}
{{- end -}}
