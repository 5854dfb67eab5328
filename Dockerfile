# docker build -t toolwire .
# docker run --gpus all --shm-size 16g -p 127.0.0.1:8000:8000 -e TOOLWIRE_API_KEY \
#   -v models:/home/vllm/.cache toolwire MODEL
FROM vllm/vllm-openai:v0.36.0

# Further Python packages, such as "ray" for several nodes.
ARG EXTRA_PACKAGES=""

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# These are built for the image's CUDA: fail rather than replace them. The rest is as tested.
ARG GPU_STACK="^(vllm|torch|triton|nvidia|cuda|flashinfer)"
RUN --mount=type=bind,target=/src,rw \
    uv pip list --system --format=freeze | grep -E "$GPU_STACK" > /src/pins.txt \
    && grep -Ev "$GPU_STACK" /src/constraints.txt >> /src/pins.txt \
    && xargs uv pip install --system --no-cache --compile-bytecode \
        --constraints /src/pins.txt /src <<< "$EXTRA_PACKAGES"

# The base image's own `vllm` user. Kubernetes can check only a number for runAsNonRoot.
USER 2000:0
WORKDIR /home/vllm
ENV HOME=/home/vllm \
    HF_HUB_DISABLE_TELEMETRY=1 \
    RAY_USAGE_STATS_ENABLED=0 \
    VLLM_NO_USAGE_STATS=1

EXPOSE 8000
# Set this as well when you change --port or turn on TLS.
ENV HEALTH_URL=http://127.0.0.1:8000/health
# The first start downloads and compiles the model.
HEALTHCHECK --start-period=30m --interval=15s --timeout=10s \
    CMD ["sh", "-c", "curl --fail --silent --show-error --insecure --noproxy '*' \"$HEALTH_URL\""]

ENTRYPOINT ["toolwire", "serve", "--host", "0.0.0.0"]
CMD ["HuggingFaceTB/SmolLM3-3B"]
