# docker build -f deploy/remote/Dockerfile -t toolwire-remote .
# docker run -p 127.0.0.1:8000:8000 -e TOOLWIRE_API_KEY toolwire-remote MODEL --engine-url http://vllm:8000
FROM python:3.12-slim

RUN --mount=type=bind,target=/src,rw \
    pip install --no-cache-dir -c /src/constraints.txt /src/deploy/remote \
    && useradd --uid 2000 --gid 0 --create-home toolwire \
    && install -d -o 2000 -g 0 -m 775 /home/toolwire/.cache

# Kubernetes can check only a number for runAsNonRoot.
USER 2000:0
WORKDIR /home/toolwire
ENV HOME=/home/toolwire \
    HF_HUB_DISABLE_TELEMETRY=1

EXPOSE 8000
# Set this as well when you change --port or turn on TLS.
ENV HEALTH_URL=http://127.0.0.1:8000/health
# The start waits for a vLLM server, which may still be loading.
HEALTHCHECK --start-period=30m --interval=15s --timeout=10s \
    CMD ["python", "-c", "import httpx2, os; httpx2.get(os.environ['HEALTH_URL'], verify=False, trust_env=False).raise_for_status()"]

ENTRYPOINT ["toolwire", "serve", "--host", "0.0.0.0"]
