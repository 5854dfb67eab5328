"""Read the blocks of a Messages history."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from toolwire.models.request.conversation import Effort, Image, Json, Message, PastCall, ToolChange
from toolwire.models.request.errors import RequestError
from toolwire.parsers import Reasoning, Text
from toolwire.server.dialects.history_cache import once
from toolwire.server.dialects.messages.hosted_ids import call_id_of, is_own
from toolwire.server.dialects.messages.mcp import LISTING, ListingFields
from toolwire.server.dialects.messages.tool_search import RESULT, past_tool_search
from toolwire.server.dialects.messages.tools import TOOL_SEARCHES, ChangeBlock
from toolwire.server.dialects.messages.web_search import past_result
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.content import REDACTED, Part, parts_of, unsupported
from toolwire.server.dialects.shared.history import Piece, unpack
from toolwire.server.dialects.shared.stand_ins import note
from toolwire.server.dialects.shared.summaries import is_ours, summary_mark, unpack_summary
from toolwire.server.hosted.mcp import as_error, model_name

_TOOL_CHANGES = ("tool_addition", "tool_removal")
_COMPACTION = "compaction"
_OF_ONE_ROLE = ("tool_result", "thinking", REDACTED, "tool_use")
_RUN_HERE = ("server_tool_use", "web_search_tool_result")
_MCP_BLOCKS = ("mcp_tool_use", "mcp_tool_result")
_OF_ANOTHER_SERVER = ("container_upload", "fallback")


class ImageSource(Body):
    type: str = ""
    data: str = ""
    url: str = ""
    file_id: str = ""


class SourcedPart(Part):
    source: str | ImageSource = ""

    def url(self) -> str:
        if isinstance(self.source, str):
            return self.source or super().url()
        return f"data:;base64,{self.source.data}" if self.source.data else self.source.url


class DocumentSource(ImageSource):
    content: str | list[SourcedPart] = ""


class Readable(SourcedPart):
    """A block that may stand in a message or in a result."""

    title: str = ""
    context: str = ""
    source: str | DocumentSource = ""
    content: str | list[SourcedPart] | Json = ""
    tool_name: str = ""
    page_url: str = Field("", alias="url")
    encrypted_content: str = ""
    tabs: list[Json] = Field(default_factory=list)
    state_changes: list[Json] = Field(default_factory=list)

    @property
    def is_opaque(self) -> bool:
        return self.type in (REDACTED, "web_search_result")

    @property
    def is_file(self) -> bool:
        is_text = not isinstance(self.source, str) and self.source.type in ("text", "content")
        return self.type == "document" and not is_text

    def attachment(self) -> tuple[str, str]:
        return self.url(), self.title

    def parts(self, is_result: bool = False) -> list[str | Image] | None:
        """None if it is neither text nor an image."""
        if self.is_image:
            return [self.image(is_result)]
        if self.is_file:
            return _lines(self.context, self.image(is_result))
        source = self.source
        match self.type:
            case "text":
                return [self.text]
            case "search_result" if isinstance(source, str):
                return _lines(self.title, source and f"Source: {source}", *_inner(self.content))
            case "document" if not isinstance(source, str):
                return _lines(self.title, self.context, *_inner(source.data or source.content))
            case "tool_reference":
                return [f"Tool: {self.tool_name}"]
            case "browser_state":
                state = {"tabs": self.tabs, "changes": self.state_changes}
                return [json.dumps(state, ensure_ascii=False)]
        return None


class ContentBlock(Readable, ChangeBlock, ListingFields):
    thinking: str = ""
    signature: str = ""
    id: str | None = None
    name: str = ""
    server_name: str = ""
    input: Any = Field(default_factory=dict)
    tool_use_id: str | None = None
    content: str | list[Readable] | Json = ""  # type: ignore[assignment]
    is_error: bool = False
    tool_changes: list[ChangeBlock] = Field(default_factory=list)

    @property
    def is_hosted(self) -> bool:
        """What another server's own tools did."""
        is_ran_here = self.type in _RUN_HERE and is_own(self.id or self.tool_use_id)
        if is_ran_here or self.type in _MCP_BLOCKS:
            return False
        if self.type == RESULT or (self.type == "server_tool_use" and self.name in TOOL_SEARCHES):
            return False
        return self.type.endswith(("_tool_use", "_tool_result")) or self.type in _OF_ANOTHER_SERVER

    @property
    def is_opaque(self) -> bool:
        return self.is_hosted or super().is_opaque

    def changes(self) -> Sequence[ChangeBlock]:
        if self.type in _TOOL_CHANGES:
            return [self]
        return () if is_ours(self.encrypted_content) else self.tool_changes

    def without_effect(self) -> list[str]:
        is_foreign = self.encrypted_content and not is_ours(self.encrypted_content)
        if self.type == _COMPACTION and is_foreign:
            return ["encrypted_content"]
        return super().without_effect()

    @property
    def is_silent(self) -> bool:
        """A compaction without content has failed."""
        is_void = self.type == _COMPACTION and not self.content
        return is_void or self.is_hosted or self.type in (*_TOOL_CHANGES, LISTING)

    def piece(self, role: str, place: str) -> Piece:
        if self.type == "tool_result" and role == "user":
            result = Message.of("tool", self._result(place), self.tool_use_id)
            blocks = self.content if isinstance(self.content, list) else ()
            found = [ToolChange(one.tool_name) for one in blocks if one.type == "tool_reference"]
            return replace(result, tool_changes=found) if found else result
        if self.type in ("thinking", REDACTED) and role == "assistant":
            return Reasoning(self.thinking or unpack(self.signature))
        if self.type == "tool_use" and role == "assistant":
            if not self.name:
                raise RequestError(f"{place}.name: Field required", f"{place}.name")
            return PastCall.read(self.name, self.input, self.id)
        if self.type == "server_tool_use" and role == "assistant":
            return PastCall.read(self.name, self.input, call_id_of(self.id))
        if self.type == "mcp_tool_use" and role == "assistant":
            name = model_name(self.server_name, self.name)
            return PastCall.read(name, self.input, call_id_of(self.id))
        if self.type == "mcp_tool_result":
            return Message.of("tool", self._result(place), call_id_of(self.tool_use_id))
        if self.type == "web_search_tool_result" and role == "assistant":
            return past_result(self.tool_use_id, self.content)
        if self.type == _COMPACTION:
            unpack_summary(self.encrypted_content, place)
            text = Message.of("user", _inner(self.content)).content
            changes = [made for one in self.changes() if (made := one.change())]
            return summary_mark(self.encrypted_content, text, changes)
        if self.type == RESULT:
            return past_tool_search(self.tool_use_id, self.content)
        if self.type in _OF_ONE_ROLE:
            raise RequestError(f"{place}: the role {role} cannot have a {self.type} block", place)
        raise unsupported(self.type, place)

    def _result(self, place: str) -> list[str | Image]:
        content = self.content
        if isinstance(content, dict):
            raise RequestError(f"{place}.content must be text or a list of blocks", place)
        parts: list[str | Image] = [content] if isinstance(content, str) else []
        for block in () if isinstance(content, str) else content:
            parts += block.parts(is_result=True) or parts_of([block], place, is_result=True)
        if self.is_error:
            text = str(parts.pop(0)) if parts and isinstance(parts[0], str) else ""
            parts.insert(0, as_error(text))
        return parts


