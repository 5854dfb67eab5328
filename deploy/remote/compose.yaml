# toolwire in front of vLLM servers that already run. docs/deploy.md lists the variables.
name: toolwire-remote

services:
  toolwire:
    build:
      context: ../..
      dockerfile: deploy/remote/Dockerfile
    image: toolwire-remote:0.1.0
    command: >-
      ${MODEL:?set it to the model that the servers run}
      --engine-url ${ENGINE_URLS:?set it to the URLs of the vLLM servers}
      --shutdown-timeout 30 --log-format json ${FLAGS:-}
    environment:
      TOOLWIRE_API_KEY: ${TOOLWIRE_API_KEY:?set it to the key that clients will send}
      TOOLWIRE_ENGINE_API_KEY:
      HF_TOKEN:
    ports:
      - ${LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - tokenizers:/home/toolwire/.cache
    init: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 60s
    restart: unless-stopped
    logging:
      driver: local # It rotates, unlike the default.

volumes:
  tokenizers:
