"""Texts and pairs to the tokens that sentence-transformers would give the model.

This is done once for all engines, in the front end, so that all refuse and truncate alike.
"""

import copy
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from tokenizers import normalizers

from toolwire.models.checkpoint.auto_tokenizer import load_tokenizer
from toolwire.models.checkpoint.hub_files import hub_options, read_source_flags
from toolwire.models.checkpoint.recipe import Recipe
from toolwire.models.ids import Ids, packed
from toolwire.models.request.errors import LoadError, RequestError, first_line
from toolwire.models.request.pooling import Input, Wishes
from toolwire.models.request.trace import Trace

MOST_TOKENS = 1 << 22
"""In one request."""
SAMPLE = "Don't stop: 12345 naïve Cafés, 日本語.\n\n  call(x_y)", "What Follows It? "
"""Tokenizers that differ are likely to differ on these."""
_FIRST_LOOK, _LONGEST_TOKEN = 1 << 17, 16
_FOREIGN_IDS = (
    "cannot be told to be ids of this model's tokenizer, and those of another would give a wrong "
    "vector. Send text: LangChain's OpenAIEmbeddings sends tiktoken's ids unless it is given "
    "check_embedding_ctx_length=False. If they are this model's, set add_special_tokens to say "
    "whether its special tokens are still to be added"
)


class _Piece(NamedTuple):
    text: str
    ids: Ids
    offsets: Sequence[tuple[int, int]]
    lead: int = 0
    """How many of the tokens are the prompt's."""
    is_whole: bool = True

    def cut(self, count: int, side: str) -> "_Piece":
        text, ids, offsets, lead, _ = self
        if count >= len(ids):
            return self
        if side == "right" or count <= lead:
            return _Piece(
                text and text[: offsets[count - 1][1]], ids[:count], offsets[:count], lead
            )
        start = len(ids) - count + lead
        if text:
            gap = offsets[start][0] - offsets[lead][0]
            text = text[: offsets[lead][0]] + text[offsets[start][0] :]
            offsets = [*offsets[:lead], *((a - gap, b - gap) for a, b in offsets[start:])]
        return _Piece(text, ids[:lead] + ids[start:], offsets, lead)


