"""The console's own app: the page, which holds no data and needs no key, and what it asks for."""

import json
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from fastapi import Request, Response
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, RedirectResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Receive, Scope, Send

from toolwire.models.keyed_threads import KeyedThreads
from toolwire.models.request.errors import RequestError, UnavailableError
from toolwire.server.console import overview
from toolwire.server.console.explaining.as_chat import as_chat
from toolwire.server.console.explaining.pieces import pieces_of, spelled
from toolwire.server.console.figures import Figures
from toolwire.server.console.kinds import GENERATING, POOLING
from toolwire.server.console.privacy import Privacy
from toolwire.server.console.recording.bodies import body_fields
from toolwire.server.console.recording.feed import Feed
from toolwire.server.console.recording.recorder import owner_of
from toolwire.server.console.recording.records import Records
from toolwire.server.errors import Refusal, error_response
from toolwire.server.guards.limits import check_body_size
from toolwire.server.runtime.service import Service
from toolwire.server.wire import json_response, to_json

_PAGE = Path(__file__).with_name("page")
_TAGS = [*GENERATING, *POOLING, "running", "ok", "refused", "failed", "aborted"]
_TAGS += "error", "bad-call", "cache-miss", "adapted", "held"
_USUAL_LIMIT, _MOST_FEEDS, _MOST_CONVERSIONS = 200, 64, 4
_NO_STORE = {"Cache-Control": "no-store"}


class ConsoleRoutes:
    def __init__(self, service: Service, records: Records, figures: Figures) -> None:
        self._service, self._records, self._figures = service, records, figures
        self._privacy = Privacy(service.settings, service.access)
        self._threads = KeyedThreads(2, "console")
        self._feeds = _Places(_MOST_FEEDS, "live lists are open")
        self._conversions = _Places(_MOST_CONVERSIONS, "requests are being converted")

    def app(self) -> Starlette:
        routes = [
            Route("/console", lambda _: FileResponse(_PAGE / "index.html")),
            # The page's own links are relative, so that it works below any root path.
            Route("/console/", lambda _: RedirectResponse("../console")),
            Mount("/console/page", StaticFiles(directory=_PAGE)),
            Route("/console/status", self._status),
            Route("/console/model", partial(self._off_loop, self._model)),
            Route("/console/feed", self._live_list),
            Route("/console/requests", partial(self._off_loop, self._list)),
            Route("/console/requests/{id:path}", partial(self._off_loop, self._record)),
            Route("/console/as-chat", self._as_chat, methods=["POST"]),
        ]
        handlers = dict.fromkeys([RequestError, HTTPException], error_response)
        return Starlette(routes=routes, exception_handlers=handlers)

    async def _off_loop(self, route: Callable[[Request], Response], http: Request) -> Response:
        return await self._threads.run(self._privacy.admit(http.headers), partial(route, http))

    async def _status(self, http: Request) -> Response:
        state = overview.server_state(self._service, self._privacy.admit(http.headers))
        return _private(state | {"figures": self._figures.now()})

    def _model(self, http: Request) -> Response:
        key, name = self._privacy.admit(http.headers), http.query_params.get("name")
        return _private(overview.model_facts(self._service, key, name))

    def _list(self, http: Request) -> Response:
        return Response(self._feed(http).news(), 200, _NO_STORE, "application/json")

    async def _live_list(self, http: Request) -> Response:
        requests = self._service.requests
        requests.check_open()
        key = self._privacy.admit(http.headers)

        def is_over() -> bool:
            holder = self._service.access.holder_of(http.headers)  # Its key may be withdrawn.
            return requests.closed or key != (holder.scope if holder else "")

        events = self._feed(http).events(is_over, partial(self._threads.run, key))
        return _LiveList(events, self._feeds.taken(key))

    def _record(self, http: Request) -> Response:
        settings = self._service.settings
        if not (found := self._records.get(self._owner(http), http.path_params["id"])):
            kept = f"only the last {settings.record_requests} are kept, each for its own key"
            cause = kept if settings.record_requests else "recording is off (--record-requests)"
            raise Refusal(404, f"no such request is recorded: {cause}", code="not_recorded")
        document, prompt = json.loads(found.document), None
        if (ids := found.prompt) and (model := self._service.catalog.recorded(found.model)):
            cache, usage = document["cache"] or {}, document["prompt_usage"] or {}
            marks = {"cached": usage.get("cached_tokens") or 0}
            marks["parts"] = cache["shared_tokens"] if cache.get("difference") else 0
            pieces = pieces_of(ids, model.vocabulary, marks)
            prompt = {"text": spelled(pieces), "pieces": pieces}
        own = to_json(document | {"prompt": prompt}).removesuffix(b"}")
        fields = own, body_fields(found.body, settings), found.as_chat.whole() or b"null"
        return Response(b'%b,%b,"as_chat":%b}' % fields, 200, _NO_STORE, "application/json")

    async def _as_chat(self, http: Request) -> Response:
        key, service, raw = self._privacy.admit(http.headers), self._service, bytearray()
        if (dialect := http.query_params.get("dialect")) not in (None, *GENERATING):
            raise RequestError(f"dialect must be one of {', '.join(GENERATING)}", "dialect")
        with self._conversions.taken(key):
            async for chunk in http.stream():
                check_body_size(len(raw) + len(chunk), service.settings)
                raw += chunk
            return await self._threads.run(
                key, lambda: _private(as_chat(bytes(raw), dialect, key, service))
            )

    def _owner(self, http: Request) -> str:
        return owner_of(self._privacy.admit(http.headers), http.headers, self._service.settings)

    def _feed(self, http: Request) -> Feed:
        owner, query = self._owner(http), http.query_params
        tags, limit = set(query.getlist("show")), query.get("limit", str(_USUAL_LIMIT))
        if not tags.issubset(_TAGS):
            raise RequestError(f"show must be one of {', '.join(_TAGS)}", "show")
        if not (limit.isdecimal() and len(limit) < 10):
            raise RequestError("limit must be a whole number", "limit")
        return Feed(self._records, owner, list(tags), query.get("search", ""), int(limit))


class _Places:
    """The console's requests pass no gate, so those that last are bounded here, for each key."""

    def __init__(self, count: int, what: str) -> None:
        self._count, self._what, self._taken = count, what, Counter[str]()

    @contextmanager
    def taken(self, key: str) -> Iterator[None]:
        if self._taken[key] == self._count:
            raise UnavailableError(f"too many {self._what}; try again", code="overloaded")
        self._taken[key] += 1
        try:
            yield
        finally:
            self._taken[key] -= 1


class _LiveList(EventSourceResponse):
    def __init__(self, events: AsyncIterator[dict[str, str]], place: AbstractContextManager[None]):
        super().__init__(events, sep="\n")
        self._place = place

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._place:
            await super().__call__(scope, receive, send)


def _private(value: object) -> Response:
    response = json_response(value)
    response.headers.update(_NO_STORE)
    return response
