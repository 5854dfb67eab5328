"""Write one request into the records: while it runs, and once more when it has ended."""

import json
import re
import secrets
import time

from toolwire.models.chat import Model
from toolwire.models.ids import NO_IDS, Ids, packed
from toolwire.models.request.conversation import Conversation, Json, Message, PastCall
from toolwire.models.request.tool_changes import carried
from toolwire.models.request.trace import Details
from toolwire.parsers import fold
from toolwire.server.console.explaining import document as parts
from toolwire.server.console.explaining.as_chat import as_shown, chat_body, needs_the_store
from toolwire.server.console.explaining.comparison import Comparison, with_others, with_related
from toolwire.server.console.explaining.outline import Outline
from toolwire.server.console.explaining.replies import Choices
from toolwire.server.console.recording.bodies import NO_BODY, KeptBody, keep_body, words_in
from toolwire.server.console.recording.records import Inputs, Outputs, Records
from toolwire.server.exchange import Exchange
from toolwire.server.hosted.credentials import without_secrets
from toolwire.server.wire import to_json

_MOST_CHOICES = 8
_CALL_ID = re.compile(rb'"((?:call|toolu)_[0-9a-f]{24}\w{0,10})"')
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
        self._call_ids: list[bytes] = []

    def note_sent(self, chunk: bytes) -> None:
        """A call gets its id only as it is written for the client."""
        if any(written.attempts for written in self.details.choices):
            self._call_ids += _CALL_ID.findall(chunk)

    def save(
        self, exchange: Exchange, owner: str, model: Model | None, state: str, seconds: float
    ) -> None:
        """This blocks, and the request goes on meanwhile."""
        records, inputs = self._records, None
        if self._number is None:
            self._number = records.add(self._name, exchange.id, owner, self._head["playground"])
            inputs = Inputs(self._name, NO_BODY, NO_IDS, None, "")
        if not self._has_inputs and (self.details.prompt is not None or state != "running"):
            inputs, self._has_inputs = self._inputs(exchange, owner, model), True
        records.put(self._number, inputs, self._outputs(exchange, model, state, seconds))

    def _inputs(self, exchange: Exchange, owner: str, model: Model | None) -> Inputs:
        details, room, cuts = self.details, self._records.max_bytes, self._cuts
        raw = without_secrets(details.decompressed or b"".join(self.chunks))
        details.decompressed, self.chunks = None, []
        body = keep_body(raw, room // _BODY_SHARE, room // _IMAGE_SHARE, cuts)
        if "receive" not in details.stages:
            cuts.append("The request ended before its body had been read.")
        if len(details.requests) > 1:
            cuts.append(f"Of {len(details.requests)} prompts, only the first was kept.")
        first = as_shown(details.requests[0]) if details.requests else None
        outline = Outline.of(first, details.model or "") if first else None
        as_chat = self._as_chat(raw)
        if not (outline and model and details.prompt):
            if outline and outline.has_history:
                earlier = self._records.with_marks(owner, outline.marks)
                self._conversation = earlier.conversation if earlier else self._name
            return Inputs(self._conversation, body, NO_IDS, None, words_in(body), as_chat)
        prompt = details.prompt[: room // _PROMPT_TOKEN_SHARE]
        if len(prompt) < len(details.prompt):
            cuts.append(f"Only the first {len(prompt):,} tokens of the prompt were kept.")
        self._comparison = comparison = self._compare(owner, outline, prompt, model)
        if comparison and comparison.is_turn:
            self._conversation = comparison.earlier.conversation
        text = model.vocabulary.decode(prompt)
        self._prompt_start = text[:1000] if details.requests[0].plain else ""
        messages = details.requests[0].conversation.messages
        ids = [each for m in messages for each in (m.call_id, *(call.id for call in m.calls))]
        words = "\n".join([text, *filter(None, dict.fromkeys(ids))])
        return Inputs(self._conversation, body, prompt, outline, words, as_chat)

    def _as_chat(self, raw: bytes) -> KeptBody:
        """So that a bug report opens when the store has lost its earlier turns, or elsewhere."""
        details, room, cuts = self.details, self._records.max_bytes, list[str]()
        is_read = details.requests and self._head["dialect"] == "responses"
        if not (is_read and needs_the_store(json.loads(raw))):
            return NO_BODY
        whole = to_json({"model": details.model} | chat_body(details.requests[0]))
        kept = keep_body(whole, room // _BODY_SHARE, room // _IMAGE_SHARE, cuts)
        if cuts:
            self._cuts.append("The stored turns before this one were too large to keep.")
        return NO_BODY if cuts else kept

    def _compare(
        self, owner: str, outline: Outline, prompt: Ids, model: Model
    ) -> Comparison | None:
        related = self._records.with_marks(owner, outline.marks)
        if related and (outline.has_history or related.outline.marks == outline.marks):
            return with_related(related, outline, prompt, model)
        return with_others(self._records.similar(owner, prompt), outline, prompt, model)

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
            added = (change.tool for change in carried(conversation.messages) if change.tool)
            known = [*conversation.tools, *added]
            may_call = known and details.requests[0].tool_choice.mode != "none"
            format = model.format if may_call else None
            describing = Choices(model.vocabulary, format, known, limit, most_tokens, cuts)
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
            "hold": parts.hold_of(trace),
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
        words = [exchange.id, self._name, document["client"], *document["changes"]]
        words += [*map(bytes.decode, self._call_ids[:]), *(choice["text"] for choice in choices)]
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
        return Message("assistant", reply.content or "", calls=calls).mark
