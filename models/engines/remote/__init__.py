"""vLLM servers that already run, reached over HTTP."""
