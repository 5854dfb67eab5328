"""vLLM's two routes that take token ids: what is sent, and what comes back. No I/O."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy
import orjson

from toolwire.models.engines.base import Step, Task
from toolwire.models.engines.remote.gate import ReasoningGate
from toolwire.models.engines.remote.images import content_parts, unexpanded
from toolwire.models.request.errors import (
    EngineError,
    EngineUnavailableError,
    RequestError,
)
from toolwire.models.request.sampling import NEUTRAL

GENERATE, COMPLETIONS = "/inference/v1/generate", "/v1/completions"
_PLAIN_OPTIONS = (*NEUTRAL, "max_tokens", "min_tokens", "seed", "ignore_eos", "logprobs")


@dataclass(frozen=True)
class Endpoint:
    """How one server is to be asked."""

    model: str
    max_length: int
    path: str = GENERATE
    reads_grammars: bool = True
    enforces_grammars: bool = True
    """If not, none is sent."""
    gate: ReasoningGate | None = None
    """Set if they hold only once reasoning has ended."""
    cache_tokens: int | None = None
    offloads: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """The server's own sampling options, which only /v1/completions fills in by itself."""

    def body(self, task: Task, whole: Collection[str] = ()) -> bytes:
        """`whole` has the ids of the images that the server lacks."""
        prompt = unexpanded(task.prompt, task.images) if task.images else task.prompt
        sampling, ids = task.sampling, numpy.frombuffer(prompt, numpy.int32)
        options = {name: getattr(sampling, name) for name in _PLAIN_OPTIONS}
        for name in NEUTRAL:
            if options[name] is None:
                del options[name]
        options = {**self.defaults, **options}
        options["stop_token_ids"] = list(sampling.stop_token_ids)
        if sampling.logit_bias:
            options["logit_bias"] = {str(i): bias for i, bias in sampling.logit_bias.items()}
        if task.grammar and self.enforces_grammars:
            options["structured_outputs"] = {"structural_tag": task.grammar}
        body: dict[str, Any] = {
            "model": task.adapter.name if task.adapter else self.model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "cache_salt": task.cache_salt,
            "priority": sampling.priority,
        }
        if self.path == GENERATE:
            body |= {"token_ids": ids, "sampling_params": options | {"detokenize": False}}
            body["reasoning_ended"] = True  # Our grammars describe the reasoning too.
            if task.images:
                body["content_parts"] = content_parts(task.images, whole)
        else:
            body |= options | {"prompt": ids, "return_token_ids": True}
            body["return_tokens_as_token_ids"] = True
        return orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)


class _SentChoice(msgspec.Struct, gc=False):
    token_ids: list[int] | None = None
    finish_reason: str | None = None
    logprobs: dict[str, Any] | None = None


class _SentChunk(msgspec.Struct, gc=False):
    choices: tuple[_SentChoice, ...] = ()
    usage: dict[str, Any] | None = None
    error: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_SentChunk).decode


class StepReader:
    """Turns a stream's bytes into steps. Tokens that arrive together make one step."""

    def __init__(self) -> None:
        self._rest = b""
        self._last: Step | None = None
        self.cached_tokens: int | None = None
        self.error: RequestError | None = None

    def feed(self, data: bytes) -> Step | None:
        """The last step is kept for `end`, since the count of cached tokens comes after it."""
        *lines, self._rest = (self._rest + data).split(b"\n")
        step = None
        try:
            for line in lines:
                if line.startswith(b"data:") and not line.startswith(b"data: [DONE]"):
                    step = self._add(step, _decode(line[5:]))
                    if self.error:
                        break
        except (msgspec.DecodeError, LookupError, TypeError, ValueError) as error:
            self.error = EngineError(f"its stream cannot be read: {error}")
        if step and step.finish:
            self._last, step = step, None
        return step if step and step.ids else None

    def end(self) -> Step:
        if self.error:
            raise self.error
        if not self._last:
            raise EngineUnavailableError("its stream ended early")
        self._last.cached_tokens = self.cached_tokens or 0
        return self._last

    def _add(self, step: Step | None, chunk: _SentChunk) -> Step | None:
        if chunk.error:
            self.error = _as_error(chunk.error.get("code"), chunk.error)
        elif chunk.usage and (details := chunk.usage.get("prompt_tokens_details")):
            self.cached_tokens = details.get("cached_tokens")
        for choice in chunk.choices:
            ids = choice.token_ids or []
            finish = self._finish(choice.finish_reason) if choice.finish_reason else None
            logprobs = _logprobs(choice.logprobs) if choice.logprobs else None
            if step is None:
                step = Step(ids, finish, 0, logprobs)
                continue
            step.ids += ids  # type: ignore[operator]
            step.finish = finish
            if logprobs:
                step.logprobs = [*(step.logprobs or ()), *logprobs]
        return step

    def _finish(self, reason: str) -> Literal["stop", "length"] | None:
        if reason == "stop":
            return "stop"
        if reason == "length":
            return "length"
        kind = EngineUnavailableError if reason == "abort" else EngineError
        self.error = kind(f"it ended the request with {reason!r}")
        return None


def _logprobs(sent: dict[str, Any]) -> list[dict[int, float]]:
    if "tokens" not in sent:
        return [
            {entry["token_id"]: entry["logprob"] for entry in [*row["top_logprobs"], row]}
            for row in sent["content"] or ()
        ]
    rows = zip(sent["tokens"], sent["token_logprobs"], sent["top_logprobs"], strict=True)
    return [
        {int(name.removeprefix("token_id:")): p for name, p in (top | {token: own}).items()}
        for token, own, top in rows
    ]


def refusal(status: int, body: bytes) -> RequestError:
    """What a reply other than 200 means for the request."""
    try:
        error = orjson.loads(body)["error"]
    except (ValueError, LookupError, TypeError):
        error = None
    # What a refusal of the key says may quote that key.
    return _as_error(status, error if isinstance(error, dict) and status != 401 else {})


def _as_error(status: object, error: dict[str, Any]) -> RequestError:
    message = " ".join(str(error.get("message") or f"it answers {status}").split())[:300]
    if status in (400, 413, 422):
        return RequestError(message, error.get("param"))
    return EngineError(message) if status == 500 else EngineUnavailableError(message)
