"""Make what an MCP tool has answered into a result that a model can read, and that fits."""

import base64
from typing import TYPE_CHECKING, Any

from toolwire.agent.tools.calls import as_text, shorten
from toolwire.agent.tools.images import in_base64, is_image_data
from toolwire.agent.tools.mcp_client import bytes_of, read_result
from toolwire.models.request.conversation import Message
from toolwire.models.request.files import attached_file
from toolwire.models.request.request import Scope
from toolwire.server.hosted.mcp import Result
from toolwire.server.turns.turn import Turn

if TYPE_CHECKING:
    import mcp

_MOST_FILES = 32


class Results:
    """The results of a round share half of the context, and none takes more than a quarter.

    Fitting never drops the last round, so one that passed the context would end a conversation.
    """

    def __init__(self, turn: Turn, scope: Scope) -> None:
        self._turn, self._scope, self._context = turn, scope, turn.model.facts.max_length
        self._awaited = self._calls = self._used = 0

    def __enter__(self) -> None:
        """Around each call. Those of a round all begin before any ends."""
        if not self._awaited:
            self._calls = self._used = 0
        self._awaited += 1
        self._calls += 1

    def __exit__(self, *_: object) -> None:
        self._awaited -= 1

    async def read(self, reply: "mcp.types.CallToolResult") -> Result:
        """Files become their text here, since neither dialect has a place for them in a result."""
        if any(map(_file_in, reply.content)):
            blocks = await self._turn.off_loop(lambda: self._opened(reply.content))
            reply = reply.model_copy(update={"content": blocks})
        value, images = read_result(reply)
        urls = [f"data:{image.media_type};base64,{in_base64(image)}" for image in images]
        return Result(as_text(value), urls, "tool" if reply.is_error else None)

    async def fitted(self, text: str, tool: str) -> str:
        turn = self._turn
        most = min(len(text), turn.most_result_characters)
        tokens = len(text[:most].encode(errors="replace"))
        if tokens > self._least_room:  # Most results need no counting.
            counts = turn.model.token_counts
            tokens = await turn.off_loop(lambda: counts.of(text[:most], self._scope.key))
        promised = (self._awaited - 1) * self._least_room
        left = min(self._context // 4, self._context // 2 - self._used - promised)
        if tokens > (room := max(left, self._least_room)):
            most, tokens = most * room // tokens, room
        self._used += tokens
        if most < len(text):
            reason = f"a result of {tool!r:.100} was cut to {most} characters"
            turn.trace.depart("changed", "mcp_result", reason)
        return shorten(text, most)

    @property
    def _least_room(self) -> int:
        return self._context // 8 // self._calls

    def _opened(self, blocks: list[Any]) -> list[Any]:
        from mcp.types import ImageContent, TextContent

        opened, files, turn = list[Any](), 0, self._turn
        for block in blocks:
            resource = _file_in(block)
            if not resource or (files := files + 1) > _MOST_FILES:
                opened.append(block)
                continue
            file = attached_file(f"data:;base64,{resource.blob}", str(resource.uri), True)
            read = turn.model.with_files_read(Message.of("tool", [file]), self._scope, turn.trace)
            for part in read.parts or [read.content]:
                if isinstance(part, str):
                    opened.append(TextContent(type="text", text=part))
                elif isinstance(part.source, bytes):
                    data = base64.b64encode(part.source).decode()
                    opened.append(ImageContent(type="image", data=data, mime_type="image/jpeg"))
        return opened


def _file_in(block: Any) -> Any:
    """Its resource, if that is binary and no image."""
    data = hasattr(block, "resource") and bytes_of(block)
    return block.resource if data and not is_image_data(data) else None
