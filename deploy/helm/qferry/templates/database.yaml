{{- if .Values.cloudnativepg.enabled }}
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: {{ include "qferry.name" . }}-db
  annotations:
    # Uninstalling the gateways must not delete the messages.
    helm.sh/resource-policy: keep
spec:
  instances: {{ .Values.cloudnativepg.instances }}
  storage: {{- toYaml .Values.cloudnativepg.storage | nindent 4 }}
  bootstrap:
    initdb: {database: qferry, owner: qferry}
  {{- if gt (int .Values.cloudnativepg.instances) 1 }}
  postgresql:
    synchronous: {method: any, number: 1}
  {{- end }}
  {{- with .Values.cloudnativepg.resources }}
  resources: {{ toJson . }}
  {{- end }}
  {{- with .Values.cloudnativepg.backup.objectStore }}
  plugins:
    - name: barman-cloud.cloudnative-pg.io
      isWALArchiver: true
      parameters: {barmanObjectName: {{ quote . }}}
---
apiVersion: postgresql.cnpg.io/v1
kind: ScheduledBackup
metadata:
  name: {{ include "qferry.name" $ }}-db
  annotations:
    # It stays for as long as the database does.
    helm.sh/resource-policy: keep
spec:
  cluster: {name: {{ include "qferry.name" $ }}-db}
  schedule: {{ quote $.Values.cloudnativepg.backup.schedule }}
  # An archived log restores nothing until there is a base backup.
  immediate: true
  method: plugin
  pluginConfiguration: {name: barman-cloud.cloudnative-pg.io}
  {{- end }}
{{- end }}
