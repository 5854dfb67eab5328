"""The routes that are served both with and without /v1."""

from toolwire.server import listing
from toolwire.server.dialects.chat import routes as chat
from toolwire.server.dialects.completions import routes as completions
from toolwire.server.dialects.completions import tokens
from toolwire.server.dialects.messages import routes as messages
from toolwire.server.dialects.responses import routes as responses

ROUTERS = (
    chat.router,
    responses.router,
    messages.router,
    completions.router,
    tokens.router,
    listing.router,
)
