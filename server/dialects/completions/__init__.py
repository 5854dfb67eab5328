"""Plain text: OpenAI's Completions, and vLLM's tokenizer routes."""
