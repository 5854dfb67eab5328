"""A tool language as data: its spec, its file, and the registry."""
