"""The routes that are served both with and without /v1."""

from toolwire.server import listing
from toolwire.server.chat import routes as chat

ROUTERS = (chat.router, listing.router)
