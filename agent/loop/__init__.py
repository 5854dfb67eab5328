"""The loop that lets a model behind any OpenAI-compatible URL use the tools."""
