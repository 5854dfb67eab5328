"""Learn a format by rendering conversations that differ in one thing, and prove it on others."""
