"""Turn a rendered prompt into ids, going on from what its conversation has left."""

from collections.abc import Callable, Collection, Iterable, Sized

from toolwire.models.ids import Ids, joined
from toolwire.models.prefixes.index import Beginning, Prefix
from toolwire.models.prefixes.turns import TurnMatcher, TurnStart, chain
from toolwire.models.prompt.builder import PromptBuilder, Rendered
from toolwire.models.prompt.encoder import Encoder, refuse_huge
from toolwire.models.request.request import Scope
from toolwire.models.request.trace import Trace
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import OutputParser

_LONGEST_HEADER = 200


class PromptEncoder:
    def __init__(self, vocabulary: Vocabulary, builder: PromptBuilder, cache_bytes: int) -> None:
        self._control, self._split = vocabulary.control, builder.escaper.split
        self._encoder = Encoder(vocabulary, cache_bytes)
        self._turns = TurnMatcher(vocabulary, builder.format)
        self.stop_ids: Collection[int] = ()

    def refuse_huge(self, text: str, scope: Scope, max_length: int, trace: Trace) -> None:
        def count(piece: str) -> int:
            trace.check_wanted()
            return _length(self._encoder.encode(self._split(piece), {}, scope, trace))

        refuse_huge(text, count, max_length)

    def encode(
        self,
        rendered: Rendered,
        prefix: Prefix,
        new_parser: Callable[[bool], OutputParser],
        trace: Trace,
    ) -> tuple[Ids, Beginning, TurnStart | None]:
        known, parts = self._resume(rendered.text, prefix.earlier.beginning)
        trace.looked_up("prompt", bool(known.stop))
        hashes = chain(parts, known.hash)
        fixed = self._turns.recall(parts, hashes, prefix.turns, self.stop_ids, new_parser, trace)
        if known.stop:
            fixed[0] = prefix.earlier.ids[: known.length]
        pieces = self._encoder.encode(parts, fixed, prefix.key[0], trace)
        beginning, start, markers = Beginning(), None, range(len(parts) - 2, 0, -2)
        if stop := next((at for at in markers if self._control[parts[at]] in self.stop_ids), None):
            text = rendered.text[: -_length(parts[stop:])]
            beginning = Beginning(text, parts[stop], _length(pieces[:stop]), hashes[stop])
        if (opening := rendered.opening) is not None:
            at = len(parts) - len(self._split(opening))
            header = "".join(parts[at:]).removesuffix(opening)
            # Without a control token near its end, a prompt shows no place where the turn starts.
            if len(header) < _LONGEST_HEADER:
                start = TurnStart(hashes[at], header, opening, joined(pieces[at:]))
        return joined(pieces), beginning, start

    def _resume(self, text: str, known: Beginning) -> tuple[Beginning, list[str]]:
        """The beginning that holds, and the parts, of which an empty first stands for that."""
        if known.stop and text.startswith(known.text):
            parts = self._split(text[len(known.text) :])
            if parts[:2] == ["", known.stop]:
                return known, parts
        return Beginning(), self._split(text)


def _length(items: Iterable[Sized]) -> int:
    return sum(map(len, items))
