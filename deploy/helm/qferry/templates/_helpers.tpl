{{- define "qferry.name" -}}
{{- ternary .Release.Name (printf "%s-qferry" .Release.Name) (contains "qferry" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "qferry.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "qferry.name" .) -}}
{{- end -}}

{{/* Not empty if a role's keys come from the API server. */}}
{{- define "qferry.trustsCluster" -}}
{{- range .Values.roles }}{{ if not .issuer }}true{{ end }}{{ end -}}
{{- end -}}

{{- define "qferry.selector" -}}
app.kubernetes.io/name: qferry
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "qferry.labels" -}}
{{ include "qferry.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Every secret, by the name of its file beside qferry.toml. */}}
{{- define "qferry.secrets" -}}
{{- $database := .Values.databaseUrl -}}
{{- if eq (empty $database) (not .Values.cloudnativepg.enabled) -}}
{{- fail "set either databaseUrl or cloudnativepg.enabled" -}}
{{- else if .Values.cloudnativepg.enabled -}}
{{- $database = dict "existingSecret" (printf "%s-db-app" (include "qferry.name" .)) "key" "uri" -}}
{{- end -}}
{{- $secrets := merge (dict "database-url" $database) .Values.secretFiles -}}
{{- if .Values.cloudnativepg.enabled -}}
{{- $authority := dict "existingSecret" (printf "%s-db-ca" (include "qferry.name" .)) "key" "ca.crt" -}}
{{- $_ := set $secrets "cloudnativepg-ca" $authority -}}
{{- end -}}
{{- range $index, $credential := .Values.credentials -}}
{{- $_ := set $secrets (printf "key-%d" $index) $credential.secretAccessKey -}}
{{- end -}}
{{- with .Values.adminToken -}}
{{- $_ := set $secrets "admin-token" . -}}
{{- end -}}
{{- with .Values.adminReadToken -}}
{{- $_ := set $secrets "admin-read-token" . -}}
{{- end -}}
{{- range $file, $secret := $secrets -}}
{{- if not (and (kindIs "map" $secret) (or $secret.value (and $secret.existingSecret $secret.key))) -}}
{{- fail (printf "the secret for %s needs a value, or an existingSecret and a key" $file) -}}
{{- end -}}
{{- end -}}
{{- toYaml $secrets -}}
{{- end -}}

{{/* Given the chart's context and a secret's file: the name of the Secret that holds it, and its key there. */}}
{{- define "qferry.secretSource" -}}
{{- $chart := first . -}}
{{- $file := last . -}}
{{- $secret := get (include "qferry.secrets" $chart | fromYaml) $file -}}
{{- if $secret.value -}}
{{- toYaml (dict "name" (include "qferry.name" $chart) "key" $file) -}}
{{- else -}}
{{- toYaml (dict "name" $secret.existingSecret "key" $secret.key) -}}
{{- end -}}
{{- end -}}

{{- define "qferry.config" -}}
{{- if not (or .Values.credentials .Values.roles .Values.config.allow_anonymous) -}}
{{- fail "set credentials or roles, or config.allow_anonymous to let in anyone who can reach the service" -}}
{{- end -}}
{{- $config := dict "listen" "0.0.0.0:9324" "control" (dict "url_file" "database-url") -}}
{{- $_ := set $config "backends" (dict "main" (dict "kind" "postgres" "url_file" "database-url")) -}}
{{- $_ := set $config "sns" (dict "backend" "main") -}}
{{- $_ := set $config "routes" (list (dict "match" "*" "backend" "main")) -}}
{{- $keys := list -}}
{{- range $index, $credential := .Values.credentials -}}
{{- $key := dict "access_key_id" $credential.accessKeyId "secret_access_key_file" (printf "key-%d" $index) -}}
{{- $keys = append $keys (merge $key (omit $credential "accessKeyId" "secretAccessKey")) -}}
{{- end -}}
{{- $_ := set $config "credentials" $keys -}}
{{- $roles := list -}}
{{- $cluster := dict "issuer" .Values.clusterIssuer "issuer_ca_file" "cluster-ca.crt" "issuer_token_file" "cluster-token" -}}
{{- range .Values.roles -}}
{{- $roles = append $roles (ternary (merge (deepCopy .) $cluster) . (empty .issuer)) -}}
{{- end -}}
{{- $_ := set $config "roles" $roles -}}
{{- if .Values.adminToken -}}
{{- $_ := merge $config (dict "admin_listen" "0.0.0.0:9325" "admin_token_file" "admin-token") -}}
{{- end -}}
{{- if .Values.adminReadToken -}}
{{- $_ := set $config "admin_read_token_file" "admin-read-token" -}}
{{- end -}}
{{- toToml (mergeOverwrite $config (deepCopy .Values.config)) -}}
{{- end -}}
