"""A request in any dialect as one of Chat Completions, which is what the playground speaks."""

import base64
import json
from dataclasses import fields
from typing import TypeVar

from toolwire.models.request.conversation import Image, Json, Message
from toolwire.models.request.errors import NotFoundError, RequestError
from toolwire.models.request.files import file_name
from toolwire.models.request.request import Request, Sampling
from toolwire.models.request.tool_changes import settled
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.dialects.messages.request import CountTokensRequest
from toolwire.server.dialects.messages.tools import MessagesTool
from toolwire.server.dialects.recognition import recognise
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.responses.stored_input import StoredInput
from toolwire.server.dialects.responses.tools import ResponsesTool
from toolwire.server.dialects.shared.body import validated
from toolwire.server.guards.limits import check_counts, read_object
from toolwire.server.hosted.mcp import MCP
from toolwire.server.runtime.service import Service

Tool = TypeVar("Tool", MessagesTool, ResponsesTool)
_SAME_OPTIONS = {"max_tokens", "temperature", "top_p", "top_k", "min_p", "seed", "stop"}
_SAME_OPTIONS |= {"repetition_penalty", "presence_penalty", "frequency_penalty", "min_tokens"}
_SAME_OPTIONS |= {"ignore_eos", "stop_token_ids", "logit_bias", "priority"}
_FITTINGS = ("truncation", "context_management", "compaction")
_NOT_STORED = ("previous_response_not_found", "conversation_not_found", "item_not_found")
_IMAGE_TYPES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}
"""By how their base64 begins. Browsers and this server take any other for what it is, too."""


def as_chat(raw: bytes, dialect: str | None, key: str, service: Service) -> Json:
    """The `request`, the `dialect` that it came in, and what was `left_out`.

    The request is None if it can be sent as it is.
    """
    given = read_object(raw, service.settings)
    check_counts(given, service.settings)
    # A bug report must open, even if this release would refuse its request.
    is_changed = False
    for part in "choice", "grammar", "json", "regex":
        if older := given.pop(f"guided_{part}", None):
            given["structured_outputs"], is_changed = {part: older}, True
    dialect, request, left_out = dialect or recognise(given), None, []
    if dialect == "responses":
        body = validated(given, ResponsesRequest)
        left_out = _take_hosted(body.tools)
        request, lost = _with_what_is_stored(body, key, service)
        left_out += lost
    elif dialect == "messages":
        left_out = ["mcp_servers"] if given.pop("mcp_servers", None) else []
        counted = validated(given, CountTokensRequest)
        left_out += _take_hosted(counted.tools)
        request = counted.request(key, given.get("max_tokens"))
    elif dialect == "completions":
        first = validated(given, CompletionRequest).requests(key)[0]
        prompt = first.plain.given if first.plain else ""
        text = prompt if isinstance(prompt, str) else _decoded(prompt, given, key, service)
        given = _named(given) | chat_body(first) | {"messages": [{"role": "user", "content": text}]}
    if request:
        left_out += [name for name in _FITTINGS if given.get(name) not in (None, [], "disabled")]
        given, left_out = _named(given) | chat_body(request), left_out + lost_in_chat(request)
    rewritten = given if is_changed or dialect != "chat" else None
    return {"request": rewritten, "dialect": dialect, "left_out": list(dict.fromkeys(left_out))}


def _with_what_is_stored(
    body: ResponsesRequest, key: str, service: Service
) -> tuple[Request, list[str]]:
    store = service.responses
    try:
        return StoredInput(store, body, key).body.read(key, store)[0], []
    except RequestError as error:
        if error.code not in _NOT_STORED:
            raise
    own = body.input
    own = own if isinstance(own, str) else [item for item in own if item.kind != "item_reference"]
    alone = body.model_copy(update={"input": own, "previous_response_id": None})
    return alone.read(key, store)[0], ["the earlier turns, which this server does not store"]


def lost_in_chat(request: Request) -> list[str]:
    """What `chat_body` cannot say."""
    conversation = as_shown(request).conversation
    lost = [subject for kind, subject, _ in conversation.departures if kind == "left_out"]
    lost += [f"the grammar of {tool.name}" for tool in conversation.tools if tool.grammar]
    if {tool.name for tool in request.conversation.tools} - {t.name for t in conversation.tools}:
        lost.append("the deferred tools that had not been found")
    if conversation.showing and conversation.showing.changes:
        lost.append("the places at which tools were added (all are listed at the top)")
    return list(dict.fromkeys(lost))


