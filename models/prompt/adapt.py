"""Rewrite a conversation into the shape that a template can render whole."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from toolwire.models.prompt.abilities import Abilities
from toolwire.models.prompt.images.placeholders import as_parts, out_of_results
from toolwire.models.prompt.pairing import Round, pair
from toolwire.models.prompt.schemas import spelled_out
from toolwire.models.request.conversation import Json, Message, OfferedTool, PastCall
from toolwire.parsers import Call, Format, describe_tools, write_calls, write_result

# Where a template insists on a turn that the conversation lacks.
USER_FILLER = Message("user", "Continue.")
ASSISTANT_FILLER = Message("assistant", "OK.")

_NO_PARAMETERS = {"type": "object", "properties": {}}


def adapt(
    messages: Sequence[Message],
    tools: Sequence[OfferedTool],
    format: Format,
    can: Abilities,
    with_images: bool = False,
) -> tuple[list[Json], list[Json] | None]:
    """The `messages` and `tools` to hand to the template."""
    definitions = [_definition(tool, can) for tool in tools]
    leading = list(itertools.takewhile(_is_instruction, messages))
    instructions = [message.content for message in leading]
    if definitions and not can.tools:
        instructions.append(describe_tools(format, definitions))
    in_system_field = bool(definitions and can.tools == "system field")

    turns = messages[len(leading) :]
    if with_images and not (can.results and can.result_images):
        turns = list(out_of_results(turns))
    rounds = pair(turns, format)
    body = [message for paired in rounds for message in _unfold(paired, format, can)]
    head: list[Message] = []
    if instructions or in_system_field:
        text = _joined(instructions)
        if can.system:
            as_developer = can.developer and {message.role for message in leading} == {"developer"}
            head = [Message("developer" if as_developer else "system", text)]
        elif body and body[0].role == "user":
            body[0] = replace(body[0], content=_joined([text, body[0].content]))
        else:
            body.insert(0, Message("user", text))

    rendered = [_as_json(message, can) for message in (*head, *_in_turns(body, can))]
    for message in rendered if with_images else ():
        message["content"] = as_parts(message["content"])
    if in_system_field:
        functions = [definition["function"] for definition in definitions]
        rendered[0]["tools"] = json.dumps(functions, ensure_ascii=False)
    return rendered, definitions if definitions and can.tools == "native" else None


def before_new_turn(messages: Sequence[Message], can: Abilities) -> Sequence[Message]:
    is_stuck = messages[-1].role == "assistant" and not can.assistant_last
    return [*messages, USER_FILLER] if is_stuck else messages


def _is_instruction(message: Message) -> bool:
    return message.role in ("system", "developer")


def _definition(tool: OfferedTool, can: Abilities) -> Json:
    if can.tools and can.schemas != "whole":
        tool = spelled_out(tool, is_walked=can.schemas == "walked")
    if can.tools and not can.bare_tools:
        parameters = tool.parameters or {}
        parameters = parameters | {k: v for k, v in _NO_PARAMETERS.items() if k not in parameters}
        tool = OfferedTool(tool.name, tool.description or "", parameters)
    return tool.definition()


def _unfold(paired: Round, format: Format, can: Abilities) -> Iterable[Message]:
    message = paired.message
    if message.calls:
        return _calls_and_results(paired, format, can)
    if _is_instruction(message):
        return [Message("system" if can.late_system else "user", message.content)]
    if message.role == "tool":
        return [message if can.stray_results else _as_user_text([message], format)]
    return [message] if message.content or message.role == "user" or can.empty_assistant else []


def _calls_and_results(paired: Round, format: Format, can: Abilities) -> Iterator[Message]:
    message, calls = paired.message, paired.message.calls
    if can.calls and message.content and not can.text_with_calls:
        late = message.reasoning if can.reasoning_needs_calls else ""
        yield replace(message, calls=(), reasoning="" if late else message.reasoning)
        if not can.repeated_roles:
            yield USER_FILLER
        message = replace(message, content="", reasoning=late)
    together = can.several_calls or not can.calls
    for places in [range(len(calls))] if together else [range(n, n + 1) for n in range(len(calls))]:
        some = calls[places.start : places.stop]
        if can.calls:
            yield Message("assistant", message.content, message.reasoning, some, name=message.name)
        else:
            written = write_calls(format, [_as_call(call) for call in some], paired.first_index)
            text = "\n".join(filter(None, [message.content, written]))
            yield Message("assistant", text, message.reasoning, name=message.name)
        message = Message("assistant")
        results = [
            _answering(calls[at], paired.results[at], can) for at in places if at in paired.results
        ]
        if can.results:
            yield from results
        elif results:
            yield _as_user_text(results, format)


def _as_call(call: PastCall) -> Call:
    return Call(call.name, json.dumps(call.arguments), call.id)


def _answering(call: PastCall, result: Message, can: Abilities) -> Message:
    name = result.name or (call.name if can.needs_result_name else None)
    return Message("tool", result.content, call_id=call.id, name=name)


def _as_user_text(results: Iterable[Message], format: Format) -> Message:
    return Message("user", "\n".join(write_result(format, result.content) for result in results))


def _in_turns(body: list[Message], can: Abilities) -> Iterator[Message]:
    has_user = any(message.role == "user" for message in body)
    if not (has_user or can.without_user) or (
        body and body[0].role != "user" and not can.assistant_first
    ):
        body = [USER_FILLER, *body]
    if can.repeated_roles and can.user_after_result:
        yield from body
        return
    last_role = None
    for role, run in itertools.groupby(body, lambda message: message.role):
        if role == "user" and last_role == "tool" and not can.user_after_result:
            yield ASSISTANT_FILLER
        if can.repeated_roles or role == "tool":
            yield from run
        else:
            yield from _merged(list(run), can)
        last_role = role


def _merged(run: list[Message], can: Abilities) -> Iterator[Message]:
    calls = [call for message in run for call in message.calls]
    if len(run) > 1 and calls and not (can.text_with_calls and can.several_calls):
        for message in run[:-1]:
            yield from (message, USER_FILLER)
        yield run[-1]
    else:
        content, reasoning = _joined(m.content for m in run), _joined(m.reasoning for m in run)
        yield Message(run[0].role, content, reasoning, calls, name=run[0].name)


def _joined(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, texts))


def _as_json(message: Message, can: Abilities) -> Json:
    text = message.content
    rendered: Json = {
        "role": message.role,
        "content": [{"type": "text", "text": text}] if can.needs_parts else text,
    }
    if message.name:
        rendered["name"] = message.name
    if message.call_id:
        rendered["tool_call_id"] = message.call_id
    is_needed = can.needs_reasoning and message.role == "assistant"
    if can.reasoning_key and (message.reasoning or is_needed):
        rendered[can.reasoning_key] = message.reasoning
    if message.calls:
        rendered["tool_calls"] = [_call_as_json(call, can) for call in message.calls]
        if not text and can.needs_null_content:
            rendered["content"] = None
    return rendered


def _call_as_json(call: PastCall, can: Abilities) -> Json:
    as_object = can.calls == "object"
    arguments = call.arguments if as_object else json.dumps(call.arguments, ensure_ascii=False)
    return {
        "id": call.id,
        "type": "function",
        "function": {"name": call.name, "arguments": arguments},
    }
