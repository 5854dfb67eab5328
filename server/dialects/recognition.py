"""Read a body that came without its route."""

from collections.abc import Iterator
from typing import Any

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.dialects.messages.request import CountTokensRequest, MessagesRequest
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.responses.stored_input import StoredInput
from toolwire.server.dialects.shared.body import B, validated
from toolwire.server.dialects.shared.unread import report_unread
from toolwire.server.store.responses import ResponseStore

_CHAT_FIELDS = {"functions", "function_call", "max_completion_tokens", "response_format"}
_CHAT_FIELDS |= {"add_generation_prompt", "continue_final_message"}
_MESSAGES_FIELDS = {"system", "stop_sequences", "output_config", "output_format", "mcp_servers"}
_FITTING = {"truncation", "context_management", "compaction"}
_MESSAGES_CHOICES = ("auto", "any", "tool", "none")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")


def recognise(given: Json, advice: str = "") -> str:
    """`advice` ends the error for a body that has signs of two dialects."""
    body = _present(given)
    if "messages" in body:
        chat, messages = next(_chat_signs(body), None), next(_messages_signs(body), None)
        if chat and messages:
            both = f"{chat} is of Chat Completions and {messages} of Messages"
            raise RequestError(both + advice)
        return "messages" if messages else "chat"
    if body.keys() & {"input", "instructions", "previous_response_id"}:
        return "responses"
    if "prompt" in body:
        return "completions"
    raise RequestError("the body has none of messages, input and prompt")


def requests_of(
    given: Json, dialect: str, key: str, store: ResponseStore, trace: Trace
) -> list[Request]:
    def body(shape: type[B]) -> B:
        report_unread(given, checked := validated(given, shape), trace)
        for name in sorted(checked.model_fields_set & _FITTING):
            if getattr(checked, name) not in ("disabled", []):
                trace.depart("ignored", name, "only a server fits a prompt into its context")
        return checked

    if dialect == "completions":
        return body(CompletionRequest).requests(key)
    if dialect == "responses":
        return [StoredInput(store, body(ResponsesRequest), key).body.read(key, store)[0]]
    if dialect == "messages":
        shape = MessagesRequest if "max_tokens" in given else CountTokensRequest
        return [body(shape).request(key, given.get("max_tokens") or None)]
    return [body(ChatRequest).request(key)]


def _chat_signs(body: Json) -> Iterator[str]:
    yield from sorted(body.keys() & _CHAT_FIELDS)
    if isinstance(body.get("tool_choice"), str):
        yield "a tool_choice that is a word"
    yield from ("a tool's function" for tool in _objects(body, "tools") if "function" in tool)
    for message in _objects(body, "messages"):
        if "tool_calls" in message:
            yield "tool_calls"
        if message.get("role") in ("tool", "function", "developer"):
            yield f"the role {message['role']}"


def _messages_signs(body: Json) -> Iterator[str]:
    yield from sorted(body.keys() & _MESSAGES_FIELDS)
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") in _MESSAGES_CHOICES:
        yield f"a tool_choice of the type {choice['type']}"
    yield from ("input_schema" for tool in _objects(body, "tools") if "input_schema" in tool)
    for block in (
        b for message in _objects(body, "messages") for b in _objects(message, "content")
    ):
        if block.get("type") in _MESSAGES_BLOCKS or block.keys() & {"source", "signature"}:
            yield f"a block of the type {block.get('type')}"


def _objects(holder: Json, key: str) -> list[Json]:
    items: Any = holder.get(key)
    return [_present(i) for i in items if isinstance(i, dict)] if isinstance(items, list) else []


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
