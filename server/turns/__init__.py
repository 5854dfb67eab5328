"""From a body to its reply, once for all dialects."""
