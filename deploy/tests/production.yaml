# Values that use each setting for production that Kubernetes itself defines.
image:
  repository: registry.example/qferry
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
databaseUrl: {existingSecret: database, key: uri}
adminToken: {value: sesame}
roles:
  - name: orders-worker
    subjects: ["system:serviceaccount:*:orders"]
    allow: [{actions: ["sqs:*"], resources: ["orders*"]}]
autoscaling:
  enabled: true
  maxReplicas: 6
  behavior: {scaleDown: {stabilizationWindowSeconds: 600}}
metrics:
  service: {enabled: true, annotations: {team: shop}}
service:
  type: LoadBalancer
  annotations: {networking.gke.io/load-balancer-type: Internal}
  loadBalancerSourceRanges: [10.0.0.0/8]
ingress: {enabled: true, className: internal, host: sqs.example, tlsSecret: sqs-tls, annotations: {team: shop}}
networkPolicy:
  enabled: true
  admins: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
  egress: [{to: [{ipBlock: {cidr: 10.1.0.0/16}}], ports: [{port: 5432}]}]
priorityClassName: queues
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: topology.kubernetes.io/zone, operator: NotIn, values: [d]}]
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}
podSecurityContext: {runAsUser: 1000, fsGroup: 1000}
extraEnv: [{name: QFERRY_REGION, value: eu-west-1}]
extraEnvFrom: [{secretRef: {name: more, optional: true}}]
extraVolumes: [{name: audit, emptyDir: {}}]
extraVolumeMounts: [{name: audit, mountPath: /var/log/qferry}]
