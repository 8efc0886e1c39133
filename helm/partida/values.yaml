image:
  # Where you pushed the image built from the Dockerfile. Required.
  repository: ""
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More than one needs Redis.
replicas: 2
# Authentication is always on. When false, the only tenant is `default`.
multiTenant: false
# How long a stopping server goes on serving, while traffic is taken away from it.
shutdownDelaySeconds: 5

# Any other setting of .env.example, as in `LOG_LEVEL: debug`. Secrets belong in extraEnv.
settings:
  LOG_FORMAT: json
# Added to each container that runs Partida, in Kubernetes' own form. A private CA is a volume and a setting.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# A Secret with the URLs of tenants' own databases and brokers, each under the name that its tenant was created with.
tenantSecret: ""

# Each service is either external, with its URL under `urlKey` in `existingSecret`, or `bundled`: one small pod with a
# volume, for a trial. A bundled one has a generated password, or the one under `passwordKey` in `existingSecret`.
postgres:
  existingSecret: ""
  urlKey: url
  passwordKey: password
  bundled: false
  # By default the image that the release already runs, since no other major version opens its volume, or postgres:19.
  image: ""
  memory: 512Mi
  storage: 8Gi
  storageClass: ""

redis:
  existingSecret: ""
  urlKey: url
  passwordKey: password
  # In place of a URL, `host:port` of a Cluster's nodes, or of the Sentinels with the setting REDIS_MASTER_NAME.
  # An ACL user goes in the setting REDIS_USER.
  hosts: []
  bundled: false
  image: redis:8.12
  memory: 512Mi
  storage: 1Gi
  storageClass: ""

rabbitmq:
  existingSecret: ""
  urlKey: url
  passwordKey: password
  # Answer postings once RabbitMQ has confirmed them. Events are published either way.
  async: false
  bundled: false
  # By default the image that the release already runs, since its volume cannot skip minor versions, or rabbitmq:4.4.
  image: ""
  memory: 768Mi
  storage: 4Gi
  storageClass: ""

# The limit suits the default MEMORY_BUDGET_MB. Change them together, as docs/memory.md says.
resources:
  requests: {cpu: 500m, memory: 256Mi}
  limits: {memory: 1Gi}

# Forward events from pods of their own, and not from the servers.
worker:
  enabled: false
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

# Update the schema in a job, so that a failure stops the release before any server is replaced.
migration:
  enabled: true
  timeoutSeconds: 600

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  cpuPercent: 70

disruptionBudget:
  enabled: true
  maxUnavailable: 1

service:
  type: ClusterIP
  port: 3002
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # Partida speaks plain HTTP, so TLS must end here, with the certificate in this Secret...
  tlsSecret: ""
  # ...or you say that it ends further out, as at a load balancer that has the certificate.
  tlsEndsElsewhere: false
  annotations: {}

networkPolicy:
  enabled: true
  # Peers that may reach the API. Empty means all.
  apiFrom: []
  # Peers that may read the metrics, which need no token. Empty means none.
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Rules for what Partida may reach besides DNS and bundled services. Empty means everything.
  egress: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For the selectors of your Prometheus, as in `release: kube-prometheus-stack`.
  labels: {}
  # Where your copy of the runbook is served.
  runbookUrl: docs/runbook.md

test:
  image: curlimages/curl:8.23.0

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
