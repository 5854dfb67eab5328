"""Write a whole Chat Completions reply, and the parts that a stream has too."""

import secrets
import time
from collections.abc import Iterable, Sequence

from toolwire.models.call_ids import new_call_id
from toolwire.models.conversation import Json
from toolwire.models.events import Event, Finish, Logprob, Tokens, total_usage
from toolwire.parsers import fold
from toolwire.server.chat.request import ChatRequest

_LOWEST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks.


def envelope(kind: str, model: str) -> Json:
    identity = {"id": f"chatcmpl-{secrets.token_hex(12)}", "object": kind}
    return identity | {"created": int(time.time()), "model": model}


def whole_reply(body: ChatRequest, model: str, choices: list[list[Event]]) -> Json:
    finishes = [event for events in choices for event in events[-1:] if isinstance(event, Finish)]
    listed = [
        {
            "index": index,
            "message": _message(events, body.include_reasoning),
            "logprobs": logprobs(events) if body.logprobs else None,
            "finish_reason": finish.reason,
            "stop_reason": finish.stop_string,
        }
        for index, (events, finish) in enumerate(zip(choices, finishes, strict=True))
    ]
    return envelope("chat.completion", model) | {"choices": listed, "usage": usage(finishes)}


def usage(finishes: Sequence[Finish]) -> Json:
    total = total_usage(finishes)
    return {
        "prompt_tokens": total.prompt_tokens,
        "completion_tokens": total.completion_tokens,
        "total_tokens": total.prompt_tokens + total.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": total.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": total.reasoning_tokens},
    }


def logprobs(events: Iterable[Event]) -> Json:
    known = [pair for event in events if type(event) is Tokens for pair in event.logprobs or ()]
    content = [_logprob(own) | {"top_logprobs": list(map(_logprob, top))} for own, top in known]
    return {"content": content, "refusal": None}


def tool_call(name: str, arguments: str, model_id: str | None) -> Json:
    function = {"name": name, "arguments": arguments}
    return {"id": new_call_id(model_id), "type": "function", "function": function}


def _message(events: list[Event], with_reasoning: bool) -> Json:
    reply = fold(events)
    message: Json = {"role": "assistant", "content": reply.content, "refusal": None}
    message["reasoning"] = reply.reasoning if with_reasoning else None
    if reply.calls:
        message["tool_calls"] = [tool_call(c.name, c.arguments, c.id) for c in reply.calls]
    return message


def _logprob(entry: Logprob) -> Json:
    return {
        "token": entry.token.decode(errors="replace"),
        "logprob": max(_LOWEST_LOGPROB, entry.logprob),
        "bytes": list(entry.token),
    }
