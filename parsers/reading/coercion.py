"""Give the raw text of a tagged value the type that its tag or its schema asks for."""

import json
import re
from decimal import Decimal

from toolwire.parsers.reading.literals import (
    WORDS,
    Emit,
    JsonReader,
    PythonReader,
    escape,
    read_whole,
)
from toolwire.parsers.schema.walk import ANY, Types

_NUMBER_SO_FAR = re.compile(r"[-0-9][-+.0-9eE]*")
_WHOLE = re.compile(r"(-?[0-9]+)(?:\.0+)?")
_SCIENTIFIC = re.compile(r"[-.0-9]{1,40}[eE][-+]?[0-9]{1,3}")
_TYPE_BY_START = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean"}
_TELLING_LENGTH = 32


class TaggedValue:
    """Streams a value once it can only be a string, and otherwise types it at its end."""

    def __init__(
        self, emit: Emit, declared: Types, says_string: bool | None, python: bool, depth: int
    ) -> None:
        """What the tag says goes before the schema. With `python`, containers are in Python."""
        self._emit, self._python, self._depth = emit, python, depth
        self._types = declared if says_string is None else ANY
        self._may_be_text = says_string is None and "string" in declared
        self._wants_integer = "integer" in declared and "number" not in declared
        self._held: list[str] | None = []
        self._beginning = ""
        if says_string or self._types == {"string"}:
            self._stream()

    def add(self, text: str) -> None:
        if self._held is None:
            self._emit(escape(text))
            return
        self._held.append(text)
        self._beginning = (self._beginning + text).lstrip()[:_TELLING_LENGTH]
        if self._beginning and not self._may_be_typed():
            self._stream()

    def close(self) -> None:
        if self._held is not None:
            typed = self._as_json("".join(self._held).strip())
            if typed and self._allows(_type_of(typed)):
                self._emit((self._wants_integer and _as_integer(typed)) or typed)
                return
            self._stream()
        self._emit('"')

    def _as_json(self, text: str) -> str | None:
        if text in WORDS:
            return WORDS[text]
        if self._python and text[:1] in "[{":
            return read_whole(text, PythonReader, self._depth)
        typed = read_whole(text, JsonReader, self._depth)
        if self._may_be_text:
            return typed if typed and _is_strict_json(text) else None
        if typed or "string" in self._types:
            return typed
        return read_whole(text, PythonReader, self._depth)

    def _stream(self) -> None:
        self._emit(f'"{escape("".join(self._held or []))}')
        self._held = None

    def _allows(self, kind: str) -> bool:
        return self._types == ANY or (kind != "string" and kind in self._types)

    def _may_be_typed(self) -> bool:
        text = self._beginning
        if "string" not in self._types and text[0] in "(+-.0123456789":  # Python may spell it.
            return True
        if text[0] in '{["':
            return self._allows(_TYPE_BY_START[text[0]])
        if _NUMBER_SO_FAR.fullmatch(text.rstrip()):
            return self._allows("integer") or self._allows("number")
        return any(word.startswith(text.rstrip()) for word in WORDS)


def _is_strict_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)  # Python refuses to convert very long integers.
    except ValueError:
        return False
    return True


def _type_of(json_text: str) -> str:
    if json_text[0] in _TYPE_BY_START:
        return _TYPE_BY_START[json_text[0]]
    if json_text == "null":
        return "null"
    return "integer" if _as_integer(json_text) else "number"


def _as_integer(json_text: str) -> str | None:
    """A whole number without its fraction or exponent, which typed clients refuse."""
    if _SCIENTIFIC.fullmatch(json_text):
        json_text = format(Decimal(json_text), "f")
    found = _WHOLE.fullmatch(json_text)
    return found[1] if found else None
