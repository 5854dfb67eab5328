"""Two prompts side by side, around the place where they part."""

import itertools
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

import numpy

from toolwire.models.ids import Ids
from toolwire.models.request.conversation import Json
from toolwire.models.vocabulary import Vocabulary
from toolwire.server.console.explaining.pieces import pieces_of

_TOKENS_BEFORE, _TOKENS_AFTER = 32, 160
_ENOUGH_ALIKE, _DETAIL_TOKENS = 24, 64
_WORDS = re.compile(r"\w+|.", re.DOTALL)
_Word = tuple[str, bool, int]
"""Its text, whether it is a control token, and how often it stands there."""


def shared_length(one: Ids, other: Ids) -> int:
    length = min(len(one), len(other))
    unlike = numpy.asarray(one)[:length] != numpy.asarray(other)[:length]
    return int(unlike.argmax()) if unlike.any() else length


def shared_but_for_a_detail(one: Ids, other: Ids, shared: int) -> int:
    """How far into `other` the two would agree without a few tokens that differ at `shared`."""
    window = slice(shared, shared + _DETAIL_TOKENS + _ENOUGH_ALIKE)
    old, new, size = SequenceMatcher(None, one[window], other[window], False).find_longest_match()
    if size < _ENOUGH_ALIKE:
        return shared
    return shared + new + shared_length(one[shared + old :], other[shared + new :])


def difference(before: Ids, now: Ids, shared: int, vocabulary: Vocabulary) -> Json:
    """Pieces of each, from the token `start` on. Those that the other lacks are `changed`."""
    window = slice(max(shared - _TOKENS_BEFORE, 0), shared + _TOKENS_AFTER)
    old, new = (list(_words(ids[window], vocabulary)) for ids in (before, now))
    lead = sum(1 for _ in itertools.takewhile(lambda p: p[0] == p[1], zip(old, new, strict=False)))
    was, is_now = ([(word, False) for word in old[:lead]] for _ in range(2))
    old, new = old[lead:], new[lead:]
    for kind, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "insert" and j == len(old) and len(was) > lead:
            break  # The conversation goes on, which is no change.
        # A lone space or quote that two texts have in common would only shred the picture.
        is_changed = kind != "equal" or (j - i < 2 and j < len(old))
        most = None if is_changed else _ENOUGH_ALIKE
        was += ((word, is_changed) for word in old[i:j][:most])
        is_now += ((word, is_changed) for word in new[k:m][:most])
        if most and j - i >= most:
            break
    return {"start": window.start, "before": list(_joined(was)), "now": list(_joined(is_now))}


def _words(ids: Ids, vocabulary: Vocabulary) -> Iterator[_Word]:
    for piece in pieces_of(ids, vocabulary):
        if piece.get("control"):
            yield piece["text"], True, piece.get("count", 1)
        else:  # The window may begin or end inside a character.
            yield from ((word, False, 1) for word in _WORDS.findall(piece["text"].strip("\ufffd")))


def _joined(words: Sequence[tuple[_Word, bool]]) -> Iterator[Json]:
    for (is_control, is_changed), run in itertools.groupby(words, lambda w: (w[0][1], w[1])):
        flags = {"changed": True} if is_changed else {}
        if is_control:
            for (text, _, count), _ in run:
                repeats = {"count": count} if count > 1 else {}
                yield {"text": text, "control": True, **repeats, **flags}
        else:
            yield {"text": "".join(word[0] for word, _ in run), **flags}
