"""The HTTP server."""

from toolwire.server.app import create_app

__all__ = ["create_app"]
