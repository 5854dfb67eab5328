"""The console's place in the app: outside CORS, which must not open it, and outside the gate."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolwire.server.console.figures import Figures
from toolwire.server.console.kinds import kind_of
from toolwire.server.console.privacy import HEADERS
from toolwire.server.console.recording.recorder import PLAYGROUND_HEADER, Recorder
from toolwire.server.console.recording.records import Records
from toolwire.server.console.routes import ConsoleRoutes
from toolwire.server.guards.gate import route_of
from toolwire.server.runtime.service import Service

_PLAYGROUND = PLAYGROUND_HEADER.encode()


class ConsoleLayer:
    def __init__(self, app: ASGIApp, service: Service, figures: Figures) -> None:
        records = Records(service.settings, service.peers)
        self._app, self._records_all = app, bool(service.settings.record_requests)
        self._recorder = Recorder(service, records)
        self._console = ConsoleRoutes(service, records, figures).app()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        route, method, root = route_of(scope), scope["method"], scope.get("root_path", "")
        if route == "/console" or route.startswith("/console/"):
            return await self._serve(scope, receive, send)
        if method == "POST":
            is_wanted = self._records_all or any(n == _PLAYGROUND for n, _ in scope["headers"])
            if is_wanted and (dialect := kind_of(route)):
                return await self._recorder.watch(self._app, dialect, scope, receive, send)
        elif method == "GET" and route in ("/", root) and _wants_a_page(scope):
            landing = RedirectResponse(f"{root}/console", headers={"Vary": "Accept"})
            return await landing(scope, receive, send)
        return await self._app(scope, receive, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-cache")  # An upgrade must show at once.
            await send(message)

        # Starlette finds the files of a mount only in a path that begins with the root.
        path = scope.get("root_path", "") + route_of(scope)
        await self._console({**scope, "path": path}, receive, send_guarded)


def _wants_a_page(scope: Scope) -> bool:
    return "text/html" in Headers(scope=scope).get("accept", "")
