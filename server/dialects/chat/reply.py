"""Write a whole Chat Completions reply, and the parts that a stream has too."""

import secrets
import time
from collections.abc import Iterable, Sequence

from toolwire.models.output.events import Event, Finish, Logprob, Tokens, total_usage
from toolwire.models.request.call_ids import new_call_id
from toolwire.models.request.conversation import Json
from toolwire.parsers import fold
from toolwire.server.dialects.chat.request import ChatRequest

_LOWEST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks.


def envelope(kind: str, model: str, prefix: str = "chatcmpl") -> Json:
    identity = {"id": f"{prefix}-{secrets.token_hex(12)}", "object": kind}
    return identity | {"created": int(time.time()), "model": model}


def whole_reply(
    body: ChatRequest, model: str, prompt: Sequence[int], choices: list[list[Event]]
) -> Json:
    finishes = [event for events in choices for event in events[-1:] if isinstance(event, Finish)]
    listed = [
        {
            "index": index,
            "message": _message(events, body),
            **token_fields(events, body),
            **ending(finish, body),
        }
        for index, (events, finish) in enumerate(zip(choices, finishes, strict=True))
    ]
    reply = envelope("chat.completion", model) | {"choices": listed, "usage": usage(finishes)}
    return reply | {"prompt_token_ids": list(prompt)} if body.return_token_ids else reply


def ending(finish: Finish, body: ChatRequest) -> Json:
    is_old = finish.reason == "tool_calls" and body.is_old_style
    reason = "function_call" if is_old else finish.reason
    return {"finish_reason": reason, "stop_reason": finish.stop_string}


def token_fields(events: Sequence[Event], body: ChatRequest) -> Json:
    listed = {"content": logprobs(events), "refusal": None} if body.logprobs else None
    return {"logprobs": listed} | (
        {"token_ids": token_ids(events)} if body.return_token_ids else {}
    )


def token_ids(events: Iterable[Event]) -> list[int]:
    return [token_id for event in events if type(event) is Tokens for token_id in event.ids]


def usage(finishes: Sequence[Finish], per_prompt: int | None = None) -> Json:
    total = total_usage(finishes, per_prompt)
    return {
        "prompt_tokens": total.prompt_tokens,
        "completion_tokens": total.completion_tokens,
        "total_tokens": total.prompt_tokens + total.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": total.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": total.reasoning_tokens},
    }


def logprobs(events: Iterable[Event]) -> list[Json]:
    known = [pair for event in events if type(event) is Tokens for pair in event.logprobs or ()]
    return [_logprob(own) | {"top_logprobs": list(map(_logprob, top))} for own, top in known]


def tool_call(name: str, arguments: str, model_id: str | None) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"id": new_call_id(model_id), "type": "function", "function": function}


def _message(events: list[Event], body: ChatRequest) -> Json:
    reply = fold(events)
    message: Json = {"role": "assistant", "content": reply.content, "refusal": None}
    message["reasoning"] = reply.reasoning if body.include_reasoning else None
    if reply.calls and body.is_old_style:
        message["function_call"] = {
            "name": reply.calls[0].name,
            "arguments": reply.calls[0].arguments,
        }
    elif reply.calls:
        message["tool_calls"] = [tool_call(c.name, c.arguments, c.id) for c in reply.calls]
    return message


def _logprob(entry: Logprob) -> Json:
    return {
        "token": entry.token.decode(errors="replace"),
        "logprob": max(_LOWEST_LOGPROB, entry.logprob),
        "bytes": list(entry.token),
    }
