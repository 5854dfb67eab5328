"""Write a Messages reply, streamed or whole."""

import secrets

from orjson import Fragment

from toolwire.models.output.events import Event, Start
from toolwire.models.request.call_ids import new_call_id
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Finish, Usage
from toolwire.parsers import CallStart, Reasoning, Text
from toolwire.server.dialects.messages.hosted_ids import hosted_id
from toolwire.server.dialects.messages.request import MessagesRequest
from toolwire.server.dialects.shared.blocks import BlockWriter, NoticeWriters, Opener, named_event
from toolwire.server.dialects.shared.history import pack
from toolwire.server.errors import messages_error_body
from toolwire.server.hosted.tools import HostedCall
from toolwire.server.wire import to_json

_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":%b'
_DELTA_KINDS: dict[type, bytes] = {
    Text: b'{"type":"text_delta","text":',
    Reasoning: b'{"type":"thinking_delta","thinking":',
    CallStart: b'{"type":"input_json_delta","partial_json":',
}
_UNUSED_COUNTS = dict.fromkeys(["cache_creation", "inference_geo", "server_tool_use"])


class MessagesWriter(BlockWriter):
    def __init__(
        self, body: MessagesRequest, model: str, start: Start, notices: NoticeWriters
    ) -> None:
        super().__init__(notices)
        self._message: Json = {
            "id": f"msg_{secrets.token_hex(12)}",
            "type": "message",
            "role": "assistant",
            "model": model,
        }
        self._prompt_tokens = len(start.prompt)
        self._is_cramped = (start.sampling.max_tokens or 0) < body.max_tokens
        self._only_warms = not body.max_tokens
        self._omits_thinking = bool(body.thinking and body.thinking.display == "omitted")
        self._content: list[Fragment] = []
        self._index, self._head, self._is_hidden = -1, b"", False
        self._opened: Json = {}
        self.searches = 0
        self.applied_edits: dict[int, Json] = {}
        self.summary_usages: list[Usage] = []
        self.ends_with_summary = False
        self._has_edits = "context_management" in body.model_fields_set

    def begin(self) -> bytes:
        usage = _usage(Usage(self._prompt_tokens))
        message: Json = self._message | {"content": [], **_ending(None, None), "usage": usage}
        return named_event("message_start", {"message": message})

    def write(self, choice: int, events: list[Event]) -> bytes:
        if self._only_warms:  # An engine computes a prompt only on the way to a token.
            usages = (event.usage for event in events if type(event) is Finish)
            events = [Finish("length", Usage(u.prompt_tokens, u.cached_tokens)) for u in usages]
        return super().write(choice, events)

    def open(self, block: Opener) -> bytes:
        self._index += 1
        self._head = _DELTA % (self._index, _DELTA_KINDS[type(block)])
        self._is_hidden = self._omits_thinking and isinstance(block, Reasoning)
        start: Json = {}
        if isinstance(block, CallStart):
            identity = {"id": new_call_id(block.model_id, "toolu"), "name": block.name}
            self._opened = {"type": "tool_use", **identity, "caller": {"type": "direct"}}
            start = {"input": {}}
        elif isinstance(block, Reasoning):
            self._opened = {"type": "thinking", "thinking": "", "signature": ""}
        else:
            self._opened = {"type": "text", "text": "", "citations": None}
        fields = {"index": self._index, "content_block": self._opened | start}
        return named_event("content_block_start", fields)

    def delta(self, text: str) -> bytes:
        return b"" if self._is_hidden and text else b"%b%b}}\n\n" % (self._head, to_json(text))

    def close(self, block: Opener, text: str, is_whole: bool) -> bytes:
        place, last = {"index": self._index}, b""
        if isinstance(block, Text):
            self._content.append(Fragment(to_json(self._opened | {"text": text})))
        elif isinstance(block, Reasoning):
            shown, signature = ("", pack(text)) if self._is_hidden else (text, pack(""))
            done = self._opened | {"thinking": shown, "signature": signature}
            self._content.append(Fragment(to_json(done)))
            delta = {"type": "signature_delta", "signature": signature}
            last = named_event("content_block_delta", place | {"delta": delta})
        elif is_whole:  # The arguments go out as written: reading them could change a number.
            parts = to_json(self._opened)[:-1], text.encode(errors="backslashreplace")
            self._content.append(Fragment(b'%b,"input":%b}' % parts))
        return last + named_event("content_block_stop", place)

    def add_block(self, block: Json, opened: Json | None = None, *deltas: Json) -> bytes:
        """For a block that is whole at once. A stream has it as `opened` and `deltas`, if given."""
        self._index += 1
        self._content.append(Fragment(to_json(block)))
        place = {"index": self._index}
        events = [named_event("content_block_start", place | {"content_block": opened or block})]
        events += (named_event("content_block_delta", place | {"delta": each}) for each in deltas)
        return b"".join([*events, named_event("content_block_stop", place)])

    def add_hosted(self, call: HostedCall, kind: str, fields: Json) -> bytes:
        block = {"type": kind, "id": hosted_id(call.id), **fields}
        written = Fragment(call.arguments.encode(errors="backslashreplace"))
        delta = {"type": "input_json_delta", "partial_json": call.arguments}
        return self.add_block(block | {"input": written}, block | {"input": {}}, delta)

    def keep_alive(self) -> bytes:
        """The SDKs swallow pings, so timers on events need a delta."""
        return named_event("ping", {}) + (self.delta("") if self.block else b"")

    def end(self) -> bytes:
        fields = {"delta": self._ending(), "usage": self._final_usage(), **self._edits()}
        return named_event("message_delta", fields) + named_event("message_stop", {})

    def fail(self, error: RequestError) -> bytes:
        return named_event("error", messages_error_body(error))

    def result(self) -> Json:
        usage = self._final_usage()
        return self._message | {
            "content": self._content,
            **self._ending(),
            "usage": usage,
            **self._edits(),
        }

    def _edits(self) -> Json:
        applied = {"applied_edits": list(self.applied_edits.values())}
        return {"context_management": applied} if self._has_edits else {}

    def _final_usage(self) -> Json:
        counts = {"web_search_requests": self.searches, "web_fetch_requests": 0}
        usage = _usage(self.finish.usage) | ({"server_tool_use": counts} if self.searches else {})
        if not self.summary_usages:
            return usage
        steps = [_counts(each) | {"type": "compaction"} for each in self.summary_usages]
        if self.finish.usage.prompt_tokens:
            steps.append(_counts(self.finish.usage) | {"type": "message"})
        return usage | {"iterations": steps}

    def _ending(self) -> Json:
        finish = self.finish
        if self.ends_with_summary:
            return _ending("compaction", None) | {"stop_details": {"type": "compaction"}}
        if finish.reason == "tool_calls":
            return _ending("tool_use", None)
        if finish.reason == "paused":
            return _ending("pause_turn", None)
        if finish.reason == "context" or (finish.reason == "length" and self._is_cramped):
            return _ending("model_context_window_exceeded", None)
        if finish.reason == "length":
            return _ending("max_tokens", None)
        return _ending("stop_sequence" if finish.stop_string else "end_turn", finish.stop_string)


def _ending(reason: str | None, stop_string: str | None) -> Json:
    unused = {"stop_details": None, "container": None}
    return {"stop_reason": reason, "stop_sequence": stop_string, **unused}


def _counts(usage: Usage) -> Json:
    """Unlike OpenAI's, this input count leaves out what was cached."""
    return {
        "input_tokens": usage.prompt_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
    }


def _usage(usage: Usage) -> Json:
    return _counts(usage) | {
        "output_tokens_details": {"thinking_tokens": usage.reasoning_tokens},
        "service_tier": "standard",
        **_UNUSED_COUNTS,
    }
