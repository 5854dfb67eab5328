"""Turn a rendered prompt into ids, going on from what its conversation has left."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sized

from toolwire.models.encoding.index import Beginning, Prefix
from toolwire.models.encoding.pieces import Encoder, refuse_huge
from toolwire.models.encoding.turns import TurnMatcher, TurnStart, chain
from toolwire.models.ids import NO_IDS, Ids, joined
from toolwire.models.prompt.builder import PromptBuilder, Rendered
from toolwire.models.prompt.images.expansion import Expansion, Placed, Seen
from toolwire.models.prompt.images.placeholders import marked_places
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

    def bare(self, text: str) -> Ids:
        """For a piece of the template's own."""
        return joined(self._encoder.encode(self._split(text), {}, Scope(), Trace()))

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
        seen: Mapping[str, Seen] | None = None,
    ) -> tuple[Ids, Beginning, TurnStart | None, list[Placed]]:
        """`seen` has the prompt's images, by their digest."""
        known, parts = self._resume(rendered.text, prefix.earlier.beginning)
        trace.looked_up("prompt", bool(known.stop))
        hashes = chain(parts, known.hash)
        fixed = self._turns.recall(parts, hashes, prefix.turns, self.stop_ids, new_parser, trace)
        if known.stop:
            fixed[0] = prefix.earlier.ids[: known.length]
        seen = seen or {}
        marked = marked_places(parts) if seen else {}
        digests = [*(digest for digest, _ in known.images), *marked.values()]
        shown = [self._numbered(seen[digest], number) for number, digest in enumerate(digests)]
        new = zip(marked, shown[len(known.images) :], strict=True)
        texts = _expanded(parts, {at: one.expansion for at, one in new}, fixed)
        pieces = self._encoder.encode(texts, fixed, prefix.key[0], trace)
        offsets = [0, *itertools.accumulate(map(len, pieces))] if marked else []
        images = [*known.images, *((digest, offsets[at]) for at, digest in marked.items())]
        beginning, start, markers = Beginning(), None, range(len(parts) - 2, 0, -2)
        if stop := next((at for at in markers if self._control[parts[at]] in self.stop_ids), None):
            text = rendered.text[: -_length(parts[stop:])]
            length = _length(pieces[:stop])
            before = [image for image in images if image[1] < length]
            beginning = Beginning(text, parts[stop], length, hashes[stop], before)
        if (opening := rendered.opening) is not None:
            at = len(parts) - len(self._split(opening))
            header = "".join(parts[at:]).removesuffix(opening)
            # Without a control token near its end, a prompt shows no place where the turn starts.
            if len(header) < _LONGEST_HEADER:
                start = TurnStart(hashes[at], header, opening, joined(pieces[at:]))
        placed = [Placed(*one, at) for one, (_, at) in zip(shown, images, strict=True)]
        return joined(pieces), beginning, start, placed

    def _numbered(self, seen: Seen, number: int) -> Seen:
        """MiniCPM-V counts the images of a prompt."""
        if not number or (mark := self._control.get("<image_id>")) is None:
            return seen
        return seen._replace(expansion=seen.expansion.numbered(mark, self.bare(str(number))))

    def _resume(self, text: str, known: Beginning) -> tuple[Beginning, list[str]]:
        """The beginning that holds, and the parts, of which an empty first stands for that."""
        if known.stop and text.startswith(known.text):
            parts = self._split(text[len(known.text) :])
            if parts[:2] == ["", known.stop]:
                return known, parts
        return Beginning(), self._split(text)


def _expanded(
    parts: list[str], images: Mapping[int, Expansion], fixed: dict[int, Ids]
) -> list[str]:
    """Fix each image's ids in the place of its mark and the two control tokens around that."""
    texts = parts.copy()
    for at, expansion in images.items():
        fixed |= {at - 1: NO_IDS, at: expansion.ids, at + 1: NO_IDS}
        texts[at - 2] += expansion.before
        texts[at + 2] = expansion.after + texts[at + 2]
    return texts


def _length(items: Iterable[Sized]) -> int:
    return sum(map(len, items))
