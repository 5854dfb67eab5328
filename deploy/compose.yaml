# toolwire on NVIDIA GPUs, with Prometheus and Grafana. docs/deploy.md lists the variables.
name: toolwire

services:
  toolwire:
    extends: {file: services.yaml, service: toolwire}
    # Without --engine, a container that sees no GPU would serve slowly from the CPU.
    command: ${MODEL:-HuggingFaceTB/SmolLM3-3B} --engine vllm --shutdown-timeout 30 --log-format json ${FLAGS:-}
    environment:
      TOOLWIRE_API_KEY: ${TOOLWIRE_API_KEY:?set it to the key that clients will send}
  prometheus:
    extends: {file: services.yaml, service: prometheus}
  grafana:
    extends: {file: services.yaml, service: grafana}

volumes:
  models:
  prometheus:
  grafana:
