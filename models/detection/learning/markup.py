"""Compare rendered texts without cutting through a marker, whether or not it is a token."""

import os
import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import pairwise

_SHAPES = (
    r"<<[^<>\n]{1,120}>>|<[^<>\n]{1,120}>",
    r"\{\{/?\w+\}\}|(?:\\\w+)?\{/?[a-z_]+\}",
    r"\[[/|\w][^\[\]\n{}(\"]{0,60}\]",
    r"[⟦⟪⟨«‹【〔〖「『〈《][^\n]{1,60}?[⟧⟫⟩»›】〕〗」』〉》]",
    r"(?P<sign>[@#$%§¤~^*!]+)/?\w+(?:(?P=sign)(?!\w))?",
)
_WORD = re.compile(r"\w+")
_BRACKETED = re.compile(r"([<\[⟦⟪⟨«【]+\|?)(/?)(.+)")


class Markers:
    """Knows a marker by its shape, or as one of the tokenizer's control tokens."""

    def __init__(self, tokens: Iterable[str]) -> None:
        literal = map(re.escape, sorted(tokens, key=len, reverse=True))
        self._finder = re.compile("|".join([*literal, *_SHAPES]))

    def all_in(self, text: str) -> list[str]:
        return [found[0] for found in self._finder.finditer(text)]

    def begins(self, text: str) -> bool:
        return bool(self._finder.match(text))

    def without(self, text: str) -> str:
        return self._finder.sub(" ", text)

    def joints(self, text: str) -> set[int]:
        """Where markup may be cut. A word that touches a marker belongs to it."""
        places = set(range(len(text) + 1))
        for word in _WORD.finditer(text):
            places.difference_update(range(word.start() + 1, word.end()))
        for found in self._finder.finditer(text):
            start, end = found.span()
            before, after = text[max(start - 1, 0) : start], text[end : end + 1]
            places.difference_update(range(start + 1 - before.isalnum(), end + after.isalnum()))
        return places

    def units(self, text: str) -> list[str]:
        """The markers of a text with the words that touch them, and what stands between."""
        joints, cuts = self.joints(text), {0, len(text)}
        for found in self._finder.finditer(text):
            cuts.add(max(at for at in joints if at <= found.start()))
            cuts.add(min(at for at in joints if at >= found.end()))
        pieces = (text[start:end].strip() for start, end in pairwise(sorted(cuts)))
        return [piece for piece in pieces if piece]

    def shared_start(self, one: str, other: str) -> str:
        longest = len(os.path.commonprefix([one, other]))  # noqa: RUF071
        if longest in (len(one), len(other)):
            return one[:longest]
        return one[: max(at for at in self.joints(one) & self.joints(other) if at <= longest)]

    def shared_end(self, one: str, other: str) -> str:
        longest = len(os.path.commonprefix([one[::-1], other[::-1]]))  # noqa: RUF071
        if longest not in (len(one), len(other)):
            mine, theirs = ({len(text) - at for at in self.joints(text)} for text in (one, other))
            longest = max(length for length in mine & theirs if length <= longest)
        return one[len(one) - longest :]

    def align(self, prompt: str, text: str) -> tuple[int, int]:
        """How far into each the two agree, apart from spacing and words only a prompt has."""
        if text.startswith(prompt):
            return len(prompt), len(prompt)
        here, there = self._agreement(prompt, text)
        following = self._finder.match(text[there:].lstrip())
        again = prompt.rfind(following[0], here) if following else -1
        if again > here and _WORD.search(self.without(prompt[here:again])):
            further = self.align(prompt[again:], text[there:])
            return again + further[0], there + further[1]
        return here, there

    def _agreement(self, one: str, other: str) -> tuple[int, int]:
        mine, theirs = self.joints(one), self.joints(other)
        solid = ([at for at, sign in enumerate(t, 1) if not sign.isspace()] for t in (one, other))
        agreed, end = (0, 0), len(one.rstrip())
        for here, there in zip(*solid, strict=False):
            if one[here - 1] != other[there - 1]:
                break
            if here == end or (here in mine and there in theirs):
                agreed = here, there
        return agreed


def is_telling(markup: str) -> bool:
    """Whether it is more than a bare word or bare punctuation, which prose has too."""
    has_punctuation = re.search(r"[^\w\s]", markup)
    return bool(has_punctuation) and any(map(str.isalpha, markup))


def are_alike(one: str, other: str) -> bool:
    """Whether two markers share most of their names, as an opener and its closer do."""
    mine, theirs = (" ".join(_WORD.findall(marker)) for marker in (one, other))
    return SequenceMatcher(None, mine, theirs).ratio() > 0.5


def mirrored(tag: str) -> str:
    """`</a>` for `<a>`, and the other way round. Nothing for a marker of another shape."""
    found = _BRACKETED.fullmatch(tag)
    return f"{found[1]}{'' if found[2] else '/'}{found[3]}" if found else ""
