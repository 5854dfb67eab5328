"""Write a Responses reply, streamed or whole."""

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import astuple, dataclass

from toolwire.models.output.events import Tokens
from toolwire.models.request.call_ids import new_call_id
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Sampling
from toolwire.models.request.sampling import NEUTRAL
from toolwire.models.request.trace import Trace, Usage
from toolwire.parsers import CallStart, Reasoning
from toolwire.server.dialects.reading import Keeper
from toolwire.server.dialects.responses.endings import error_fields, failure_of, is_finished
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.responses.server_tools.ids import id_suffix
from toolwire.server.dialects.responses.tools import SEARCH, Callee
from toolwire.server.dialects.responses.vendor_tools import VENDOR_TOOLS
from toolwire.server.dialects.shared.blocks import BlockWriter, NoticeWriters, Opener, named_event
from toolwire.server.dialects.shared.chunks import logprobs
from toolwire.server.dialects.shared.free_text import FreeText
from toolwire.server.dialects.shared.history import pack
from toolwire.server.hosted.tools import HostedCall
from toolwire.server.store.responses import item_id
from toolwire.server.wire import to_json

_ECHOED_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_INCOMPLETE = {
    "length": "max_output_tokens",
    "context": "max_output_tokens",
    "paused": "max_messages",
}


@dataclass(frozen=True, slots=True)
class _Kind:
    type: str
    id_prefix: str
    subject: str
    """What its delta and done events are named after."""
    field: str
    has_parts: bool = False


_MESSAGE = _Kind("message", "msg", "output_text", "text", has_parts=True)
_REASONING = _Kind("reasoning", "rs", "reasoning_text", "text", has_parts=True)
_FUNCTION = _Kind("function_call", "fc", "function_call_arguments", "arguments")
_CUSTOM = _Kind("custom_tool_call", "ctc", "custom_tool_call_input", "input")


