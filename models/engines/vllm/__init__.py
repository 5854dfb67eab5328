"""vLLM's engine."""
