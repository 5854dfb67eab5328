"""Join a Messages request to its writer."""

from dataclasses import replace
from functools import partial

from toolwire.models.chat import Model
from toolwire.server.dialects.messages.compaction import write_fitted
from toolwire.server.dialects.messages.mcp import write_mcp
from toolwire.server.dialects.messages.reply import MessagesWriter
from toolwire.server.dialects.messages.request import MessagesRequest
from toolwire.server.dialects.messages.tool_search import write_tool_search
from toolwire.server.dialects.messages.web_search import serve_web_search, write_search
from toolwire.server.dialects.reading import Reading
from toolwire.server.dialects.shared.blocks import NoticeWriters
from toolwire.server.hosted.fitting import FITTING
from toolwire.server.hosted.mcp import MCP
from toolwire.server.hosted.tool_search import TOOL_SEARCH
from toolwire.server.hosted.web_search import WEB_SEARCH
from toolwire.server.settings import Settings

_NOTICES: NoticeWriters = {WEB_SEARCH: write_search, TOOL_SEARCH: write_tool_search}


def read(settings: Settings, betas: str, body: MessagesRequest, model: Model, key: str) -> Reading:
    hosted = serve_web_search(body) if settings.web_search_url else []
    requests = [body.request(key, body.max_tokens or 1)]
    notices: NoticeWriters = {
        **_NOTICES,
        FITTING: partial(write_fitted, body),
        MCP: partial(write_mcp, betas),
    }
    fitting = body.fitting()
    if not body.max_tokens:  # Its reply has no content, so a summary would be lost.
        fitting = replace(fitting, compaction=None)
    return Reading(
        requests,
        lambda starts: MessagesWriter(body, model.name, starts[0], notices),
        hosted=[*hosted, *body.mcp(), *body.searches()],
        fitting=fitting,
    )
