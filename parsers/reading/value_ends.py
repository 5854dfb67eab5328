"""Tell where a tagged value ends: only where another argument or the end of the call follows."""

import functools
from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from toolwire.parsers.formats.patterns import NAME, Gap, Markup, Slot, opener, try_pattern
from toolwire.parsers.formats.spec import Dialect, Parameter
from toolwire.parsers.reading.slips import OwnTags
from toolwire.parsers.source import SPACE, TELLING_LENGTH, Reading, Source


def followers(dialect: Dialect) -> tuple[str, ...]:
    """The markers that may come after a value: the opener of another, or the call's end."""
    openers = (spelling for one in dialect.parameters for spelling in opener(one.head))
    return tuple(dict.fromkeys([*openers, *dialect.call_ends]))


def before_call_end(dialect: Dialect, form: Parameter) -> tuple[str, ...]:
    """The whitespace, longest first, between a value without a closer and the call's end."""
    edges = [dialect.tail] if dialect.tail else [dialect.separator, dialect.end]
    gaps = [edge[0].written for edge in edges if edge and isinstance(edge[0], Gap)]
    gaps += ["\n"] * (not dialect.tail)
    pads = {*(form.after + gap for gap in gaps), form.after, *gaps}
    on_lines = "\n" in dialect.between_values(form)
    pads |= {"\n"} if on_lines else set()
    # A closer such as END counts only at the start of a line.
    return _longest_first(_with_crlf(pad for pad in pads if pad or not on_lines))


def at_call_end(source: Source, dialect: Dialect) -> Reading[bool]:
    found = yield from source.sees(*dialect.call_ends)
    if not found:
        return not dialect.tail and not (yield from source.peek()) and not source.cut
    if not (dialect.has_bare_arguments and found[-1].isalnum()):
        return True
    start = source.tell()
    yield from source.take(len(found))
    goes_on = (yield from source.peek()).isalnum()  # As ENDPOINT does from END.
    source.undo(start)
    return not goes_on and not source.cut_here


def sees_argument(source: Source, dialect: Dialect, is_key: Callable[[str], bool]) -> Reading[bool]:
    """Whether an argument begins here. Where its markup is slight, the key has to show it."""
    start = source.tell()
    for form in dialect.parameters:
        if form.has_telling_opener:
            if (yield from source.sees(*opener(form.head))):
                return True
        elif (slots := (yield from try_pattern(source, form.unindented))) is not None:
            source.undo(start)
            if is_key(slots["key"]):
                return True
    return False


def is_word(key: str) -> bool:
    return bool(key and NAME.fullmatch(key))


class Arguments(Protocol):
    """What the end of a value has to know of the call that it stands in."""

    source: Source
    dialect: Dialect
    tags: OwnTags
    names: Collection[str] | None
    """Those of the declared tools."""
    due: set[str]
    """The required keys that have not come, and are not known to come later."""

    def is_key(self, written: str) -> bool: ...

    def next_key(self, garbled: bool = False) -> Reading[str | None]: ...


