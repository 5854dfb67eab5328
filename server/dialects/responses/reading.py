"""Join a Responses request to its writer and to the store."""

from collections.abc import Sequence
from functools import partial

from toolwire.models.chat import Model
from toolwire.models.output.events import Start
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.reading import Reading
from toolwire.server.dialects.responses.compaction import write_fitted
from toolwire.server.dialects.responses.items import Item
from toolwire.server.dialects.responses.reply import ResponsesWriter
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.responses.server_tools.mcp_items import write_mcp
from toolwire.server.dialects.responses.server_tools.tool_search import write_tool_search
from toolwire.server.dialects.responses.server_tools.web_search import (
    restore_results,
    serve_web_search,
    write_search,
)
from toolwire.server.dialects.responses.stored_input import StoredInput
from toolwire.server.dialects.shared.blocks import NoticeWriters
from toolwire.server.dialects.shared.history import join_turns
from toolwire.server.hosted.fitting import FITTING
from toolwire.server.hosted.mcp import MCP
from toolwire.server.hosted.tool_search import TOOL_SEARCH
from toolwire.server.hosted.web_search import WEB_SEARCH
from toolwire.server.settings import Settings
from toolwire.server.store.responses import ResponseStore, Stored
from toolwire.server.wire import to_json


def read(
    store: ResponseStore, settings: Settings, body: ResponsesRequest, model: Model, key: str
) -> Reading:
    stored = StoredInput(store, body, key)
    with stored.own_places():
        return _read(store, settings, stored, model, key)._replace(in_background=body.background)


def _read(
    store: ResponseStore, settings: Settings, stored: StoredInput, model: Model, key: str
) -> Reading:
    body = stored.body
    hosted = serve_web_search(body) if settings.web_search_url else []
    restore_results([] if isinstance(body.input, str) else body.input)
    request, toolbox, past = body.read(key, store)

    def put(response: Json) -> bool:
        items = list(map(Item.model_validate, response["output"]))
        said = list(join_turns(item.piece("output") for item in items if item.is_shown))
        whole = past.then(said, [item for item in items if item.changes_settings])
        return store.put(key, response["id"], Stored(to_json(response), whole))

    async def keep(trace: Trace, response: Json) -> None:
        if body.store and not await store.run(lambda: put(response)):
            response["store"] = False
            trace.depart("ignored", "store", "it passes the key's share of --store-max-mb")
        await stored.join(response, trace)

    def writer(starts: Sequence[Start]) -> ResponsesWriter:
        notices: NoticeWriters = {
            WEB_SEARCH: partial(write_search, body),
            TOOL_SEARCH: partial(write_tool_search, toolbox),
            MCP: partial(write_mcp, body.tools),
            FITTING: partial(write_fitted, body, past.changes),
        }
        return ResponsesWriter(body, model.name, starts[0].sampling, toolbox.callees, keep, notices)

    def overflow(error: RequestError) -> bytes:
        """Codex compacts only after a stream that fails. There, LangChain looks for other words."""
        error.message += "; the input exceeds the context window"
        failing = ResponsesWriter(body, model.name, request.sampling, {}, None, {})
        return failing.begin() + failing.fail(error)

    sources, fitting = [*hosted, *toolbox.servers, *toolbox.searches], body.fitting(body.kinds)
    return Reading([request], writer, overflow, sources, body.max_tool_calls, fitting)
