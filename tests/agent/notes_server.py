"""An MCP server with each kind of annotation, on stdio or with `TRANSPORT PORT` on loopback."""

import sys

import uvicorn
from mcp.server import MCPServer
from mcp.types import ToolAnnotations
from starlette.responses import Response

server = MCPServer("notes", log_level="CRITICAL")
HINTS = {
    "erase": ToolAnnotations(destructive_hint=True),
    "unmarked": None,
    "titled": ToolAnnotations(title="Titled"),
    "writing": ToolAnnotations(read_only_hint=False),
    "append": ToolAnnotations(destructive_hint=False),
    "notes.look": ToolAnnotations(read_only_hint=True, destructive_hint=True),
}
for name, hints in HINTS.items():
    server.add_tool(lambda: "done", name=name, annotations=hints)


@server.tool(annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
def dump(size: int) -> str:
    return "x" * size


def without_discovery(app):
    """As servers of the 2025 protocol are, which send each result as a server-sent event."""

    async def older(scope, receive, send):
        is_discovery = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        await (Response(status_code=400) if is_discovery else app)(scope, receive, send)

    return older


if __name__ == "__main__":
    print("notes is starting", file=sys.stderr)
    if sys.argv[1:2] == ["older-http"]:
        app = without_discovery(server.streamable_http_app())
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), log_level="critical")
    elif sys.argv[1:]:
        server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
    else:
        server.run()