class ValueEnd:
    def __init__(
        self, call: Arguments, form: Parameter, key: str, is_crlf: bool, any_key: bool
    ) -> None:
        """`key` is this value's, as written.

        With `any_key`, a closer counts whichever key it repeats. No grammar can hold it to an
        undeclared one.
        """
        self._call, self._source, self._dialect = call, call.source, (dialect := call.dialect)
        self._form, self._key, self._any_key = form, key, any_key
        self._start = self.data_until = call.source.tell()
        """No tag before this place ends the value."""
        self.is_text = True
        """Any tag may be a part of it."""
        self.is_nested = self._holds_markup = False
        self._after = form.after.replace("\n", "\r\n") if is_crlf else form.after
        closers = form.closers(key)
        self._closers = _framed(self._after, closers)
        slips = (*call.tags.marks, *opener(form.head)) * dialect.may_lack_closer
        starts = (*dialect.call_ends, *slips, *(form.closer_start,) * any_key)
        self.marks = _marks(self._after, *[s[:TELLING_LENGTH] for s in closers], *starts)
        """What the end may begin with."""
        if not self._closers:
            self._between = _with_crlf([dialect.between_values(form)])
            self._pads = before_call_end(dialect, form)
            openers = opener(form.head) or ("",)
            self.marks += tuple(between + s for between in self._between for s in openers)
            self.marks += tuple(pad + end for pad in self._pads for end in dialect.call_ends)

    def __str__(self) -> str:
        closer = f"{self._closers[-1]!r} and " if self._closers else ""
        return f"{closer}the next argument or the end of the call"

    def accept(self) -> Reading[bool]:
        """If the value ends here, consume all that stands before what follows it."""
        source, start = self._source, self._source.tell()
        if start < self.data_until:
            return False
        if (yield from self._closed() if self._closers else self._unclosed()):
            return True
        source.seek(start)
        if self._dialect.tail and (yield from source.sees(*self.marks)):
            if (yield from self._slipped()):
                return True
            source.seek(start)
        if self._any_key and (yield from self._closed_by_another_key()):
            return True
        source.seek(start)
        return False

    def _closed(self) -> Reading[bool]:
        return bool((yield from self._source.accept(*self._closers))) and (
            yield from self._follows()
        )

    def _closed_by_another_key(self) -> Reading[bool]:
        yield from self._source.accept(self._after)
        if (yield from at_call_end(self._source, self._dialect)):
            return False
        before, _, after = self._form.closer.written.partition("{key}")
        closer = (Markup(before, (before,)), Slot("key"), Markup(after, (after,)))
        return bool((yield from try_pattern(self._source, closer))) and (yield from self._follows())

    def _follows(self) -> Reading[bool]:
        source, dialect = self._source, self._dialect
        yield from source.run(SPACE)
        if (yield from at_call_end(source, dialect)):
            return True
        if (mark := dialect.parameter_separator.strip()) and (yield from source.accept(mark)):
            yield from source.run(SPACE)
        if dialect.item_key and (yield from source.sees(self._form.closer_start)):
            return True
        return (yield from sees_argument(source, dialect, self._call.is_key))

    def _unclosed(self) -> Reading[bool]:
        source, start = self._source, self._source.tell()
        for pad in self._pads:
            if (yield from source.accept(pad)) is not None:
                if (yield from at_call_end(source, self._dialect)):
                    return True
                source.seek(start)
        if (yield from source.accept(*self._between)) is not None:
            return (yield from sees_argument(source, self._dialect, self._call.is_key))
        return not self._dialect.tail and not (yield from source.peek()) and not source.cut

    def _slipped(self) -> Reading[bool]:
        """The closer is garbled, missing or followed by stray tags, and one reading is left."""
        source, tags = self._source, self._call.tags
        yield from source.accept(self._after)
        end = source.tell()
        is_proper = bool((yield from source.accept(*self._closers)))
        if is_proper and (yield from source.sees(">")):
            is_proper = False
            source.seek(end)
        tag = None if is_proper or not self._closers else (yield from tags.read(source))
        garbled = (
            tag if tag and tags.ends_value(tag, self._key) and not self._holds_markup else None
        )
        if tag and tag.closes and not (garbled or tag.role):
            return False
        end = source.tell() if is_proper or garbled else end
        source.seek(end)
        is_sure = is_proper or bool(garbled or self._form.any_closer) or not self.is_text
        strays = yield from tags.closers(source)
        if self.is_text and any(one.is_exact and one.role == "value" for one in strays):
            return False
        if not is_sure and strays and not (strays[0].is_exact and strays[0].role == "call"):
            return False
        closers = [one for one in strays if one.role == "call"]
        is_closed = any(one.is_exact or is_proper for one in closers)
        if is_proper and not strays and self._lacks_only_outer_closer:
            yield from source.run(SPACE)
            if not (yield from source.peek()):
                return not source.cut
        if not (is_closed and (yield from self._ends_calls(is_sure))) and (
            closers or not (yield from self._another_argument(is_sure))
        ):
            return False
        source.seek(end)
        if garbled and self._is_opened(garbled.text):
            self._holds_markup = True
            return False
        return True

    @property
    def _lacks_only_outer_closer(self) -> bool:
        is_only = self._dialect.may_lack_closer and not self._call.tags.closes_more
        return is_only and not (self._call.due or self.is_nested)

    def _is_opened(self, closer: str) -> bool:
        """Whether the value is markup itself, and this is the end of one of its elements."""
        value = self._source.since(self._start).removesuffix(closer)
        opened = closer.replace("/", "", 1).rstrip(">")
        return "/" in closer and any(opened + after in value for after in "> ")

    def _ends_calls(self, is_sure: bool) -> Reading[bool]:
        """Whether the model stops here or, after a value that has surely ended, calls again."""
        source, dialect, names = self._source, self._dialect, self._call.names
        heads = (dialect.lead, dialect.head) if is_sure and dialect.may_lack_closer else ()
        while True:
            yield from source.run(SPACE)
            for head in heads:
                if slots := (yield from try_pattern(source, head, names or ())):
                    return names is None or slots["name"] in names
            if not (yield from source.accept(*source.trailers)):
                return not (yield from source.peek()) and not source.cut

    def _another_argument(self, is_sure: bool) -> Reading[bool]:
        """Text may hold an argument's head. It is none if the call is whole without it."""
        call = self._call
        if is_sure:
            yield from self._source.run(SPACE)
        if self.is_nested or not self._dialect.may_lack_closer:
            return False
        if self._form.any_closer:  # Its tags are too distinct to be text.
            return (yield from sees_argument(self._source, self._dialect, call.is_key))
        if key := (yield from call.next_key()):
            if is_sure or key not in call.due:
                return is_sure
        elif not (is_sure and (key := (yield from call.next_key(garbled=True)))):
            return False
        elif not self.is_text:
            return True
        if self._holds_markup or (yield from self._comes_later(key)):
            call.due.discard(key)
            self._holds_markup |= is_sure
            return False
        return True

    def _comes_later(self, key: str) -> Reading[bool]:
        """Whether the key follows a proper closer before the call ends. If it is cut, it might."""
        source, closers = self._source, self._form.closers(self._key)
        while True:
            yield from source.up_to(*closers)
            if not (yield from source.accept(*closers)):
                return source.cut
            yield from source.run(SPACE)
            if self._form.repeats_key or (yield from self._call.next_key()) == key:
                return True
            if (yield from at_call_end(source, self._dialect)):
                return False


def _framed(after: str, markers: tuple[str, ...]) -> tuple[str, ...]:
    return (*[after + s for s in markers], *markers) if after else markers


@functools.lru_cache(maxsize=256)
def _marks(after: str, *markers: str) -> tuple[str, ...]:
    """Without those that begin with another, which is found wherever they are."""
    markers = _framed(after, markers)
    return tuple(s for s in dict.fromkeys(markers) if not s[:-1].startswith(markers))


def _with_crlf(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(s for text in texts for s in (text.replace("\n", "\r\n"), text)))


def _longest_first(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(texts, key=lambda text: (-len(text), text)))
