"""The frame of the dialects whose reply is a list of choices: Chat and plain Completions."""

import secrets
import time
from collections.abc import Iterable

from toolwire.models.output.events import Event, Logprob, Tokens
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Finish, total_usage
from toolwire.server.errors import error_body
from toolwire.server.wire import to_json

MAX_TOP_LOGPROBS = 20
_DONE = b"data: [DONE]\n\n"
_LOWEST_LOGPROB = -9999.0  # OpenAI's stand-in for minus infinity, which JSON lacks.


class ChunkWriter:
    def __init__(self, kind: str, prefix: str, model: str, n: int, ends_with_usage: bool) -> None:
        self.envelope: Json = {"id": f"{prefix}-{secrets.token_hex(12)}", "object": kind}
        self.envelope |= {"created": int(time.time()), "model": model}
        self.finishes: dict[int, Finish] = {}
        self._n, self._ends_with_usage = n, ends_with_usage

    def chunk(self, **fields: object) -> bytes:
        return b"data: %b\n\n" % to_json(self.envelope | fields)

    def end(self) -> bytes:
        return (
            self.chunk(choices=[], usage=self.usage()) + _DONE if self._ends_with_usage else _DONE
        )

    def fail(self, error: RequestError) -> bytes:
        return b"data: %b\n\n%b" % (to_json(error_body(error)), _DONE)

    def usage(self) -> Json:
        total = total_usage([self.finishes[index] for index in sorted(self.finishes)], self._n)
        return {
            "prompt_tokens": total.prompt_tokens,
            "completion_tokens": total.completion_tokens,
            "total_tokens": total.prompt_tokens + total.completion_tokens,
            "prompt_tokens_details": {"cached_tokens": total.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": total.reasoning_tokens},
        }


def token_ids(events: Iterable[Event]) -> list[int]:
    return [token_id for event in events if type(event) is Tokens for token_id in event.ids]


def logprobs(events: Iterable[Event]) -> list[Json]:
    known = [pair for event in events if type(event) is Tokens for pair in event.logprobs or ()]
    return [_logprob(own) | {"top_logprobs": list(map(_logprob, top))} for own, top in known]


def _logprob(entry: Logprob) -> Json:
    by_id = entry.shown_id is not None
    return {
        "token": f"token_id:{entry.shown_id}" if by_id else entry.token.decode(errors="replace"),
        "logprob": max(_LOWEST_LOGPROB, entry.logprob),
        "bytes": list(entry.token),
    }
