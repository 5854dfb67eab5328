"""An MCP server on stdio, or with `TRANSPORT PORT` on loopback."""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("sums", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="env.read")
def read_variable(name: str) -> str:
    return os.environ[name]


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
    else:
        server.run()
