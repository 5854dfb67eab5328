"""The one way in, for every dialect: access, admission, errors, the log line and the metrics."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import Request
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Receive, Scope, Send

from toolwire.models.keyed_threads import current_key
from toolwire.models.prompt.images.sources import hold_bytes
from toolwire.models.request.errors import RequestError
from toolwire.server.errors import as_request_error, error_response
from toolwire.server.exchange import Exchange, Holder
from toolwire.server.guards.access import Access
from toolwire.server.guards.admission import OpenRequests
from toolwire.server.guards.limits import check_body_size
from toolwire.server.settings import Settings

logger = logging.getLogger(__name__)

OPEN_ROUTES = frozenset({"/health", "/health/live", "/metrics"})


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        access: Access,
        requests: OpenRequests,
        welcome: Callable[[Holder], Awaitable[None]],
        report: Callable[[Exchange], None],
    ) -> None:
        self._app, self._settings, self._access = app, settings, access
        self._requests, self._welcome, self._report = requests, welcome, report

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, route = Headers(scope=scope), route_of(scope)
        refusal = self._access.host_refusal(headers, scope.get("server"))
        if route in OPEN_ROUTES and not refusal:
            return await self._app(scope, receive, send)
        exchange = Exchange(scope, route, headers, send, self._report)
        state = scope.setdefault("state", {})
        state.update(exchange=exchange, request_id=exchange.id)
        exchange.trace.details = state.get("details")  # The console asks for them.
        try:
            if refusal:
                raise refusal
            exchange.holder = self._access.admit(headers)
            exchange.trace.weight = exchange.holder.weight
            current_key.set(exchange.key)
            hold_bytes.set(partial(self._requests.add_body, exchange))
            if (length := headers.get("content-length", "")).isdecimal():
                check_body_size(int(length), self._settings)
            with self._requests.holding(exchange):
                await self._welcome(exchange.holder)
                await self._app(scope, receive, exchange.send)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if not (exchange.interrupted and exchange.error and task) or task.uncancel():
                raise
            await _end(exchange, exchange.error, scope, receive)
        except Exception as error:
            if not isinstance(error, RequestError):
                logger.exception("Request %s failed", exchange.id)
            await _end(exchange, error, scope, receive)
        finally:
            exchange.end()


async def _end(exchange: Exchange, error: Exception, scope: Scope, receive: Receive) -> None:
    exchange.error = as_request_error(error)
    if exchange.status is None:
        response = await error_response(Request(scope), error)
        await response(scope, receive, exchange.send)
    elif exchange.last_words and not exchange.complete:
        last = exchange.last_words(exchange.error)
        await exchange.send({"type": "http.response.body", "body": last})


def route_of(scope: Scope) -> str:
    """The path that the router will match. A proxy may or may not have removed the root."""
    path: str = scope["path"]
    root = scope.get("root_path", "")
    return path[len(root) :] if path.startswith(f"{root}/") else path
