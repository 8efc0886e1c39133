image: {repository: registry.example.com/partida}
postgres: {bundled: true}
redis: {bundled: true}
rabbitmq: {bundled: true, async: true}
