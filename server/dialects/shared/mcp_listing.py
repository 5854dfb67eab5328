"""A tool in the listing of an MCP server, as clients send it back."""

from pydantic import Field

from toolwire.models.request.conversation import Json
from toolwire.server.dialects.shared.body import Body
from toolwire.server.hosted.mcp import ListedTool


class ListedFields(Body):
    name: str
    input_schema: Json = Field(default_factory=dict)
    description: str | None = None
    annotations: Json | None = None

    def listed(self) -> ListedTool:
        return ListedTool(self.name, self.input_schema, self.description, self.annotations)
