"""Start, watch and stop the server."""
