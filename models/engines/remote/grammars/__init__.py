"""Grammars in the forms that a `vllm serve` takes."""