class TurnConfig(Body):
    effort: Effort | None = None


class InputMessage(Body):
    role: Literal["user", "assistant", "system"]
    content: str | list[ContentBlock] | None = None
    clear_at: Literal["next_user_message", "never"] = "never"
    output_config: TurnConfig | None = None

    @once
    def pieces(self, index: int) -> list[Piece]:
        return list(self._read(f"messages[{index}].content", is_tools=False))

    @once
    def after_result(self, index: int) -> list[Piece]:
        return list(self._read(f"messages[{index}].content", is_tools=True))

    @once
    def tool_note(self, _: int) -> list[Piece]:
        blocks = self.content if isinstance(self.content, list) else ()
        changes = [made for one in blocks if one.type in _TOOL_CHANGES and (made := one.change())]
        return [Message("system", tool_changes=changes)] if changes else []

    def _read(self, place: str, is_tools: bool) -> Iterator[Piece]:
        content = self.content
        if content is None and not self.output_config:
            raise RequestError(f"{place}: Field required", place)
        if isinstance(content, str) or not content:
            if content or not self.output_config:
                yield self._text(content if isinstance(content, str) else "")
            return
        is_tools = is_tools or any(block.type == "tool_result" for block in content)
        read = [
            (at, block, self._readable(block, is_tools))
            for at, block in enumerate(content)
            if not block.is_silent
        ]
        if self.role != "assistant":  # Results belong right after their calls, and text after them.
            read.sort(key=lambda each: each[1].type not in ("tool_result", _COMPACTION))
        for is_text, run in itertools.groupby(read, lambda each: each[2] is not None):
            if is_text:
                parts = [part for _, _, parts in run for part in parts or [""]]
                whole = Message.of(self.role, parts)
                yield whole if whole.parts else self._text(whole.content)
            else:
                yield from (block.piece(self.role, f"{place}[{at}]") for at, block, _ in run)

    def _readable(self, block: ContentBlock, is_tools: bool) -> list[str | Image] | None:
        parts = block.parts(is_tools)
        if self.role == "user":
            is_noted = parts is None and is_tools and block.type not in (*_OF_ONE_ROLE, _COMPACTION)
            return _inner([block]) if is_noted else parts
        if parts is None or block.is_image or block.is_file:
            return None
        return [part if isinstance(part, str) else note("image") for part in parts]

    def _text(self, text: str) -> Piece:
        return Text(text) if self.role == "assistant" else Message(self.role, text)


def _inner(content: str | Sequence[Part] | Json) -> list[str | Image]:
    """What cannot be read inside a block becomes a note, and the text beside it stays."""
    return [] if isinstance(content, dict) else parts_of(content, "content", is_result=True)


def _lines(*parts: str | Image) -> list[str | Image]:
    return list(filter(None, parts))
