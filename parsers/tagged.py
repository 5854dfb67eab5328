"""Read arguments that stand as raw text between tags."""

from collections.abc import Mapping
from json.encoder import encode_basestring

from toolwire.parsers.coercion import TaggedValue
from toolwire.parsers.literals import Emit
from toolwire.parsers.patterns import Gap, Markup, opener, solid, try_pattern
from toolwire.parsers.schema import Schema, argument_types
from toolwire.parsers.source import SPACE, Mismatch, Reading, Source, marker_finder
from toolwire.parsers.spec import Dialect, Parameter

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
            types = argument_types(self.schema, key)
            value = TaggedValue(self.emit, types, _says_string(slots), self.dialect.python_values)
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
        raise Mismatch(followers(self.dialect))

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

    def _value(self, parameter: Parameter, add: Emit) -> Reading[None]:
        source, following = self.source, followers(self.dialect)
        bare, after = parameter.closer.spellings, parameter.after
        before = yield from source.accept(parameter.before, parameter.before.replace("\n", "\r\n"))
        if before and before != parameter.before:
            after = after.replace("\n", "\r\n")
        closers = tuple(dict.fromkeys([*(after + closer for closer in bare), *bare]))
        tails = opener(self.dialect.tail)
        call_closers = tuple(dict.fromkeys([*(after + tail for tail in tails), *tails]))
        finder = marker_finder(*closers, *call_closers)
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
            if (yield from source.sees(*call_closers)):
                yield from source.accept(after)
                if (yield from self._only_closers_remain()):
                    return
                source.seek(start)
            if not (yield from source.peek()):
                raise Mismatch(f"{bare[0]!r} and the end of the call")
            add((yield from source.take(1)))

    def _only_closers_remain(self) -> Reading[bool]:
        """If the model stops after the call's closers, it only forgot that of the last value."""
        source, start = self.source, self.source.tell()
        for closer in solid((*self.dialect.tail, *self.dialect.end)):
            yield from try_pattern(source, (Gap(), closer))
        yield from source.run(SPACE)
        stopped = not (yield from source.peek()) and not source.cut
        source.seek(start)
        return stopped


def _says_string(slots: Mapping[str, str]) -> bool | None:
    """Whether the tag calls its value a string, in the families whose tags state a type."""
    if "string" not in slots and "type" not in slots:
        return None
    return slots.get("string") == "true" or slots.get("type") == "string"
