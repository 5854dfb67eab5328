"""The commands that run an agent: chat, run and tools."""
