"""A registry's tools for programs that run their own loop on another client."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from toolwire.agent.tools.bridge import wait_for
from toolwire.agent.tools.calls import Json, ToolCall, as_text, read_arguments
from toolwire.agent.tools.images import ToolImage, content_with, in_base64
from toolwire.agent.tools.registry import Registry, Selection


class _ClientTools(ABC):
    """Definitions of the selected tools, and a handler that runs those and no others."""

    def __init__(
        self,
        registry: Registry,
        tools: Selection | None = None,
        *,
        strict: bool = False,
        images: bool = False,
    ) -> None:
        """`images` is off unless asked for, since some servers refuse one in a result."""
        self._tools, self._is_strict, self._sends_images = registry.select(tools), strict, images

    @property
    def definitions(self) -> list[Any]:
        return self._tools.definitions(self._is_strict)

    def handle(self, call: Any) -> Json:
        return wait_for(lambda: self.ahandle(call))

    async def ahandle(self, call: Any) -> Json:
        """Run one of the client's calls, for `{"output": ...}` or `{"error": ...}`."""
        result = await self._tools.aexecute(self._read(_plain(call)))
        if result.error:
            return {"error": result.error.to_dict()}
        has_images = self._sends_images and result.images
        return {"output": result.result} | ({"images": result.images} if has_images else {})

    def respond(self, message: Any) -> list[Any]:
        return wait_for(lambda: self.arespond(message))

    async def arespond(self, message: Any) -> list[Any]:
        """Run an assistant message's calls, for the messages to send after it."""
        calls = self._calls(_plain(message))
        return self._write([(call["id"], await self.ahandle(call)) for call in calls])

    @abstractmethod
    def _calls(self, message: Json) -> list[Json]: ...

    @abstractmethod
    def _read(self, call: Json) -> ToolCall: ...

    @abstractmethod
    def _write(self, outcomes: list[tuple[str, Json]]) -> list[Any]: ...


class OpenAITools(_ClientTools):
    def _calls(self, message: Json) -> list[Json]:
        return [_plain(call) for call in message.get("tool_calls") or []]

    def _read(self, call: Json) -> ToolCall:
        function = call.get("function") or call["custom"]
        raw = function.get("arguments") or function.get("input") or ""
        return ToolCall(function["name"], read_arguments(raw), call["id"], raw)

    def _write(self, outcomes: list[tuple[str, Json]]) -> list[Any]:
        return [
            {"role": "tool", "tool_call_id": call_id, "content": content_with(*_apart(outcome))}
            for call_id, outcome in outcomes
        ]


class AnthropicTools(_ClientTools):
    @property
    def definitions(self) -> list[Any]:
        functions = [definition["function"] for definition in super().definitions]
        for function in functions:
            function["input_schema"] = function.pop("parameters")
        return functions

    def _calls(self, message: Json) -> list[Json]:
        blocks = [] if isinstance(message["content"], str) else map(_plain, message["content"])
        return [block for block in blocks if block["type"] == "tool_use"]

    def _read(self, call: Json) -> ToolCall:
        return ToolCall(call["name"], call["input"], call["id"], as_text(call["input"]))

    def _write(self, outcomes: list[tuple[str, Json]]) -> list[Any]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": call_id,
                "content": _as_blocks(*_apart(outcome)),
                "is_error": "error" in outcome,
            }
            for call_id, outcome in outcomes
        ]
        return [{"role": "user", "content": blocks}] if blocks else []


class LangChainTools(_ClientTools):
    def _calls(self, message: Json) -> list[Json]:
        # LangChain sets aside the calls whose arguments are not JSON; they need an answer too.
        return [*message["tool_calls"], *message.get("invalid_tool_calls", [])]

    def _read(self, call: Json) -> ToolCall:
        return ToolCall(call["name"] or "", call["args"], call["id"], as_text(call["args"]))

    def _write(self, outcomes: list[tuple[str, Json]]) -> list[Any]:
        from langchain_core.messages import ToolMessage

        return [
            ToolMessage(
                content_with(*_apart(outcome)),  # type: ignore[arg-type]
                tool_call_id=call_id,
                status="error" if "error" in outcome else "success",
            )
            for call_id, outcome in outcomes
        ]


def _apart(outcome: Json) -> tuple[str, Sequence[ToolImage]]:
    return as_text({k: v for k, v in outcome.items() if k != "images"}), outcome.get("images", ())


def _as_blocks(text: str, images: Sequence[ToolImage]) -> str | list[Json]:
    sources = ({"type": "base64", "media_type": i.media_type, "data": in_base64(i)} for i in images)
    blocks = [{"type": "image", "source": source} for source in sources]
    return [{"type": "text", "text": text}, *blocks] if blocks else text


def _plain(value: Any) -> Json:
    """Each client hands out both models and dictionaries."""
    return value.model_dump() if isinstance(value, BaseModel) else dict(value)
