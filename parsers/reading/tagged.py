"""Read arguments that stand as raw text between tags, or one to a line."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from json.encoder import encode_basestring

from toolwire.parsers.escapes import CDATA_CLOSE, CDATA_OPEN, read_entity
from toolwire.parsers.formats.patterns import Gap, Markup, opener, try_pattern
from toolwire.parsers.formats.spec import SHORTEST_TAG, Dialect, Parameter
from toolwire.parsers.reading.coercion import TaggedValue
from toolwire.parsers.reading.literals import MAX_DEPTH, Emit, JsonReader, PythonReader
from toolwire.parsers.reading.slips import own_tags
from toolwire.parsers.reading.value_ends import (
    ValueEnd,
    at_call_end,
    followers,
    is_word,
    sees_argument,
)
from toolwire.parsers.schema.walk import ANY, Place, Schema, Types, listed, named
from toolwire.parsers.source import SPACE, Mismatch, Reading, Source, marker_finder

_CONTAINERS = frozenset({"array", "object"})
_CLOSED_QUOTES = re.compile(r"""(?:[^"']++|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')*+""", re.S)
_CDATA = (Gap(), Markup(CDATA_OPEN, (CDATA_OPEN,)))


@dataclass(slots=True)
class _Head:
    form: Parameter
    slots: dict[str, str]


class TaggedReader:
    def __init__(
        self,
        source: Source,
        emit: Emit,
        dialect: Dialect,
        schema: Schema,
        names: Collection[str] | None,
    ) -> None:
        self.source, self.emit, self.dialect, self.schema = source, emit, dialect, schema
        self.tags, self.names = own_tags(dialect), names
        self.due = set(map(str, listed(schema, "required")))
        self._place = Place(schema, [schema])
        self._seen: set[str] = set()
        self._may_be_text = False  # Whether the value that is being read may be any string.

    def begins(self) -> Reading[bool]:
        """Whether an argument or the call's end stands here."""
        source, dialect = self.source, self.dialect
        if (yield from self._ends()) or (yield from sees_argument(source, dialect, self.is_key)):
            return True
        return dialect.may_lack_closer and bool((yield from self.next_key(garbled=True)))

    def arguments(self) -> Reading[None]:
        """Read up to the call's closer and emit all but the last brace."""
        self.emit("{")
        while not (yield from self._ends()):
            head = yield from self._head()
            key = self._key(head.slots["key"])
            self.emit(f"{', ' if self._seen else ''}{encode_basestring(key)}: ")
            self._seen.add(key)
            self.due.discard(key)
            place = self._place.member(key)
            yield from self._value(head, place, 2)

    def is_key(self, written: str) -> bool:
        """In a string, a line such as `Note: ...` is text unless the tool can take that key."""
        key = self._unescaped(written)
        return (
            self._is_awaited(key) if self._may_be_text else key in self._place.keys or is_word(key)
        )

    def next_key(self, garbled: bool = False) -> Reading[str | None]:
        """The key whose head stands here, if the call may still take it. Nothing is consumed."""
        source, start = self.source, self.source.tell()
        if garbled:
            key = yield from self.tags.garbled_key(source, self._place.keys - self._seen)
        else:
            head = yield from self._proper_head()
            key = self._key(head.slots["key"]) if head else None
        source.undo(start)
        return key if key and self._is_awaited(key) else None

    def _is_awaited(self, key: str) -> bool:
        place = self._place
        return key not in self._seen and (key in place.keys or (place.is_open and is_word(key)))

    def _ends(self) -> Reading[bool]:
        """Pass over stray closers, and say whether the call ends here."""
        source, dialect, closes_more = self.source, self.dialect, self.tags.closes_more
        while dialect.may_lack_closer and (
            closes_more or not (yield from at_call_end(source, dialect))
        ):
            if not (tag := (yield from self.tags.closer(source))):
                break
            is_inner = closes_more and tag.text in dialect.call_ends
            if tag.role == "call" and not (
                is_inner and (yield from self.next_key()) in self._place.keys
            ):
                source.seek(tag.start)
                return True
            yield from source.run(SPACE)
        if dialect.may_lack_closer and self._seen and not (yield from source.peek()):
            return not source.cut
        return (yield from at_call_end(source, dialect))

    def _head(self) -> Reading[_Head]:
        source, dialect, usual = self.source, self.dialect, self.dialect.parameters[0]
        if head := (yield from self._proper_head()):
            return head
        may_slip = dialect.may_lack_closer and not source.cut_here
        if may_slip and (
            key := (yield from self.tags.garbled_key(source, self._place.keys - self._seen))
        ):
            return _Head(usual, {"key": key})
        has_opener = not opener(usual.head) or (yield from source.sees(*opener(usual.head)))
        raise Mismatch("a key and its value" if has_opener else followers(dialect))

    def _proper_head(self) -> Reading[_Head | None]:
        start = self.source.tell()
        for form in self.dialect.parameters:
            if (slots := (yield from try_pattern(self.source, (Gap(), *form.head)))) is not None:
                if not (yield from self._is_garbled(form, slots["key"])):
                    return _Head(form, slots)
                break
        self.source.undo(start)
        return None

    def _key(self, key: str) -> str:
        """Punctuation around a declared key is a slip, as in `<parameter="path">`."""
        key = self._unescaped(key)
        declared, bare = named(self.schema, "properties"), key.strip("\"' /")
        return bare if bare in declared and key not in declared else key

    def _unescaped(self, key: str) -> str:
        is_escaped = self.dialect.escaped_keys
        return key.replace("&quot;", '"').replace("&amp;", "&") if is_escaped else key

    def _is_garbled(self, form: Parameter, key: str) -> Reading[bool]:
        """A tag in a key, or where a form leaves out the value's opener, shows a broken call."""
        usual, tags = self.dialect.parameters[0], self.tags.around_value
        if any(tag[:-1] in key for tag in tags if len(tag) >= SHORTEST_TAG) or form.is_closer(key):
            return True
        if form.head == usual.head or form.head != usual.head[: len(form.head)]:
            return False
        start = self.source.tell()
        yield from self.source.run(SPACE)
        found = yield from self.source.sees(*tags, *opener(self.dialect.tail))
        tag = None if found else (yield from self.tags.read(self.source))
        self.source.seek(start)
        return bool(found or (tag and tag.role == "key"))

    def _value(self, head: _Head, place: Place, depth: int) -> Reading[None]:
        source, dialect, form, types = self.source, self.dialect, head.form, place.types or ANY
        before = yield from source.accept(form.before, form.before.replace("\n", "\r\n"))
        is_crlf = bool(before and before != form.before)
        key, is_scalar = head.slots["key"], not types & {"string", *_CONTAINERS}
        any_key = bool(form.any_closer) or (form.repeats_key and is_scalar)
        end, says_string = (
            ValueEnd(self, form, key, is_crlf, any_key),
            _says_string(head.slots, dialect),
        )
        end.is_text = "string" in types if says_string is None else says_string
        end.is_nested = depth > 2
        self._may_be_text = "string" in types and dialect.strings != "json"
        if not form.has_telling_opener and place.limits_text:
            self._may_be_text = False
        may_nest = dialect.item_key and types & _CONTAINERS
        if may_nest and (yield from self._elements(end, types, place, depth)):
            return
        if dialect.strings == "json" and (yield from self._literal(end, depth)):
            return
        value = TaggedValue(self.emit, types, says_string, dialect.python_values, depth)
        if dialect.may_lack_closer and not end.is_text:
            yield from self.tags.repeated_opener(source)
        is_escaped = dialect.strings in ("entities", "cdata")
        is_cdata = is_escaped and (yield from try_pattern(source, _CDATA)) is not None
        # Reading a value twice takes time, so between telling tags it waits for an open quote.
        may_wait = dialect.may_lack_closer and not is_cdata
        if not (end.is_text or (may_wait and (yield from self._closes_its_quotes(end)))):
            end.data_until = yield from self._container_end()
        if is_cdata:
            yield from self._cdata(end, value.add)
        else:
            yield from self._text(end, value.add, is_escaped)
        value.close()

    def _text(self, end: ValueEnd, add: Emit, has_entities: bool) -> Reading[None]:
        source, finder = self.source, marker_finder(*end.marks, *["&"] * has_entities)
        while True:
            if text := source.until(finder):
                add(text)
            if source.position == len(source.text) and (yield from source.more()):
                continue
            if (yield from end.accept()):
                return
            if not (yield from source.peek()):
                raise Mismatch(str(end))
            character = yield from source.take(1)
            add(
                (yield from read_entity(source)) if has_entities and character == "&" else character
            )

    def _closes_its_quotes(self, end: ValueEnd) -> Reading[bool]:
        """Whether the first thing that could end the value stands outside all quotes."""
        source, start = self.source, self.source.tell()
        text = yield from source.up_to(*end.marks)
        is_last = (yield from end.accept()) or not (yield from source.peek())
        source.seek(start)
        return is_last and bool(_CLOSED_QUOTES.fullmatch(text))

    def _container_end(self) -> Reading[int]:
        """Where the list or object that stands here ends. Any markup in its strings is data."""
        source = self.source
        start = end = source.tell()
        try:
            yield from source.run(SPACE)
            if (yield from source.sees("[", "{")):
                yield from PythonReader(source, lambda text: None).value()
                end = source.tell()
        except Mismatch:
            if source.cut_here:
                raise
        source.seek(start)
        return end

    def _cdata(self, end: ValueEnd, add: Emit) -> Reading[None]:
        source, finder = self.source, marker_finder(CDATA_CLOSE)
        while True:
            if text := source.until(finder):
                add(text)
            if not (yield from source.peek()):
                raise Mismatch(f"{CDATA_CLOSE!r}, {end}")
            if not (yield from source.accept(CDATA_CLOSE)):
                add((yield from source.take(1)))
            elif (yield from self._ends_after_space(end)):
                return
            elif not (yield from source.accept(CDATA_OPEN)):
                add(CDATA_CLOSE)

    def _ends_after_space(self, end: ValueEnd) -> Reading[bool]:
        """CDATA may stand on a line of its own."""
        if (yield from end.accept()):
            return True
        start = self.source.tell()
        if (yield from self.source.run(SPACE)) and (yield from end.accept()):
            return True
        self.source.seek(start)
        return False

    def _literal(self, end: ValueEnd, depth: int) -> Reading[bool]:
        """A quoted string, a list or an object, in which any marker is data."""
        python = self.dialect.python_values
        if not (yield from self.source.sees(*'"[{', *["'"] * python)):
            return False
        yield from (PythonReader if python else JsonReader)(self.source, self.emit).value(depth)
        yield from self._expect(end)
        return True

    def _elements(self, end: ValueEnd, types: Types, place: Place, depth: int) -> Reading[bool]:
        """A list or an object whose members are tagged in their turn."""
        source, start = self.source, self.source.tell()
        head = yield from self._element()
        if head is None:
            if "string" in types or not (yield from end.accept()):
                source.seek(start)
                return False
            self.emit("[]" if "array" in types else "{}")
            return True
        if depth > MAX_DEPTH:
            raise Mismatch(f"at most {MAX_DEPTH} levels of nesting")
        is_item = head.slots["key"] == self.dialect.item_key
        is_list = "array" in types and (is_item or "object" not in types)
        self.emit("[" if is_list else "{")
        count = 0
        while head:
            key = self._key(head.slots["key"])
            self.emit(", " * bool(count) + ("" if is_list else f"{encode_basestring(key)}: "))
            inner = place.item(count) if is_list else place.member(key)
            yield from self._value(head, inner, depth + 1)
            head, count = (yield from self._element()), count + 1
        yield from self._expect(end)
        self.emit("]" if is_list else "}")
        return True

    def _element(self) -> Reading[_Head | None]:
        """Consume the head of a nested element, if one stands here."""
        source, form, start = self.source, self.dialect.parameters[0], self.source.tell()
        slots = yield from try_pattern(source, (Gap(), *form.head))
        if slots and not form.is_closer(slots["key"]):
            return _Head(form, slots)
        source.undo(start)
        yield from source.run(SPACE)
        if not (yield from source.sees(form.closer_start)):
            source.undo(start)
        return None

    def _expect(self, end: ValueEnd) -> Reading[None]:
        """The end of a value that is complete, after any whitespace."""
        source, start = self.source, self.source.tell()
        while not (yield from end.accept()):
            if not (yield from source.accept(*" \t\r\n")):
                if source.cut:  # What is left may be the beginning of that end.
                    yield from source.more()
                raise Mismatch(str(end), source.tell() - start)


def _says_string(slots: Mapping[str, str], dialect: Dialect) -> bool | None:
    """Whether the tag calls its value a string, in the families whose tags state a type."""
    if "string" not in slots and "type" not in slots:
        return None
    return slots.get("string") == "true" or slots.get("type") in (
        "string",
        dialect.type_word("string"),
    )
