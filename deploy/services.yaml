# What compose.yaml and team/compose.yaml have in common.
services:
  toolwire:
    build: ..
    image: toolwire:0.1.0
    environment:
      HF_TOKEN:
    ports:
      - ${LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - models:/home/vllm/.cache
    shm_size: 16gb
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: ${GPUS:-1}
              capabilities: [gpu]
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped # A server that hangs or stays frozen exits.
    logging:
      driver: local # It rotates, unlike the default.

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for the admin user}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./monitoring/grafana-datasource.yml:/etc/grafana/provisioning/datasources/toolwire.yml:ro
      - ./monitoring/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/toolwire.yml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/toolwire.json:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]
    restart: unless-stopped
