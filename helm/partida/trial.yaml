# Everything in the cluster. Each service is one pod, with no failover, backup or TLS.
postgres: {bundled: true}
redis: {bundled: true}
rabbitmq: {bundled: true}
