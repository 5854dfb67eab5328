"""Read arguments that stand as raw text between tags, and give each its type."""

import re
from collections.abc import Mapping
from json.encoder import encode_basestring

from toolwire.parsers.literals import WORDS, Emit, JsonReader, PythonReader, escape, read_whole
from toolwire.parsers.patterns import Gap, Markup, opener, try_pattern
from toolwire.parsers.schema import ANY, Schema, Types, argument_types
from toolwire.parsers.source import SPACE, Mismatch, Reading, Source, marker_finder
from toolwire.parsers.spec import Dialect, Parameter

STRING: Types = frozenset({"string"})
_NUMBER_SO_FAR = re.compile(r"[-0-9][-+.0-9eE]*")
_TYPE_BY_START = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean"}
_TELLING_LENGTH = 32
_SHORTEST_TAG = 5  # Shorter markup, such as `">`, is mere punctuation.


def followers(dialect: Dialect) -> tuple[str, ...]:
    """What may come after a value: the opener of another, or the closer of the call."""
    openers = (spelling for one in dialect.parameters for spelling in opener(one.head))
    return tuple(dict.fromkeys([*openers, *opener(dialect.tail)]))


class TaggedReader:
    def __init__(self, source: Source, emit: Emit, dialect: Dialect, schema: Schema) -> None:
        self.source, self.emit, self.dialect, self.schema = source, emit, dialect, schema

    def arguments(self) -> Reading[None]:
        """Read up to the call's closer and emit all but the last brace."""
        self.emit("{")
        separator = ""
        while not (yield from self.source.sees(*opener(self.dialect.tail))):
            parameter, slots = yield from self._head()
            key = self._key(slots["key"])
            self.emit(f"{separator}{encode_basestring(key)}: ")
            value = _Value(self.emit, self._types(key, slots), self.dialect.python_values)
            yield from self._value(parameter, value.add)
            value.close()
            separator = ", "

    def _head(self) -> Reading[tuple[Parameter, dict[str, str]]]:
        for parameter in self.dialect.parameters:
            slots = yield from try_pattern(self.source, (Gap(), *parameter.head))
            if slots is not None:
                if (yield from self._is_garbled(parameter, slots["key"])):
                    break
                return parameter, slots
        raise Mismatch

    def _key(self, key: str) -> str:
        """Quotes or spaces around a declared key are a slip, as in `<parameter="path">`."""
        if self.dialect.escaped_keys:
            key = key.replace("&quot;", '"').replace("&amp;", "&")
        declared, bare = self.schema.get("properties"), key.strip("\"' ")
        is_slip = isinstance(declared, Mapping) and bare in declared and key not in declared
        return bare if is_slip else key

    def _is_garbled(self, parameter: Parameter, key: str) -> Reading[bool]:
        """A tag in a key, or where a form leaves out the value's opener, shows a broken call."""
        usual = self.dialect.parameters[0]
        tags = [
            s for p in (*usual.head, usual.closer) if isinstance(p, Markup) for s in p.spellings
        ]
        if any(tag[:-1] in key for tag in tags if len(tag) >= _SHORTEST_TAG):
            return True
        if parameter.head == usual.head or parameter.head != usual.head[: len(parameter.head)]:
            return False
        start = self.source.tell()
        yield from self.source.run(SPACE)
        found = yield from self.source.sees(*tags, *opener(self.dialect.tail))
        self.source.seek(start)
        return bool(found)

    def _types(self, key: str, slots: Mapping[str, str]) -> Types:
        if slots.get("string") == "true" or slots.get("type") == "string":
            return STRING
        if "string" in slots or "type" in slots:
            return ANY
        return argument_types(self.schema, key)

    def _value(self, parameter: Parameter, add: Emit) -> Reading[None]:
        source, following = self.source, followers(self.dialect)
        bare, after = parameter.closer.spellings, parameter.after
        before = yield from source.accept(parameter.before, parameter.before.replace("\n", "\r\n"))
        if before and before != parameter.before:
            after = after.replace("\n", "\r\n")
        closers = tuple(dict.fromkeys([*(after + closer for closer in bare), *bare]))
        finder = marker_finder(*closers)
        while True:
            if text := source.until(finder):
                add(text)
            if source.position == len(source.text) and (yield from source.more()):
                continue
            start = source.tell()
            if (yield from source.accept(*closers)):
                yield from source.run(SPACE)
                if (yield from source.sees(*following)):
                    return
                source.seek(start)
            add((yield from source.take(1)))


class _Value:
    """Streams a value once it can only be a string, and otherwise types it at its end."""

    def __init__(self, emit: Emit, types: Types, python: bool) -> None:
        self.emit, self.types, self.python = emit, types, python
        self.held: list[str] | None = []
        self.beginning = ""
        if types == STRING:
            self._stream()

    def add(self, text: str) -> None:
        if self.held is None:
            self.emit(escape(text))
            return
        self.held.append(text)
        self.beginning = (self.beginning + text).lstrip()[:_TELLING_LENGTH]
        if self.beginning and not self._may_be_typed():
            self._stream()

    def close(self) -> None:
        if self.held is not None:
            text = "".join(self.held).strip()
            reader = PythonReader if self.python and text[:1] in "[{" else JsonReader
            typed = WORDS.get(text) or read_whole(text, reader, depth=2)
            if typed and self._allows(_type_of(typed)):
                self.emit(typed)
                return
            self._stream()
        self.emit('"')

    def _stream(self) -> None:
        self.emit(f'"{escape("".join(self.held or []))}')
        self.held = None

    def _allows(self, kind: str) -> bool:
        return self.types == ANY or (kind != "string" and kind in self.types)

    def _may_be_typed(self) -> bool:
        text = self.beginning
        if text[0] in '{["':
            return self._allows(_TYPE_BY_START[text[0]])
        if _NUMBER_SO_FAR.fullmatch(text.rstrip()):
            return self._allows("integer") or self._allows("number")
        return any(word.startswith(text.rstrip()) for word in WORDS)


def _type_of(json_text: str) -> str:
    if json_text[0] in _TYPE_BY_START:
        return _TYPE_BY_START[json_text[0]]
    if json_text == "null":
        return "null"
    whole = json_text.lstrip("-").isdigit() or float(json_text).is_integer()
    return "integer" if whole else "number"
