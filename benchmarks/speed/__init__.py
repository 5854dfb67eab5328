"""What a server costs around the engine, on agents' work."""
