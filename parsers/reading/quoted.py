"""Read Gemma's arguments where a template puts its marks around values of every type."""

import json
from collections.abc import Iterable

from toolwire.parsers.reading.coercion import TaggedValue
from toolwire.parsers.reading.literals import Emit, GemmaReader
from toolwire.parsers.schema.walk import Schema, argument_types, declared_keys
from toolwire.parsers.source import SPACE, Reading, Source


class QuotedReader(GemmaReader):
    """A marked argument takes its type from the schema, as one between tags does."""

    def __init__(
        self, source: Source, emit: Emit, mark: str, schema: Schema, ends: Iterable[str]
    ) -> None:
        super().__init__(source, emit, mark, declared_keys(schema), ends)
        self._schema = schema

    def _argument(self) -> Reading[None]:
        source, emit, key = self.source, self.emit, list[str]()
        self.emit = key.append
        yield from self._key(":")
        self.emit = emit
        yield from source.run(SPACE)
        yield from source.expect(":", *self.other_assignments)
        emit(f"{''.join(key)}: ")
        yield from source.run(SPACE)
        if not (yield from source.accept(self._mark)):
            return (yield from self.value(2))
        types = argument_types(self._schema, json.loads("".join(key)))
        value = TaggedValue(emit, types, None, True, 2)
        yield from self._marked(value.add)
        value.close()