def _take_hosted(tools: list[Tool]) -> list[str]:
    hosted = [tool.type for tool in tools if tool.is_opaque or tool.type == MCP]
    tools[:] = [tool for tool in tools if not (tool.is_opaque or tool.type == MCP)]
    return hosted


def _named(given: Json) -> Json:
    return {name: given[name] for name in ("model", "cache_salt") if given.get(name)}


def _decoded(ids: list[int], given: Json, key: str, service: Service) -> str:
    catalog = service.catalog_for(key)
    try:
        model = catalog.called(given.get("model"))
    except NotFoundError:  # The report of another server.
        model = catalog.called(None)
    return model.plain_text.decode(ids, "prompt")


def needs_the_store(given: Json) -> bool:
    """Whether a Responses body, which has been read, brings only part of its conversation."""
    items = given["input"] if isinstance(given.get("input"), list) else []
    kinds = (item.get("type") or item.get("role") or "item_reference" for item in items)
    is_chained = given.get("previous_response_id") or given.get("conversation")
    return bool(is_chained) or "item_reference" in kinds


def as_shown(request: Request) -> Request:
    """With the tools that its prompt has. A request that was refused for them is recorded too."""
    try:
        return settled(request)
    except RequestError:
        return request


def chat_body(request: Request) -> Json:
    """Chat Completions has one list of tools, so those that messages added join it."""
    request = as_shown(request)
    conversation, choice, answer = request.conversation, request.tool_choice, request.answer
    body: Json = {
        "messages": [_message(m) for m in conversation.messages if not _is_only_a_place(m)]
    }
    for name in (field.name for field in fields(Sampling) if field.name in _SAME_OPTIONS):
        if (value := getattr(request.sampling, name)) not in (getattr(Sampling(), name), []):
            body[name] = value
    for tool in conversation.tools:
        body.setdefault("tools", []).append(definition := tool.definition())
        definition["function"] |= {"strict": True} if tool.strict else {}
    if choice.names is not None:
        tools = [{"type": "function", "function": {"name": name}} for name in choice.names]
        allowed = {"mode": choice.mode, "tools": tools}
        body["tool_choice"] = {"type": "allowed_tools", "allowed_tools": allowed}
    if choice.mode == "none" or (choice.mode == "required" and choice.names is None):
        body["tool_choice"] = choice.mode
    effort, budget = conversation.effort, request.sampling.thinking_budget
    optional = {
        "include_stop_str_in_output": request.sampling.keep_stop or None,
        "parallel_tool_calls": None if choice.several else False,
        "structured_outputs": answer and {answer.kind: answer.value},
        "chat_template_kwargs": dict(conversation.template_options) or None,
        "reasoning": {"enabled": True} if effort == "on" else None,
        "reasoning_effort": None if effort == "on" else effort,
        "thinking_token_budget": budget,
        "continue_final_message": conversation.ending == "continue" or None,
    }
    return body | {name: value for name, value in optional.items() if value is not None}


def _is_only_a_place(message: Message) -> bool:
    return message.role == "system" and bool(message.tool_changes) and not message.content


def _message(message: Message) -> Json:
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": json.dumps(call.arguments, ensure_ascii=False),
            },
        }
        for call in message.calls
    ]
    content = [_part(part) for part in message.parts] or message.content
    optional = {"reasoning": message.reasoning, "tool_calls": calls, "name": message.name}
    optional["tool_call_id"] = message.call_id
    return {"role": message.role, "content": content} | {k: v for k, v in optional.items() if v}


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if (name := file_name(part)) is not None:
        return {"type": "file", "file": {"filename": name, "file_data": part.source}}
    url = part.source
    if isinstance(url, bytes):
        url = f"data:;base64,{base64.b64encode(url).decode()}"
    if (data := url.removeprefix("data:;base64,")) != url:
        url = f"data:image/{_IMAGE_TYPES.get(data[:4], 'png')};base64,{data}"
    return {"type": "image_url", "image_url": {"url": url}}