class ResponsesWriter(BlockWriter, Keeper):
    def __init__(
        self,
        body: ResponsesRequest,
        model: str,
        sampling: Sampling,
        callees: Mapping[str, Callee],
        keep: Callable[[Trace, Json], Awaitable[None]] | None,
        notices: NoticeWriters,
    ) -> None:
        super().__init__(notices)
        self._callees, self._keep = callees, keep
        self._id = f"resp_{secrets.token_hex(16)}"
        self._fixed = {"id": self._id, "object": "response", "created_at": int(time.time())}
        self._fixed |= {"model": model, **body.echo()}
        for name in _ECHOED_SAMPLING:
            value = getattr(sampling, name)
            self._fixed[name] = NEUTRAL[name] if value is None else value
        self.places: dict[str, Json] = {}
        """Of the items of the server's own calls, by the call's id."""
        self.summary_usages: list[Usage] = []
        self._sequence = -1
        self._output: list[Json] = []
        self._kind, self._head, self._free_text = _MESSAGE, b"", FreeText()
        self._place: Json = {}
        self._unsent_logprobs: list[Json] = []
        self._logprobs: list[Json] = []
        self._result: Json | None = None
        self._held: Callee | None = None
        """The tool of the open call, if its item holds an object and so has no deltas."""

    def begin(self) -> bytes:
        return self._progress("response.created") + self._progress("response.in_progress")

    def open(self, block: Opener) -> bytes:
        callee = self._callees.get(block.name) if isinstance(block, CallStart) else None
        self._held = callee if callee and callee.kind not in ("function", "custom") else None
        if self._held:
            return b""
        kind, fields = self._new_item(block)
        index = len(self._output)
        identity = item_id(kind.id_prefix, self._id, index)
        item = {"type": kind.type, "id": identity, "status": "in_progress", **fields}
        self._output.append(item)
        self._kind, self._free_text, self._logprobs = kind, FreeText(), []
        self._place = {"item_id": identity, "output_index": index}
        events = self.event("response.output_item.added", output_index=index, item=item)
        if kind.has_parts:
            self._place["content_index"] = 0
            events += self.event("response.content_part.added", **self._place, part=self._part(""))
        self._head = named_event(f"response.{kind.subject}.delta", self._place)[: -len("}\n\n")]
        return events

    def tokens(self, event: Tokens) -> None:
        self._unsent_logprobs += logprobs([event])

    def delta(self, text: str) -> bytes:
        if self._held or (self._kind is _CUSTOM and not (text := self._free_text.feed(text))):
            return b""
        return self._delta(text)

    def close(self, block: Opener, text: str, is_whole: bool) -> bytes:
        if self._held and isinstance(block, CallStart):
            return self._whole_call(block, self._held, json.loads(text)) if is_whole else b""
        kind, item, events = self._kind, self._output[-1], b""
        item["status"] = "completed" if is_whole else "incomplete"
        index = self._place["output_index"]
        if kind is _CUSTOM:
            # Half of a script may well run, and Codex does not look at the status.
            text, rest = self._free_text.finish() if is_whole else ("", "")
            events += self._delta(rest) if rest else b""
        more: Json = {"logprobs": self._logprobs} if kind is _MESSAGE else {}
        more |= {"name": item["name"]} if kind is _FUNCTION else {}
        done = {**self._place, kind.field: text, **more}
        events += self.event(f"response.{kind.subject}.done", **done)
        if kind.has_parts:
            item["content"] = [part := self._part(text)]
            events += self.event("response.content_part.done", **self._place, part=part)
        else:
            item[kind.field] = text
        if kind is _REASONING:  # Asked for or not: some clients send back nothing else.
            item["encrypted_content"] = pack(text)
        return events + self.event("response.output_item.done", output_index=index, item=item)

    def add_item(
        self, kind: str, prefix: str, fields: Json, suffix: str = ""
    ) -> tuple[Json, bytes]:
        """For an item without deltas. Gives its place, as events name it, and its first event."""
        index = len(self._output)
        identity = item_id(prefix, self._id, index) + suffix
        self._output.append(
            item := {"type": kind, "id": identity, "status": "in_progress"} | fields
        )
        added = self.event("response.output_item.added", output_index=index, item=item)
        return {"item_id": identity, "output_index": index}, added

    def finish_item(self, place: Json, fields: Json) -> bytes:
        index = place["output_index"]
        self._output[index] |= fields
        return self.event("response.output_item.done", output_index=index, item=self._output[index])

    def add_hosted(self, call: HostedCall, kind: str, prefix: str, fields: Json) -> bytes:
        self.places[call.id], added = self.add_item(kind, prefix, fields, id_suffix(call))
        return added

    def keep_alive(self) -> bytes:
        """Codex and LangChain count only events. These two change nothing for any client."""
        has_deltas = self.block and not self._held
        return self._delta("") if has_deltas else self._progress("response.in_progress")

    def end(self) -> bytes:
        response = self.result()
        return self.event(f"response.{response['status']}", response=response)

    def fail(self, error: RequestError) -> bytes:
        """The SDKs raise on `error`, and Codex reads `failed`."""
        response = self._response("failed", self._finished_items(), error=failure_of(error))
        notice = self.event("error", **error_fields(error))
        return notice + self.event("response.failed", response=response)

    async def keep(self, trace: Trace) -> None:
        if self._keep:
            await self._keep(trace, self.result())

    def result(self) -> Json:
        """Made once, so that what is stored and what is sent have the same time."""
        self._result = self._result or self._finished()
        return self._result

    def _finished(self) -> Json:
        output, usage = self._finished_items(), _usage(self.finish.usage, *self.summary_usages)
        if error := self.finish.error:
            return self._response("incomplete", output, usage=usage, error=failure_of(error))
        if reason := _INCOMPLETE.get(self.finish.reason):
            details = {"reason": reason}
            return self._response("incomplete", output, usage=usage, incomplete_details=details)
        return self._response("completed", output, usage=usage, completed_at=int(time.time()))

    def _new_item(self, block: Opener) -> tuple[_Kind, Json]:
        if isinstance(block, Reasoning):
            return _REASONING, {"summary": [], "content": []}
        if not isinstance(block, CallStart):
            return _MESSAGE, {"role": "assistant", "content": []}
        callee = self._callees.get(block.name) or Callee(block.name)
        kind = _CUSTOM if callee.kind == "custom" else _FUNCTION
        fields = {"call_id": new_call_id(block.model_id), "name": callee.name, kind.field: ""}
        return kind, fields | ({"namespace": callee.namespace} if callee.namespace else {})

    def _whole_call(self, call: CallStart, callee: Callee, arguments: Json) -> bytes:
        is_search = callee.kind == SEARCH
        fields: Json = {"call_id": new_call_id(call.model_id)}
        if is_search:
            fields |= {"execution": "client", "arguments": arguments}
        else:
            fields |= VENDOR_TOOLS[callee.kind].item_fields(arguments)
        place, added = self.add_item(f"{callee.name}_call", "tsc" if is_search else "tc", fields)
        return added + self.finish_item(place, {"status": "completed"})

    def _delta(self, text: str) -> bytes:
        self._sequence += 1
        known, self._unsent_logprobs = self._unsent_logprobs, []
        event = b'%b,"sequence_number":%d,"delta":%b' % (self._head, self._sequence, to_json(text))
        if self._kind is not _MESSAGE:
            return event + b"}\n\n"
        self._logprobs += known
        return b'%b,"logprobs":%b}\n\n' % (event, to_json(known) if known else b"[]")

    def _part(self, text: str) -> Json:
        more = {"annotations": [], "logprobs": self._logprobs} if self._kind is _MESSAGE else {}
        return {"type": self._kind.subject, "text": text, **more}

    def _finished_items(self) -> list[Json]:
        return list(filter(is_finished, self._output))

    def _progress(self, kind: str) -> bytes:
        return self.event(kind, response=self._response("in_progress", self._output))

    def _response(self, status: str, output: list[Json], **known: object) -> Json:
        unknown = dict.fromkeys(["completed_at", "error", "incomplete_details", "usage"])
        return self._fixed | {"status": status, "output": output} | unknown | known

    def event(self, kind: str, **fields: object) -> bytes:
        self._sequence += 1
        return named_event(kind, {"sequence_number": self._sequence, **fields})


def _usage(*parts: Usage) -> Json:
    usage = Usage(*map(sum, zip(*map(astuple, parts), strict=True)))
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
    }
