"""Write one request into the records: while it runs, and once more when it has ended."""

import secrets
import time

from toolwire.models.chat import Model
from toolwire.models.ids import NO_IDS, packed
from toolwire.models.request.conversation import Conversation, Json, Message, PastCall
from toolwire.models.request.trace import Details
from toolwire.parsers import fold
from toolwire.server.console.explaining import document as parts
from toolwire.server.console.explaining.comparison import Comparison, compare
from toolwire.server.console.explaining.outline import Outline, outline_of
from toolwire.server.console.explaining.replies import Choices
from toolwire.server.console.recording.bodies import keep_body
from toolwire.server.console.recording.records import Inputs, Outputs, Records
from toolwire.server.exchange import Exchange
from toolwire.server.wire import to_json

_MOST_CHOICES = 8
# Each part of a record gets a share of all the memory, so that the largest record still fits.
_BODY_SHARE, _IMAGE_SHARE, _PROMPT_TOKEN_SHARE, _OUTPUT_TOKEN_SHARE = 16, 4, 128, 1024


class RecordDraft:
    def __init__(self, records: Records, dialect: str, client: str, is_playground: bool) -> None:
        self.details = Details()
        self.chunks: list[bytes] = []
        self._records, self._name = records, f"rec_{secrets.token_hex(8)}"
        self._head: Json = {"version": parts.VERSION, "record": self._name, "started": time.time()}
        self._head |= {"dialect": dialect, "client": client[:200], "playground": is_playground}
        self._number: int | None = None
        self._has_inputs = False
        self._comparison: Comparison | None = None
        self._conversation, self._prompt_start = self._name, ""
        self._cuts: list[str] = []

    def save(
        self, exchange: Exchange, owner: str, model: Model | None, state: str, seconds: float
    ) -> None:
        """This blocks, and the request goes on meanwhile."""
        records, inputs = self._records, None
        if self._number is None:
            self._number = records.add(self._name, exchange.id, owner, self._head["playground"])
            inputs = Inputs(self._name, keep_body(b"", 0, 0, []), NO_IDS, None, "")
        if not self._has_inputs and (self.details.prompt is not None or state != "running"):
            inputs, self._has_inputs = self._inputs(exchange, owner, model), True
        records.put(self._number, inputs, self._outputs(exchange, model, state, seconds))

    def _inputs(self, exchange: Exchange, owner: str, model: Model | None) -> Inputs:
        details, room, cuts = self.details, self._records.max_bytes, self._cuts
        raw = bytes(details.decompressed or b"".join(self.chunks))
        details.decompressed, self.chunks = None, []
        body = keep_body(raw, room // _BODY_SHARE, room // _IMAGE_SHARE, cuts)
        if "receive" not in details.stages:
            cuts.append("The request ended before its body had been read.")
        if len(details.requests) > 1:
            cuts.append(f"Of {len(details.requests)} prompts, only the first was kept.")
        outline = Outline.of(details.requests[0], details.model or "") if details.requests else None
        if not (outline and model and details.prompt):
            if outline and outline.has_history:
                earlier = self._records.with_marks(owner, outline.marks)
                self._conversation = earlier.conversation if earlier else self._name
            words = b"".join(body.parts[::2]).decode(errors="replace")
            return Inputs(self._conversation, body, NO_IDS, None, words)
        prompt = details.prompt[: room // _PROMPT_TOKEN_SHARE]
        if len(prompt) < len(details.prompt):
            cuts.append(f"Only the first {len(prompt):,} tokens of the prompt were kept.")
        self._comparison = comparison = compare(self._records, owner, outline, prompt, model)
        if comparison and comparison.is_turn:
            self._conversation = comparison.earlier.conversation
        text = model.vocabulary.decode(prompt)
        self._prompt_start = text[:1000] if details.requests[0].plain else ""
        return Inputs(self._conversation, body, prompt, outline, text)

    def _outputs(
        self, exchange: Exchange, model: Model | None, state: str, seconds: float
    ) -> Outputs:
        trace, details, is_running = exchange.trace, self.details, state == "running"
        conversation = details.requests[0].conversation if details.requests else Conversation([])
        cuts, written = self._cuts.copy(), details.choices[:_MOST_CHOICES]
        if len(details.choices) > _MOST_CHOICES:
            cuts.append(f"Only the first {_MOST_CHOICES} choices were kept.")
        most_tokens = self._records.max_bytes // _OUTPUT_TOKEN_SHARE // max(len(written), 1)
        choices, tools = [], []
        if model and written:
            limit = parts.limit_of(details, self._head["dialect"], model.facts.max_length)
            describing = Choices(model.vocabulary, conversation.tools, limit, most_tokens, cuts)
            choices = [describing.described(each, is_running) for each in written]
            tools = describing.definitions(choices)
        cached = written[0].cached_tokens if written else None
        document: Json = self._head | {
            "id": exchange.id,
            "conversation": self._conversation,
            "path": exchange.route,
            "model": details.model,
            "state": state,
            "status": exchange.status,
            "error": parts.error_of(exchange),
            "seconds": round(seconds, 5),
            "times": parts.times_of(trace, details, seconds),
            "usage": parts.usage_of(trace, details),
            "cache": self._comparison and self._comparison.explained(cached),
            "changes": list(parts.changes_of(trace.departures)),
            "sampling": parts.sampling_of(details),
            "grammar": details.has_grammar,
            "choices": choices,
            "called_tools": tools,
            "cut": list(dict.fromkeys(cuts)),
        }
        summary = parts.summary_of(document, conversation.messages, self._prompt_start)
        words = [exchange.id, document["client"], *(choice["text"] for choice in choices)]
        words.append(exchange.error.message if exchange.error else "")
        return Outputs(
            is_running,
            parts.tags_of(summary),
            to_json(summary),
            to_json(document),
            packed(written[0].ids[:most_tokens]) if written else NO_IDS,
            self._reply_mark() if written and conversation.messages and not is_running else None,
            "\n".join(words),
        )

    def _reply_mark(self) -> int:
        """What the next turn will bring back."""
        reply = fold(self.details.choices[0].events)
        calls = [PastCall.read(call.name, call.arguments) for call in reply.calls]
        return outline_of(Message("assistant", reply.content or "", calls=calls)).said
