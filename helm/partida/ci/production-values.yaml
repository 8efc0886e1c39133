image: {repository: registry.example.com/partida, tag: "0.2.0"}
imagePullSecrets: [{name: registry}]
multiTenant: true
tenantSecret: tenants
settings: {LOG_LEVEL: warn, BULK_RECORDER_ENABLED: true, EVENT_RETENTION_SECONDS: 2592000}
extraEnv: [{name: OTEL_RESOURCE_ATTRIBUTES, value: deployment.environment.name=production}]
extraVolumes: [{name: authority, secret: {secretName: authority}}]
extraVolumeMounts: [{name: authority, mountPath: /etc/authority, readOnly: true}]
postgres: {existingSecret: postgres}
redis: {existingSecret: redis}
rabbitmq: {existingSecret: rabbitmq, async: true}
worker: {enabled: true, replicas: 2}
autoscaling: {enabled: true}
service: {port: 80}
ingress: {enabled: true, className: traefik, host: ledger.example.com, tlsSecret: ledger-tls}
networkPolicy:
  apiFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  egress: [{ports: [{port: 5432}, {port: 6379}, {port: 5672}, {port: 443}]}]
monitoring:
  serviceMonitor: true
  alerts: true
  dashboard: true
  labels: {release: prometheus}
  runbookUrl: https://wiki.example.com/partida/runbook
podLabels: {team: payments}
podAnnotations: {example.com/owner: payments}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, value: payments}]
