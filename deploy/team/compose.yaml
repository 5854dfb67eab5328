# A team's server: the models of serve.yaml, named keys, a store and monitoring. Run make-secrets.sh first.
name: toolwire-team

services:
  toolwire:
    extends: {file: ../services.yaml, service: toolwire}
    command:
      - --config=/etc/toolwire/serve.yaml
      - --store=redis://:${STORE_PASSWORD:?run make-secrets.sh}@toolwire-store:6379/0
    volumes:
      - ./serve.yaml:/etc/toolwire/serve.yaml:ro
      # A folder, since the mount of a file would not follow a rename.
      - ./secrets/keys:/run/secrets/toolwire:ro
    deploy: !override
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 3, capabilities: [gpu]}
    networks:
      default: {aliases: [toolwire-metrics]}
    depends_on:
      toolwire-store: {condition: service_healthy}

  toolwire-store:
    image: redis:8.2
    # When it is full, it refuses new responses and loses none.
    command: [redis-server, --requirepass, "${STORE_PASSWORD}", --appendonly, "yes", --maxmemory, 3gb]
    environment:
      REDISCLI_AUTH: ${STORE_PASSWORD}
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      start_period: 5m # It reads its file first.
    volumes:
      - store:/data
    restart: unless-stopped

  prometheus:
    extends: {file: ../services.yaml, service: prometheus}
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
    secrets: [prometheus-key]

  grafana:
    extends: {file: ../services.yaml, service: grafana}

secrets:
  prometheus-key: {file: secrets/prometheus-key}

volumes:
  models:
  store:
  prometheus:
  grafana:
