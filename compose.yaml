# Partida with PostgreSQL, Redis and RabbitMQ on one machine. See docs/install.md.
name: partida

services:
  partida:
    build: .
    # Any other setting can go in .env too.
    env_file: [{path: .env, required: false}]
    environment:
      SERVER_ADDRESS: ":3002"
      AUTH_ENABLED: "true"
      DATABASE_URL: postgres://partida:${POSTGRES_PASSWORD:?put one in .env}@postgres:5432/partida
      REDIS_URL: redis://:${REDIS_PASSWORD:?put one in .env}@redis:6379
      RABBITMQ_URL: amqp://partida:${RABBITMQ_PASSWORD:?put one in .env}@rabbitmq:5672/%2f
    ports: ["127.0.0.1:3002:3002"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      rabbitmq: {condition: service_healthy}

  postgres:
    # A volume opens only under the major version that made it. Any other refuses to start.
    image: ${POSTGRES_IMAGE:-postgres:19}
    environment:
      # The image's own choice of folder differs between its versions.
      PGDATA: /var/lib/postgresql/data
      POSTGRES_USER: partida
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the server that first fills the volume listens on a socket file only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, partida]
      interval: 2s
      start_period: 60s

  redis:
    image: redis:8.12
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}", --appendonly, "yes", --maxmemory-policy, noeviction]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      start_period: 60s

  rabbitmq:
    # A volume cannot skip minor versions.
    image: ${RABBITMQ_IMAGE:-rabbitmq:4.4}
    # RabbitMQ files its data under its host name.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: partida
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    restart: unless-stopped
    healthcheck:
      # RabbitMQ's own tools, run as root, could create its cookie first and lock the server out.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 10s
      start_period: 120s

volumes:
  postgres:
  redis:
  rabbitmq:
