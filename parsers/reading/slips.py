"""Recognise a dialect's tags where a model has doubled, misplaced or garbled them."""

import functools
import re
from collections.abc import Collection
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from toolwire.parsers.formats.patterns import NAME, Markup, Pattern, opener, solid
from toolwire.parsers.formats.spec import SHORTEST_TAG, Dialect
from toolwire.parsers.source import SPACE, Reading, Source

Role = Literal["value", "call", "key", "head"]
"""It closes a value, closes a call or a run of them, stands around a key, or opens a call."""

MOST_IN_A_ROW = 6
_LONGEST = 120
_ALIKE = 0.75
_INSIDE, _ANGLES = re.compile(r"[^<>\n]*"), re.compile(r">*")
_LEAD = re.compile(r"(<[^<>]+>|[^<].*?)\w*<[^<]*")  # As in `<|close|>call<|sep|>`.
_KEY_IN_TAG = re.compile(r"""[=\s]["']?(?!name\s*=)([\w.-]+)["']?(=(?=.)|\s*>*$|\s[^>]*>$)""")


class Tag(NamedTuple):
    start: int
    text: str
    name: str
    closes: bool
    role: Role | None
    """That of the dialect's own tag which it is, or resembles most."""
    is_exact: bool


class OwnTags:
    def __init__(self, dialect: Dialect) -> None:
        self._form = form = dialect.parameters[0]
        is_tag = len(form.closer.written) >= SHORTEST_TAG and not form.repeats_key
        patterns: dict[Role, Pattern] = {
            "value": (form.closer,) * is_tag,
            "call": (*dialect.tail, *dialect.end),
            "key": form.head,
            "head": (*dialect.start, *dialect.head),
        }
        roles = {
            spelling: role
            for role, pattern in patterns.items()
            for part in pattern
            for spelling in (part.spellings if isinstance(part, Markup) else ())
            if role in ("value", "call") or "<" in spelling
            if role == "key" or not any(s.startswith(spelling) for s in opener(form.head))
        }
        self._closers = {
            tag: roles[tag]
            for tag in sorted(roles, key=len, reverse=True)
            if roles[tag] in ("value", "call") or "</" in tag
        }
        lead = _LEAD.fullmatch(form.closer.written)
        self._leads = (lead[1],) if lead else ()
        self._name = functools.partial(_name, "".join(self._leads))
        self._known = {
            closes: tuple(
                (self._name(t), roles[t]) for t in roles if closes == (t in self._closers)
            )
            for closes in (False, True)
        }
        self._closer_name = self._name(form.closer.written)
        self._closer_starts = ("</", *self._leads, *self._closers)
        self.around_value = [
            s for p in (*form.head, form.closer) if isinstance(p, Markup) for s in p.spellings
        ]
        self.closes_more = len(solid((*dialect.tail, *dialect.end))) > 1
        """Whether a call's closer is followed by another."""
        self.marks = (*self._closer_starts, f"<{self._closer_name[:3]}")
        """What a tag that stands for a closer may begin with."""

    def read(self, source: Source) -> Reading[Tag | None]:
        """Consume whatever has the shape of a tag."""
        start = source.tell()
        if (text := (yield from source.accept(*self._closers))) and not (
            yield from source.sees(">")
        ):
            return Tag(start, text, self._name(text), True, self._closers[text], True)
        source.undo(start)
        has_lead = self._leads and (yield from source.accept(*self._leads))
        has_word = has_lead and (yield from source.run(NAME))
        if (yield from source.accept("<")):
            yield from source.run(_INSIDE)
            yield from source.run(_ANGLES)
        text = source.since(start)
        if len(text) > _LONGEST or not (name := self._name(text)):
            source.undo(start)
            return None
        closes = bool(has_word) or "/" in text.partition("=")[0]
        if closes and not text.endswith(">") and " " in text.strip():  # Prose would be lost in it.
            source.undo(start)
            return None
        is_value_s = text.startswith(self._form.any_closer)
        role = "value" if is_value_s else _likeliest(name, self._known[closes])
        return Tag(start, text, name, closes, role, False)

    def closer(self, source: Source) -> Reading[Tag | None]:
        """Consume whitespace and any one of the dialect's closers, or nothing."""
        start = source.tell()
        yield from source.run(SPACE)
        tag = (
            (yield from self.read(source))
            if (yield from source.sees(*self._closer_starts))
            else None
        )
        if tag and tag.closes and tag.role:
            return tag
        source.undo(start)
        return None

    def closers(self, source: Source) -> Reading[list[Tag]]:
        found: list[Tag] = []
        while len(found) < MOST_IN_A_ROW and (tag := (yield from self.closer(source))):
            found.append(tag)
        return found

    def repeated_opener(self, source: Source) -> Reading[None]:
        """Consume a second copy of the tag that opens a value, if one stands here."""
        start = source.tell()
        tag = yield from self._spaced(source)
        if not (tag and tag.role == "key" and not tag.closes and tag.name == self._closer_name):
            source.undo(start)

    def ends_value(self, tag: Tag, key: str) -> bool:
        """Whether it may stand for the closer of this key's value, as `</key>` does."""
        if tag.closes:
            return tag.role in ("value", "key") or tag.name == self._name(key[:_LONGEST])
        return tag.name == self._closer_name and "=" not in tag.text

    def garbled_key(self, source: Source, keys: Collection[str]) -> Reading[str | None]:
        """Consume the head of an argument whose markup is damaged, if it has one of these keys."""
        start = source.tell()
        is_between_tags = opener(self._form.head)[0].endswith(">")
        key = yield from (self._key_between_tags if is_between_tags else self._key_in_tag)(source)
        if key in keys:
            return key
        source.undo(start)
        return None

    def _key_in_tag(self, source: Source) -> Reading[str | None]:
        tag = yield from self._spaced(source)
        if not (tag and tag.role == "key" and (found := _KEY_IN_TAG.search(tag.text))):
            return None
        source.undo(tag.start + found.end())
        return found[1]

    def _key_between_tags(self, source: Source) -> Reading[str | None]:
        key, last = "", self._form.head[-1]
        wanted = self._name(last.written) if isinstance(last, Markup) else ""
        for _ in range(MOST_IN_A_ROW):
            yield from source.run(SPACE)
            key = key or (yield from source.run(NAME))
            tag = yield from self._spaced(source)
            if not (tag and tag.role) or tag.role == "call":
                break
            if key and not tag.closes:
                return key if tag.text.endswith(">") and _likeness(tag.name, wanted) else None
        return None

    def _spaced(self, source: Source) -> Reading[Tag | None]:
        yield from source.run(SPACE)
        return (yield from self.read(source))


own_tags = functools.lru_cache(maxsize=256)(OwnTags)


@functools.lru_cache(maxsize=1024)
def _name(lead: str, tag: str) -> str:
    """A tag's telling word, without a namespace such as `｜DSML｜`."""
    rest = re.sub(r"^<.*[｜|:](?=\s*\w)", "", tag.removeprefix(lead).partition("=")[0])
    word = re.search(r"[\w-]+", rest)
    return re.sub("[_-]", "", word[0]).lower() if word else ""


@functools.lru_cache(maxsize=1024)
def _likeliest(name: str, known: tuple[tuple[str, Role], ...]) -> Role | None:
    scores = [(_likeness(name, own), role) for own, role in known]
    score, role = max(scores, key=lambda pair: pair[0], default=(0, None))
    return role if score else None


def _likeness(name: str, own: str) -> float:
    """Zero unless one name is the other, misspelt, cut short or run on."""
    ratio = SequenceMatcher(None, name, own).ratio()
    is_part = min(len(name), len(own)) >= 3 and (
        own.startswith(name) or own.endswith(name) or name.startswith(own)
    )
    return ratio if is_part or ratio >= _ALIKE else 0
