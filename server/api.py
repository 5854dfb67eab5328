"""The routes that are served both with and without /v1."""

from toolwire.server import listing
from toolwire.server.chat import routes as chat
from toolwire.server.completions import routes as completions
from toolwire.server.completions import tokens
from toolwire.server.messages import routes as messages
from toolwire.server.responses import routes as responses

ROUTERS = (
    chat.router,
    responses.router,
    messages.router,
    completions.router,
    tokens.router,
    listing.router,
)