class PooledEncoder:
    def __init__(self, recipe: Recipe, engine_flags: Sequence[str], template: str | None) -> None:
        self.tokenizer = tokenizer = _tokenizer(recipe, engine_flags)
        self._plain = plain = copy.deepcopy(tokenizer.backend_tokenizer)
        plain.no_truncation()
        plain.no_padding()
        if recipe.encoder.get("do_lower_case"):
            steps = [normalizers.Lowercase(), plain.normalizer]
            plain.normalizer = normalizers.Sequence([step for step in steps if step is not None])
        self.positions: int | None = recipe.config.get("max_position_embeddings")
        lengths = [n for n in (tokenizer.model_max_length, self.positions) if n and n > 0]
        self.max_length: int = recipe.encoder.get("max_seq_length") or min(lengths)
        self._size, self._default_prompt = len(tokenizer), recipe.default_prompt
        self._roles = ["query", "document"] if recipe.ability == "rerank" else ["user"]
        self._has_types = "token_type_ids" in tokenizer.model_input_names
        # The special tokens around and between the texts, for each of which its number stands.
        sample = plain.encode(*SAMPLE[: len(self._roles)])
        marked = zip(sample.sequence_ids, sample.ids, sample.type_ids, strict=True)
        runs = groupby(marked, lambda token: (token[0], token[2]))
        self._frame = [(text, kind, packed(t[1] for t in run)) for (text, kind), run in runs]
        message = recipe.encoder.get("modality_config", {}).get("message")
        is_judge = recipe.ability == "rerank" and recipe.is_causal and not recipe.modules
        self.has_template = bool(message or template or (is_judge and tokenizer.chat_template))
        self._takes_parts = bool(message) and message.get("format") == "structured"
        self._options = recipe.encoder.get("processing_kwargs", {}).get("chat_template", {})
        if template:
            from toolwire.models.checkpoint.renderers import given_template  # This takes a second.

            self._options = self._options | {"chat_template": given_template(template) or template}

    def inputs(
        self, given: Sequence[str], query: str | None, wishes: Wishes, field: str, trace: Trace
    ) -> list[Input]:
        """Of texts, or of documents that are each paired with `query`."""
        if wishes.add_special_tokens is self.has_template:
            trace.depart("ignored", "add_special_tokens", "the model's own way holds for text")
        prompt, first = "" if self.has_template else wishes.prompt, []
        prompt_length = self._prompt_length(prompt)
        if self.has_template:
            said = self._piece(wishes.prompt, "", "instruction", wishes, 0, trace)
            if len(said.ids) > self.max_length:
                raise RequestError("instruction is longer than the model's length", "instruction")
        if query is not None:
            first = [self._piece(query, prompt, "query", wishes, wishes.most_of_query, trace)]
            prompt = ""

        def each() -> Iterator[Input]:
            for at, text in enumerate(given):
                place = f"{field}[{at}]"
                last = self._piece(text, prompt, place, wishes, wishes.most_of_document, trace)
                made = self._fitted([*first, last], wishes, place, trace)
                yield made._replace(prompt_length=prompt_length)

        return _gathered(each(), field, trace)

    def inputs_of_ids(
        self, given: Sequence[Sequence[int]], wishes: Wishes, field: str, trace: Trace
    ) -> list[Input]:
        """Ids say nothing of their tokenizer. So they must look like ours, or be vouched for."""

        def each() -> Iterator[Input]:
            for at, ids in enumerate(given):
                place, is_vouched = f"{field}[{at}]", wishes.add_special_tokens is not None
                is_known = not ids or 0 <= min(ids) <= max(ids) < self._size
                if is_vouched and not is_known:
                    raise RequestError(f"{place} has an id outside 0 to {self._size - 1}", place)
                inner = ids if is_vouched else self._within_frame(list(ids)) if is_known else None
                if inner is None:
                    raise RequestError(f"{place} {_FOREIGN_IDS}", place, "foreign_token_ids")
                yield self._fitted([_Piece("", packed(inner), ())], wishes, place, trace, True)

        return _gathered(each(), field, trace)

    def sample(self) -> Input:
        query, text = SAMPLE if len(self._roles) == 2 else (None, SAMPLE[0])
        return self.inputs([text], query, Wishes(self._default_prompt, -1), "sample", Trace())[0]

    def splits_sample_into(self, ids: object) -> bool:
        return bool(ids == self.tokenizer.encode(SAMPLE[0], add_special_tokens=False))

    def _within_frame(self, ids: list[int]) -> list[int] | None:
        start = 0 if self._frame[0][0] == 0 else len(self._frame[0][2])
        inner = ids[start : len(ids) - (0 if self._frame[-1][0] == 0 else len(self._frame[-1][2]))]
        if len(inner) == len(ids):
            return None
        spelled = self._plain.decode(inner, skip_special_tokens=False)
        return inner if self._plain.encode_batch_fast([spelled])[0].ids == ids else None

    def _prompt_length(self, prompt: str) -> int:
        ids = self._plain.encode(prompt).ids if prompt else []
        return len(ids) - bool(ids and ids[-1] in self.tokenizer.all_special_ids)

    def _piece(
        self, text: str, prompt: str, place: str, wishes: Wishes, most: int, trace: Trace
    ) -> _Piece:
        """Of a huge text, only so much is read as shows that it is too long."""
        size, side = _FIRST_LOOK, wishes.side or self.tokenizer.truncation_side
        while True:
            part = prompt + (text[:size] if side == "right" else text[-size:])
            try:
                [encoded] = self._plain.encode_batch([part], add_special_tokens=False)
            except TypeError:
                raise RequestError(f"{place} holds half of a surrogate pair", place) from None
            if size >= len(text) or len(encoded) > 2 * self.max_length:
                break
            size *= 4
        offsets, end = encoded.offsets, len(prompt.rstrip())
        lead = sum(start < end for start, _ in offsets[:end])
        piece = _Piece(part, packed(encoded.ids), offsets, lead, size >= len(text))
        if not 0 < most < len(piece.ids) - lead:
            return piece
        _note_cut(place, trace)
        return piece.cut(most + lead, side)

    def _fitted(
        self, pieces: list[_Piece], wishes: Wishes, place: str, trace: Trace, are_ids: bool = False
    ) -> Input:
        def joined(pieces: list[_Piece]) -> Input:
            if are_ids and wishes.add_special_tokens is False:
                return Input(pieces[0].ids)
            is_rendered = self.has_template and not are_ids
            return self._rendered(pieces, wishes.prompt) if is_rendered else self._framed(pieces)

        limit, counts = self.max_length, [len(piece.ids) for piece in pieces]
        if wishes.truncate_to is None:
            if len((made := joined(pieces)).ids) > limit:
                raise _too_long(place, len(made.ids), limit, pieces)
        else:
            limit = limit if wishes.truncate_to < 0 else min(limit, wishes.truncate_to)
            room, side = min(sum(counts), limit), wishes.side or self.tokenizer.truncation_side
            while True:
                shares = _longest_first(counts, room)
                if any(count and share < 1 for count, share in zip(counts, shares, strict=True)):
                    room = -1
                if room < 0:
                    message = f"truncate_prompt_tokens: {limit} leaves no room for {place}"
                    raise RequestError(message, "truncate_prompt_tokens")
                made = joined([one.cut(n, side) for one, n in zip(pieces, shares, strict=True)])
                if len(made.ids) <= limit:
                    break
                room -= len(made.ids) - limit
            if room < sum(counts):
                _note_cut(place, trace)
        if not made.ids:
            raise RequestError(f"{place} is empty", place)
        return made

    def _framed(self, pieces: list[_Piece]) -> Input:
        ids, types = packed(()), bytearray()
        for text, kind, special in self._frame:
            ids += special if text is None else pieces[text].ids
            types += bytes([kind]) * (len(ids) - len(types))
        if not (self._has_types and any(types)):
            return Input(ids)
        return Input(ids, bytes(types), [piece.text for piece in pieces])

    def _rendered(self, pieces: list[_Piece], prompt: str) -> Input:
        said = [("system", prompt)] * bool(prompt)
        said += zip(self._roles, (piece.text for piece in pieces), strict=True)
        messages = [
            {"role": role, "content": [{"type": "text", "text": t}] if self._takes_parts else t}
            for role, t in said
        ]
        options = self._options | ({"instruction": prompt} if prompt else {}) | {"tokenize": False}
        text = self.tokenizer.apply_chat_template(messages, **options)
        return Input(packed(self._plain.encode_batch_fast([text], add_special_tokens=False)[0].ids))


