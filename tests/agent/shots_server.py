"""An MCP server on stdio whose result has an image in each of the two forms."""

from mcp.server import MCPServer
from mcp.types import AudioContent, BlobResourceContents, EmbeddedResource, ImageContent

server = MCPServer("shots", log_level="CRITICAL")


@server.tool(structured_output=False)
def show(data: str):
    return [
        "The page:",
        ImageContent(type="image", data=data, mime_type="image/png"),
        EmbeddedResource(type="resource", resource=BlobResourceContents(uri="shot://a", blob=data)),
        AudioContent(type="audio", data="UklGRg==", mime_type="audio/wav"),
    ]


if __name__ == "__main__":
    server.run()
