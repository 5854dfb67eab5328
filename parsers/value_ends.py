"""Tell where a tagged value ends: only where another argument or the end of the call follows."""

from collections.abc import Callable, Iterable

from toolwire.parsers.patterns import NAME, Gap, Markup, Slot, opener, solid, try_pattern
from toolwire.parsers.source import SPACE, Reading, Source
from toolwire.parsers.spec import Dialect, Parameter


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


class ValueEnd:
    def __init__(
        self,
        source: Source,
        dialect: Dialect,
        form: Parameter,
        key: str,
        is_key: Callable[[str], bool],
        is_crlf: bool,
        any_key: bool,
    ) -> None:
        """`key` is this value's, as written. `is_key` says whether a text may be the next one.

        With `any_key`, a closer counts whichever key it repeats. No grammar can hold it to an
        undeclared one.
        """
        self._any_key = any_key
        self._source, self._dialect, self._form, self._is_key = source, dialect, form, is_key
        self._after = form.after.replace("\n", "\r\n") if is_crlf else form.after
        self._closers = self._framed(form.closers(key))
        self._call_ends = self._framed(dialect.call_ends)
        self.marks = (
            *self._closers,
            *self._call_ends,
            *self._framed((form.closer_start,) * any_key),
        )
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
        if (yield from self._closed() if self._closers else self._unclosed()):
            return True
        source.seek(start)
        if self._dialect.tail and (yield from source.sees(*self._call_ends)):
            yield from source.accept(self._after)
            if (yield from self._only_closers_remain()):
                return True
            source.seek(start)
        if self._any_key and (yield from self._closed_by_another_key()):
            return True
        source.seek(start)
        return False

    def _framed(self, markers: tuple[str, ...]) -> tuple[str, ...]:
        return (*(self._after + s for s in markers), *markers) if self._after else markers

    def _closed(self) -> Reading[bool]:
        return bool((yield from self._source.accept(*self._closers))) and (
            yield from self._follows()
        )

    def _closed_by_another_key(self) -> Reading[bool]:
        yield from self._source.accept(self._after)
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
        return (yield from sees_argument(source, dialect, self._is_key))

    def _unclosed(self) -> Reading[bool]:
        source, start = self._source, self._source.tell()
        for pad in self._pads:
            if (yield from source.accept(pad)) is not None:
                if (yield from at_call_end(source, self._dialect)):
                    return True
                source.seek(start)
        if (yield from source.accept(*self._between)) is not None:
            return (yield from sees_argument(source, self._dialect, self._is_key))
        return not self._dialect.tail and not (yield from source.peek()) and not source.cut

    def _only_closers_remain(self) -> Reading[bool]:
        """If the model stops after the call's closers, it only forgot that of the last value."""
        source, start = self._source, self._source.tell()
        for closer in solid((*self._dialect.tail, *self._dialect.end)):
            yield from try_pattern(source, (Gap(), closer))
        yield from source.run(SPACE)
        stopped = not (yield from source.peek()) and not source.cut
        source.seek(start)
        return stopped


def _with_crlf(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(s for text in texts for s in (text.replace("\n", "\r\n"), text)))


def _longest_first(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(texts, key=lambda text: (-len(text), text)))
