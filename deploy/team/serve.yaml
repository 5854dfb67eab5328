# A team's server on three GPUs of 80 GB. Compose and Kubernetes both mount this file.
api-server-count: 2
api-keys-file: /run/secrets/toolwire/keys.yaml
restart-wait: 600 # Turns wait this long for a model that is restarted. Keep it above its load time.
shutdown-timeout: 30
log-format: json
models:
  - model: Qwen/Qwen3-32B
    served-model-name: coder
    engine: vllm # Fail without a GPU, rather than serve from the CPU.
    tensor-parallel-size: 2
    gpus: [0, 1]
  - model: Qwen/Qwen3-4B
    served-model-name: [helper, claude-haiku-*]
    engine: vllm
    gpus: [2]
  - model: sentence-transformers/all-MiniLM-L6-v2
    served-model-name: embedder
    engine: transformers # On the CPU.
