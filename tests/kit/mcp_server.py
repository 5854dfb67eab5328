"""A real MCP server on loopback, which notes what it is sent and can be made to misbehave.

`/mcp` speaks the newest protocol, `/old` that of 2025 with sessions, and `/sse` that of 2024.
Any of them may follow `/key/SECRET`.
"""

import asyncio
import json
import logging
import re
import socket
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import BlobResourceContents, EmbeddedResource, ToolAnnotations
from starlette.requests import Request
from starlette.responses import Response

from tests.kit import documents, pictures


class Heard(NamedTuple):
    method: str
    """That of MCP, or else of HTTP."""
    target: str
    headers: dict
    body: dict


class Mock:
    def __init__(self, port):
        self.host = f"127.0.0.1:{port}"
        self.origin = f"http://{self.host}"
        self.url = f"{self.origin}/mcp"
        self.reset()

    def reset(self):
        self.heard, self.calls = [], []
        self.answer = lambda heard: None
        """May give a Response, which is sent in the server's place."""

    def count(self, method):
        return sum(heard.method == method for heard in self.heard)


def _embedded(uri, data):
    resource = BlobResourceContents(uri=uri, blob=pictures.encoded(data))
    return EmbeddedResource(type="resource", resource=resource)


def _server(mock):
    root = logging.getLogger()
    before = root.level, root.handlers[:]
    server = MCPServer("shop", log_level="CRITICAL")
    root.setLevel(before[0])
    root.handlers[:] = before[1]
    pair = asyncio.Barrier(2)

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def stock(item: str) -> str:
        """How many of an item are in stock."""
        mock.calls.append(("stock", item))
        return f"{item}: 4173 in stock"

    @server.tool()
    def order(item: str) -> str:
        """Order an item."""
        mock.calls.append(("order", item))
        if item == "moon":
            raise ToolError("not for sale")
        return f"ordered {item}"

    @server.tool(name="odd name?")
    async def odd(kind: str):
        mock.calls.append(("odd", kind))
        if kind == "pair":
            await pair.wait()
        if kind == "slow":
            await asyncio.sleep(60)
        if kind == "photo":
            return ["The shelf:", Image(data=pictures.plain(), format="png")]
        if kind == "files":
            files = documents.FILLED_FORM, "Søndag".encode("utf-16"), bytes(range(256))
            return [_embedded(f"file:///{at}", data) for at, data in enumerate(files)]
        if kind == "scan":
            return _embedded("file:///scan", documents.scan("red"))
        return "7" * int(kind) if kind.isdigit() else kind

    return server


def _app(mock):
    server = _server(mock)
    streamable, sse = server.streamable_http_app(), server.sse_app()

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return await streamable(scope, receive, send)
        request = Request(scope, receive)
        raw = await request.body()
        body = json.loads(raw or "{}")
        target = str(request.url).removeprefix(mock.origin)
        heard = Heard(body.get("method", request.method), target, dict(request.headers), body)
        mock.heard.append(heard)
        path, unread = re.sub("^/key/[^/]+", "", scope["path"]), [raw]
        if path == "/old" and heard.method == "server/discover":
            return await Response(status_code=400)(scope, receive, send)
        if response := mock.answer(heard):
            return await response(scope, receive, send)

        async def again():
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        path = "/mcp" if path == "/old" else path
        return await (streamable if path == "/mcp" else sse)(scope | {"path": path}, again, send)

    return app


@contextmanager
def running_mcp():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        mock = Mock(listener.getsockname()[1])
        options = {"log_config": None, "access_log": False, "timeout_graceful_shutdown": 0}
        server = uvicorn.Server(uvicorn.Config(_app(mock), interface="asgi3", **options))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            assert thread.is_alive()
            time.sleep(0.01)
        try:
            yield mock
        finally:
            server.should_exit = True
            thread.join()
