"""Write one request into the records: while it runs, and once more when it has ended."""

import json
import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace

from toolwire.models.chat import Model
from toolwire.models.ids import NO_IDS, Ids, packed
from toolwire.models.request.conversation import Json, Message, PastCall
from toolwire.models.request.trace import Details, Round, Trace, Written
from toolwire.parsers import fold
from toolwire.server.console.explaining import document as parts
from toolwire.server.console.explaining.as_chat import (
    as_shown,
    chat_body,
    lost_in_chat,
    needs_the_store,
)
from toolwire.server.console.explaining.comparison import Comparison, with_others, with_related
from toolwire.server.console.explaining.outline import Outline
from toolwire.server.console.explaining.replies import outputs_of
from toolwire.server.console.explaining.steps import Steps, rounds_of
from toolwire.server.console.kinds import POOLING
from toolwire.server.console.recording.bodies import NO_BODY, KeptBody, keep_body, words_in
from toolwire.server.console.recording.records import Inputs, Outputs, Records
from toolwire.server.exchange import Exchange
from toolwire.server.hosted.credentials import without_secrets
from toolwire.server.wire import to_json

_CALL_ID = re.compile(rb'"((?:call|toolu)_[0-9a-f]{24}\w{0,10})"')
# Each part of a record gets a share of all the memory, so that the largest record still fits.
_BODY_SHARE, _IMAGE_SHARE, _PROMPT_TOKEN_SHARE, _OUTPUT_TOKEN_SHARE = 16, 4, 128, 1024
_STEP_TOKEN_SHARE = 256
_FITTINGS = ("truncation", "clear_thinking", "clear_tool_uses")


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
        self._left_out: list[str] = []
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
        rounds = rounds_of(exchange.trace, self.details) if model else []
        is_pooling = self._head["dialect"] in POOLING and "read" in self.details.stages
        if not self._has_inputs and (rounds or is_pooling or state != "running"):
            inputs, self._has_inputs = self._inputs(exchange, owner, model, rounds), True
        records.put(self._number, inputs, self._outputs(exchange, model, rounds, state, seconds))

    def _inputs(
        self, exchange: Exchange, owner: str, model: Model | None, rounds: Sequence[Round]
    ) -> Inputs:
        details, room, cuts = self.details, self._records.max_bytes, self._cuts
        raw = details.decompressed or b"".join(self.chunks)
        details.decompressed, self.chunks = None, []
        body = keep_body(without_secrets(raw), room // _BODY_SHARE, room // _IMAGE_SHARE, cuts)
        if "receive" not in details.stages:
            cuts.append("The request ended before its body had been read.")
        if len(details.requests) > 1:
            cuts.append(f"Of {len(details.requests)} prompts, only the first was kept.")
        if self._head["dialect"] in POOLING and "read" in details.stages:
            self._prompt_start = _first_text(json.loads(raw))
        as_chat = self._as_chat(raw, exchange.trace, rounds)
        if not (model and rounds):
            outline = Outline.of(details.requests[0], "") if details.requests else None
            if outline and outline.has_history:
                earlier = self._records.with_marks(owner, outline.marks)
                self._conversation = earlier.conversation if earlier else self._name
            return Inputs(self._conversation, body, NO_IDS, None, words_in(body), as_chat)
        prompt, outline = self._kept(rounds[0].prompt), self._outline(exchange, rounds[0])
        self._comparison = comparison = self._compare(owner, outline, prompt, model)
        if comparison and comparison.is_turn:
            self._conversation = comparison.earlier.conversation
        text = model.vocabulary.decode(prompt)
        self._prompt_start = text[:1000] if details.requests[0].plain else ""
        messages = details.requests[0].conversation.messages
        ids = [each for m in messages for each in (m.call_id, *(call.id for call in m.calls))]
        words = "\n".join([text, *filter(None, dict.fromkeys(ids))])
        return Inputs(self._conversation, body, prompt, outline, words, as_chat)

    def _kept(self, prompt: Ids) -> Ids:
        kept = prompt[: self._records.max_bytes // _PROMPT_TOKEN_SHARE]
        if len(kept) < len(prompt):
            self._cuts.append(f"Only the first {len(kept):,} tokens of the prompt were kept.")
        return kept

    def _outline(self, exchange: Exchange, round: Round, is_compacted: bool = False) -> Outline:
        """With the tools that the model got, and the messages that the client will send again."""
        given = round.request if is_compacted else self.details.requests[0]
        conversation = replace(round.request.conversation, messages=given.conversation.messages)
        request = as_shown(replace(round.request, conversation=conversation))
        outline = Outline.of(request, self.details.model or "")
        return outline._replace(base=exchange.model, is_fitted=_is_fitted(exchange.trace, round))

    def _as_chat(self, raw: bytes | bytearray, trace: Trace, rounds: Sequence[Round]) -> KeptBody:
        """So that it opens without the store or its MCP servers, and as it was fitted."""
        details, room, cuts = self.details, self._records.max_bytes, list[str]()
        if not details.requests:
            return NO_BODY
        is_changed = rounds and (details.hosted or _is_fitted(trace, rounds[0]))
        is_stored = self._head["dialect"] == "responses" and needs_the_store(json.loads(raw))
        if not (is_changed or is_stored):
            return NO_BODY
        request = rounds[0].request if rounds else details.requests[0]
        whole = to_json({"model": details.model} | chat_body(request))
        kept = keep_body(whole, room // _BODY_SHARE, room // _IMAGE_SHARE, cuts)
        if cuts:
            self._cuts.append("The conversation that the model got was too large to keep.")
        self._left_out = lost_in_chat(request)
        return NO_BODY if cuts else kept

    def _compare(
        self, owner: str, outline: Outline, prompt: Ids, model: Model
    ) -> Comparison | None:
        related = self._records.with_marks(owner, outline.marks)
        is_same = related and related.outline.base == outline.base
        if related and (
            outline.has_history or (is_same and related.outline.marks == outline.marks)
        ):
            return with_related(related, outline, prompt, model)
        others = self._records.similar(owner, outline.base, prompt)
        return with_others(others, outline, prompt, model)

    def _outputs(
        self,
        exchange: Exchange,
        model: Model | None,
        rounds: Sequence[Round],
        state: str,
        seconds: float,
    ) -> Outputs:
        trace, details, is_running = exchange.trace, self.details, state == "running"
        messages = details.requests[0].conversation.messages if details.requests else []
        room, cuts = self._records.max_bytes, self._cuts.copy()
        outputs, tools, steps = list[list[Json]](), list[Json](), list[Json]()
        if model and rounds:
            outputs, tools = outputs_of(
                model, rounds, self._head["dialect"], is_running, room // _OUTPUT_TOKEN_SHARE, cuts
            )
        if model and trace.has_rounds:
            describing = Steps(model.vocabulary, room // _STEP_TOKEN_SHARE, cuts)
            steps = describing.described(details, rounds, [each for (each,) in outputs], seconds)
        first = parts.usage_of(trace, rounds[:1])
        document: Json = self._head | {
            "id": exchange.id,
            "conversation": self._conversation,
            "path": exchange.route,
            "model": details.model,
            "background": exchange.outlives_reply,
            "state": state,
            "status": exchange.status,
            "error": parts.error_of(exchange),
            "seconds": round(seconds, 5),
            "times": parts.times_of(trace, details, seconds),
            "hold": parts.hold_of(trace),
            "usage": parts.usage_of(trace, rounds),
            "prompt_usage": first if rounds else None,
            "cache": self._comparison
            and first
            and self._comparison.explained(first["cached_tokens"]),
            "drafts": parts.drafts_of(trace),
            "failovers": trace.failovers[:],
            "changes": list(parts.changes_of(trace.departures)),
            "sampling": parts.sampling_of(rounds[0]) if rounds else None,
            "grammar": any(each.has_grammar for each in rounds),
            "choices": outputs[-1] if outputs else [],
            "steps": steps,
            "ending": details.ending if state == "ok" else None,
            "called_tools": tools,
            "not_in_chat": self._left_out,
            "cut": list(dict.fromkeys(cuts)),
        }
        summary = parts.summary_of(document, messages, self._prompt_start)
        words = [exchange.id, self._name, document["client"], *document["changes"]]
        words += [details.model or "", *map(bytes.decode, self._call_ids[:])]
        words += (choice["text"] for choices in outputs for choice in choices)
        words += (step.get("result") or "" for step in steps)
        words.append(exchange.error.message if exchange.error else "")
        replies = [each for each in rounds if each.choices and not each.is_summary]
        written, last = replies[-1].choices[0] if replies else None, None
        if len(rounds) > 1 and replies and not is_running:
            is_compacted = "compacted" in summary["fitted"]
            last = (
                self._kept(replies[-1].prompt),
                self._outline(exchange, replies[-1], is_compacted),
            )
        return Outputs(
            is_running,
            parts.tags_of(summary),
            to_json(summary),
            to_json(document),
            packed(written.ids[: room // _OUTPUT_TOKEN_SHARE]) if written else NO_IDS,
            _mark_of(written) if written and messages and not is_running else None,
            "\n".join(words),
            last,
        )


def _mark_of(written: Written) -> int:
    """What the next turn will bring back."""
    reply = fold(written.events)
    calls = [PastCall.read(call.name, call.arguments) for call in reply.calls]
    return Message("assistant", reply.content or "", calls=calls).mark


def _is_fitted(trace: Trace, round: Round) -> bool:
    return round.is_summary or any(each.subject in _FITTINGS for each in trace.departures[:])


def _first_text(body: Json) -> str:
    """Of a request for embeddings or scores."""
    given = body.get("query", body.get("input"))
    first = given[0] if isinstance(given, list) and given else given
    return first[:1000] if isinstance(first, str) else to_json(given)[:200].decode(errors="ignore")
