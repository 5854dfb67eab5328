"""One model turn, put together from the chunks of a streamed reply."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from toolwire.agent.tools.calls import Json, ToolCall, as_text, new_call_id, read_arguments
from toolwire.parsers import Arguments, CallEnd, CallStart, Event, Parser, Reasoning, Text

Delta = Reasoning | Text | CallStart | Arguments
REASONING_FIELDS = ("reasoning", "reasoning_content")


@dataclass
class _Draft:
    name: str
    id: str | None = None
    pieces: list[str] = field(default_factory=list)
    raw: str | None = None  # The whole call, where it was read from text.
    whole: bool = True

    def call(self, call_id: str) -> ToolCall:
        text = "".join(self.pieces)
        raw = text if self.raw is None else self.raw
        return ToolCall(self.name, read_arguments(text) if self.whole else raw, call_id, raw)


class Turn:
    """`parser` reads calls out of the text, for a backend without native tools."""

    def __init__(self, parser: Parser | None) -> None:
        self.finish_reason: str | None = None
        self._parser = parser
        self._envelope: Json = {}
        self._fields: defaultdict[str, list[str]] = defaultdict(list)
        self._logprobs: list[Json] = []
        self._said: dict[type, list[str]] = {Text: [], Reasoning: []}
        self._native: list[_Draft] = []
        self._by_index: dict[int | None, _Draft] = {}
        self._parsed: list[_Draft] = []

    def feed(self, chunk: Json) -> Iterator[Delta]:
        self._envelope |= {key: value for key, value in chunk.items() if value is not None}
        for choice in chunk.get("choices") or []:
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            self._logprobs += (choice.get("logprobs") or {}).get("content") or []
            delta = choice.get("delta") or {}
            for key in ("content", "refusal", *REASONING_FIELDS):
                if delta.get(key):
                    self._fields[key].append(delta[key])
            if thought := delta.get("reasoning") or delta.get("reasoning_content"):
                yield from self._absorb([Reasoning(thought)])
            if text := delta.get("content") or delta.get("refusal"):
                yield from self._absorb(self._parser.feed(text) if self._parser else [Text(text)])
            for call in delta.get("tool_calls") or []:
                yield from self._absorb_native(call)

    def finish(self) -> Iterator[Delta]:
        if self._parser:
            yield from self._absorb(self._parser.finish(cut=self.finish_reason == "length"))

    def _absorb(self, events: Iterable[Event]) -> Iterator[Delta]:
        for event in events:
            match event:
                case Reasoning() | Text():
                    self._said[type(event)].append(event.text)
                case CallStart():
                    self._parsed.append(_Draft(event.name))
                case Arguments():
                    self._parsed[-1].pieces.append(event.text)
                case CallEnd():
                    self._parsed[-1].raw = event.raw
                    self._parsed[-1].whole = event.status == "whole"
                    continue
            yield event

    def _absorb_native(self, call: Json) -> Iterator[Delta]:
        function = call.get("function") or {}
        name, call_id = function.get("name") or "", call.get("id")
        draft = self._by_index.get(call.get("index"))
        # Some servers give every call the same index, and only the id tells them apart.
        if draft is None or (name and call_id and call_id != draft.id):
            draft = self._by_index[call.get("index")] = _Draft(name, call_id)
            self._native.append(draft)
            yield CallStart(name, call_id)
        draft.name = draft.name or name
        if arguments := function.get("arguments"):
            draft.pieces.append(as_text(arguments))
            yield Arguments(draft.pieces[-1])

    @property
    def text(self) -> str:
        return "".join(self._said[Text])

    @property
    def reasoning(self) -> str:
        return "".join(self._said[Reasoning])

    def calls(self, taken_ids: set[str]) -> list[ToolCall]:
        """The turn's calls, each with an id of its own."""
        calls = []
        for draft in [*self._native, *self._parsed]:
            call_id = draft.id if draft.id and draft.id not in taken_ids else new_call_id()
            taken_ids.add(call_id)
            calls.append(draft.call(call_id))
        return calls

    def message(self, calls: list[ToolCall]) -> Json:
        """The turn as it goes into the history."""
        message: Json = {"role": "assistant", "content": self.text}
        message |= {key: self.reasoning for key in REASONING_FIELDS if key in self._fields}
        if calls:
            # Servers refuse a history whose arguments are not an object. The error quotes them.
            texts = (as_text(c.arguments) if isinstance(c.arguments, dict) else "{}" for c in calls)
            message["tool_calls"] = [_wire_call(c.id, c.name, next(texts)) for c in calls]
        return message

    def reply(self) -> Json:
        """What the backend would have sent had it not streamed."""
        message: Json = {"role": "assistant", "content": None}
        message |= {key: "".join(pieces) for key, pieces in self._fields.items()}
        if self._native:
            message["tool_calls"] = [
                _wire_call(draft.id, draft.name, "".join(draft.pieces)) for draft in self._native
            ]
        choice = {
            "index": 0,
            "message": message,
            "finish_reason": self.finish_reason,
            "logprobs": {"content": self._logprobs} if self._logprobs else None,
        }
        return self._envelope | {"object": "chat.completion", "choices": [choice]}


def _wire_call(call_id: str | None, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
