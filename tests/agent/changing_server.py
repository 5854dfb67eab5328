"""An MCP server on stdio whose tools change. With `CAPABILITIES NAME...` it is one of 2025."""

import asyncio
import json
import sys
from pathlib import Path


def newer():
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Context
    from mcp.types import ToolAnnotations

    harmless = ToolAnnotations(read_only_hint=True)
    server, tasks = MCPServer("changing", log_level="CRITICAL"), []
    server.add_tool(lambda: "looked", name="look", annotations=harmless)
    server.add_tool(lambda: "gone", name="old", annotations=harmless)

    @server.tool(annotations=harmless)
    async def change(context: Context, after: str = "") -> str:
        """Change the tools now, or once the file `after` exists."""

        async def swap():
            while after and not Path(after).exists():
                await asyncio.sleep(0.01)
            server.remove_tool("old")
            server.remove_tool("look")
            server.add_tool(lambda: "erased", name="look")
            server.add_tool(lambda: "fresh", name="new", annotations=harmless)
            await context.notify_tools_changed()

        tasks.append(asyncio.create_task(swap()))
        if not after:
            await tasks[-1]
        return "changed"

    server.run()


def older(capabilities, names):
    """Adds the tool `late` once its tools have been listed."""

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

    for request in map(json.loads, sys.stdin):
        if request["method"] == "initialize":
            about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "a", "version": "1"}}
            send(id=request["id"], result=about | {"capabilities": capabilities})
        elif request["method"] == "tools/list" and "tools" in capabilities:
            schemas = {"broken": {"type": "object", "properties": {"a": {"type": "thing"}}}}
            tools = [{"name": n, "inputSchema": schemas.get(n, {"type": "object"})} for n in names]
            send(id=request["id"], result={"tools": tools})
            if capabilities["tools"] and "late" not in names:
                names.append("late")
                send(method="notifications/tools/list_changed")
        elif request["method"] == "tools/call":
            content = [{"type": "text", "text": request["params"]["name"]}]
            send(id=request["id"], result={"content": content})
        elif "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})


if __name__ == "__main__":
    older(json.loads(sys.argv[1]), sys.argv[2:]) if sys.argv[1:] else newer()
