# A key that is not in values.schema.json is an error. docs/kubernetes.md has examples.

image:
  # Build deploy/Dockerfile, push it to your registry, and name it here.
  repository: qferry
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which decides the image whatever the tag says.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Not used while autoscaling is enabled.
replicas: 3

# Needs the cluster's metrics API. Each replica opens its own connections to the database.
autoscaling:
  enabled: false
  minReplicas: 3
  maxReplicas: 10
  # A percentage of resources.requests.cpu.
  targetCPUUtilizationPercentage: 70
  # As in a HorizontalPodAutoscaler.
  behavior: {}

# A secret is given as {value: ...}, or as {existingSecret: NAME, key: KEY}.

# The postgres:// URL of the database that holds the control store and the backend `main`.
# The server's certificate is checked. For a private authority, add it to secretFiles as
# database-ca, and end the URL with ?sslrootcert=/etc/qferry/database-ca.
databaseUrl: {}

# Or let the chart create the database. The CloudNativePG operator must be installed.
cloudnativepg:
  enabled: false
  # With two or more, each commit waits for a standby, so a failover loses nothing.
  instances: 3
  storage:
    size: 20Gi
  # Of each PostgreSQL instance.
  resources: {}
  # Archives the write-ahead log and takes base backups. The Barman Cloud plugin must be installed.
  backup:
    # The name of an ObjectStore in this namespace. Without one, there are no backups.
    objectStore: ""
    # Cron with six fields, of which the first is the second.
    schedule: "0 0 3 * * *"

# Access keys. With no key and no role, set config.allow_anonymous.
credentials: []
#  - accessKeyId: orders
#    secretAccessKey: {existingSecret: orders-key, key: secret}
#    allow: [{actions: ["sqs:*"], resources: ["orders*"]}]

# Roles for pods that sign in with a service-account token. Each has the keys of [[roles]].
# One with no issuer trusts this cluster's API server, under the name clusterIssuer.
roles: []
#  - name: orders-worker
#    subjects: ["system:serviceaccount:shop:orders"]
#    allow: [{actions: ["sqs:*"], resources: ["orders*"]}]

# The `issuer` in `kubectl get --raw /.well-known/openid-configuration`. Where that is a public URL,
# as on GKE, AKS and EKS, give it to each role as its issuer instead.
clusterIssuer: https://kubernetes.default.svc.cluster.local

# With a token, the console and /metrics are served on port 9325 to those who show it.
adminToken: {}

# A second token, which sees counts and /metrics, and no messages. The PodMonitor uses it if it is set.
adminReadToken: {}

# Two ways for Prometheus to find /metrics. Both need adminToken.
metrics:
  # A headless Service, so that each replica is a target of its own.
  service:
    enabled: false
    annotations: {}
  # For the Prometheus Operator, which must be installed.
  podMonitor:
    enabled: false
    # Those that your Prometheus selects monitors by.
    labels: {}
    interval: 30s
    # Needed with config.admin_tls: how Prometheus checks the certificate, as in a PodMonitor's endpoint.
    tlsConfig: {}

# More secrets, as files that `config` can name: a second database's URL, or a TLS key.
secretFiles: {}
#  orders-url: {existingSecret: orders-db, key: uri}

# Further keys of qferry.toml. They are laid over the chart's own, and the gateway checks them at start.
config: {}
#  public_url: https://sqs.example
#  queues: [{name: orders.fifo, attributes: {VisibilityTimeout: 60}}]

service:
  type: ClusterIP
  port: 9324
  annotations: {}
  # For the type LoadBalancer. Default: every address.
  loadBalancerSourceRanges: []

# Leads a host name to the SQS port, and never to the console.
ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  # A Secret of the type kubernetes.io/tls. Without one, the Ingress asks for no TLS.
  tlsSecret: ""

# Replicas can always reach one another.
networkPolicy:
  enabled: false
  # Who may call SQS and SNS, as in a rule's `from`. Default: this namespace. An empty list admits nobody.
  clients:
    - podSelector: {}
  # Who may reach the console and /metrics.
  admins: []
  # Rules for outgoing connections. With none, all are allowed. With any, so is DNS, and nothing else.
  egress: []

disruptionBudget:
  maxUnavailable: 1

resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}

# The gateway's own account. Its annotations tie it to a cloud identity.
serviceAccount:
  # With false, an account of this name must exist.
  create: true
  # Default: the Deployment's.
  name: ""
  annotations: {}

podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# A constraint with no labelSelector selects this release's pods. Zones are not a default, because
# the scheduler does not spread pods over nodes that lack one of these labels.
topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}
#  - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule}

# These meet the restricted Pod Security level. Set a key to null to remove it.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Added to the gateway's container and pod. A variable replaces the chart's own of the same name.
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