def _tokenizer(recipe: Recipe, engine_flags: Sequence[str]) -> Any:
    flags, _ = read_source_flags(engine_flags)
    source = flags.tokenizer or recipe.name
    own = recipe.encoder.get("processor_kwargs") or recipe.encoder.get("tokenizer_args") or {}
    options = hub_options(flags) | {"revision": flags.tokenizer_revision or flags.revision}
    try:
        options = own | options | {"trust_remote_code": flags.trust_remote_code}
        tokenizer = load_tokenizer(source, **options)
    except Exception as error:
        raise LoadError(f"cannot load the tokenizer of {source}: {first_line(error)}") from error
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise LoadError(f"{source} has no tokenizer.json, nor a tokenizer that converts to one")
    return tokenizer


def _longest_first(counts: list[int], room: int) -> list[int]:
    """How many tokens each text keeps, by the rule of the tokenizers library."""
    if len(counts) == 1:
        return [room]
    shorter = min(*counts, room // 2)
    return [shorter, room - shorter] if counts[0] <= counts[1] else [room - shorter, shorter]


def _gathered(inputs: Iterator[Input], field: str, trace: Trace) -> list[Input]:
    gathered, tokens = [], 0
    for each in inputs:
        trace.check_wanted()
        gathered.append(each)
        # A query is repeated with each document, and its spaces make no tokens.
        tokens += max(len(each.ids), sum(map(len, each.texts)) // _LONGEST_TOKEN)
        if tokens > MOST_TOKENS:
            message = f"{field} has more than {MOST_TOKENS} tokens in all; send several requests"
            raise RequestError(message, field, "limit_exceeded")
    return gathered


def _note_cut(place: str, trace: Trace) -> None:
    field = place.partition("[")[0]
    if all(departure.subject != field for departure in trace.departures):
        trace.depart("changed", field, f"it was truncated as asked, first at {place}")


def _too_long(place: str, tokens: int, limit: int, pieces: list[_Piece]) -> RequestError:
    what = place if len(pieces) == 1 else f"{place} with the query"
    count = tokens if all(piece.is_whole for piece in pieces) else f"over {tokens}"
    message = (
        f"{what} is too long: {count} tokens > {limit} maximum. "
        "Split it, or set truncate_prompt_tokens to -1 to have it cut"
    )
    return RequestError(message, place, "context_length_exceeded")
