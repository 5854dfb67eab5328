"""Read and write Responses' web search."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from toolwire.models.request.conversation import Json
from toolwire.server.dialects.responses.server_tools.ids import ran_call
from toolwire.server.dialects.responses.tools import Named, ResponsesTool, ResponsesToolChoice
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.history import RanCall
from toolwire.server.hosted import web_search
from toolwire.server.hosted.tools import HostedCall, HostedResult
from toolwire.server.hosted.web_search import RESULTS, WEB_SEARCH, Page, WebSearch
from toolwire.server.wire import to_json

if TYPE_CHECKING:
    from toolwire.server.dialects.responses.items import Item
    from toolwire.server.dialects.responses.reply import ResponsesWriter
    from toolwire.server.dialects.responses.request import ResponsesRequest

_RESULTS = {"low": RESULTS // 2, "high": RESULTS * 2}
CARRIED = "toolwire.search.1."
"""Begins the `encrypted_content` of a reasoning item that only carries a search's results."""
_AS_FUNCTION = {"type": "function", "name": WEB_SEARCH}


class FoundPage(Body):
    type: str = ""
    title: str = ""
    url: str = ""
    snippet: str = ""

    @property
    def is_opaque(self) -> bool:
        return True


class _Carried(Body):
    id: str
    results: list[FoundPage]


class _SearchFunction(ResponsesTool):
    given: ResponsesTool

    def echo(self) -> Json:
        return self.given.model_dump(exclude_unset=True)


class _SearchChoice(ResponsesToolChoice):
    given: ResponsesToolChoice

    def echo(self) -> Json:
        return self.given.echo()


def serve_web_search(body: "ResponsesRequest") -> list[WebSearch]:
    """Puts a function in the place of the hosted tool, if the body has that."""
    if not (given := next(filter(_is_search, body.tools), None)):
        return []
    web_search.check_name_is_free(tool.name for tool in body.tools if tool.type != "namespace")
    fields = {"description": web_search.DESCRIPTION, "parameters": web_search.SCHEMA}
    function = _SearchFunction.model_validate(_AS_FUNCTION | fields | {"given": given})
    body.tools = [function if _is_search(tool) else tool for tool in body.tools]
    if not isinstance(choice := body.tool_choice, str):
        named = [_AS_FUNCTION if _is_search(one) else one for one in choice.tools]
        own = _AS_FUNCTION if _is_search(choice) else dict(choice) | {"tools": named}
        body.tool_choice = _SearchChoice.model_validate(own | {"given": choice})
    domains, most = given.filters, _RESULTS.get(given.search_context_size, RESULTS)
    return [WebSearch(domains.allowed_domains, domains.blocked_domains, None, most)]


def _is_search(tool: ResponsesTool | Named) -> bool:
    return tool.type.startswith(WEB_SEARCH)


def restore_results(items: "Sequence[Item]") -> None:
    """Codex sends a search back without its results. Later turns share the item, and keep them."""
    if bare := {i.id: i for i in items if i.type == "web_search_call" and i.results is None}:
        for text in (item.encrypted_content for item in items if item.is_carrier):
            with suppress(ValueError):  # That search is then reported as left out.
                carried = _Carried.model_validate_json(base64.b64decode(text[len(CARRIED) :]))
                if carried.id in bare:
                    bare[carried.id].results = carried.results


def past_search(
    item_id: str, status: object, action: object, pages: Sequence[FoundPage]
) -> RanCall:
    query = action.get("query", "") if isinstance(action, dict) else ""
    outcome = web_search.found([Page(page.title, page.url, page.snippet) for page in pages])
    outcome = web_search.failed("unavailable") if status == "failed" else outcome
    return ran_call(item_id, WEB_SEARCH, {"query": query}, outcome.parts)


def write_search(
    body: "ResponsesRequest", writer: "ResponsesWriter", notice: HostedCall | HostedResult
) -> bytes:
    call = notice.call if isinstance(notice, HostedResult) else notice
    query = str(json.loads(call.arguments).get("query", ""))
    action = {"type": "search", "query": query, "queries": [query]}
    if isinstance(notice, HostedCall):
        added = writer.add_hosted(call, "web_search_call", "ws", {"action": action})
        return added + b"".join(
            writer.event(f"response.web_search_call.{stage}", **writer.places[call.id])
            for stage in ("in_progress", "searching")
        )
    # The results go out whether or not `include` asks for them: the next prompt needs them.
    place, pages = writer.places[call.id], notice.outcome.value or ()
    done = {
        "status": "failed" if notice.outcome.error else "completed",
        "action": action | {"sources": [{"type": "url", "url": page.url} for page in pages]},
        "results": [
            {"type": "text_result", "title": title, "url": url, "snippet": excerpt}
            for title, url, excerpt in pages
        ],
    }
    events = writer.event("response.web_search_call.completed", **place)
    events += writer.finish_item(place, done)
    # Such a client expects what the server needs again to travel as encrypted reasoning.
    if "reasoning.encrypted_content" in body.include and not (
        body.store or "web_search_call.results" in body.include
    ):
        carried = base64.b64encode(to_json({"id": place["item_id"], "results": done["results"]}))
        fields = {"summary": [], "encrypted_content": CARRIED + carried.decode()}
        place, added = writer.add_item("reasoning", "rs", fields)
        events += added + writer.finish_item(place, {"status": "completed"})
    return events
