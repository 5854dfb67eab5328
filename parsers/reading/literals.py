"""Read JSON, Python and Gemma literals as they arrive, and pass them on as JSON.

Nothing is evaluated: an expression is not a value.
"""

import json
import re
import string
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable
from json.encoder import encode_basestring

from toolwire.parsers.source import SPACE, Mismatch, Reading, Source, finish, marker_finder

MAX_DEPTH = 100
"""How deep a call's arguments may nest."""

Emit = Callable[[str], object]

JSON_WORDS = {"true": "true", "false": "false", "null": "null"}
WORDS = JSON_WORDS | {"True": "true", "False": "false", "None": "null"}
NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")
BARE_KEY = re.compile(r"""[^=:,(){}\[\]<'"\n]*""")
_DECLARED_KEY = re.compile(r"""[^,{}()<'"\n][^,{}<\n]*""")
_PYTHON_NUMBER = re.compile(r"([-+]?)(0|[1-9][0-9]*)?(?:(\.)([0-9]*))?([eE][-+]?[0-9]+)?")
_FURTHER_KEY = re.compile(r",([^,:=]+)[:=]")
_OPENS_VALUE = re.compile(r",[^,:=]*[:=][\s\[]*\Z")
_SCALAR = re.compile(r"[\w.+-]*")
_UNESCAPED = {quote: re.compile(rf"[^{quote}\\]*") for quote in "\"'"}
_CHARACTER_NAME = re.compile(r"[\w -]*")
_JSON_ESCAPES = dict(zip('"\\/bfnrt', '"\\/\b\f\n\r\t', strict=True))
_PYTHON_ESCAPES = _JSON_ESCAPES | {"'": "'", "a": "\a", "v": "\v", "\n": "", "/": "\\/"}


def escape(text: str) -> str:
    """Text as it stands inside a JSON string."""
    return encode_basestring(text)[1:-1]


def reads_bare(declared_key: str) -> bool:
    """Whether a key that the schema declares can be read without quotes."""
    return bool(_DECLARED_KEY.fullmatch(declared_key)) and declared_key == declared_key.strip()


class JsonReader:
    """Strict JSON, except that strings may hold raw newlines, tabs and stray backslashes."""

    brackets = "{}"
    """Around a call's arguments."""
    words = JSON_WORDS
    other_assignments: tuple[str, ...] = ()

    def __init__(self, source: Source, emit: Emit) -> None:
        self.source, self.emit = source, emit

    def arguments(self) -> Reading[None]:
        """Read a call's arguments and emit all but the last brace."""
        yield from self.source.expect(self.brackets[0])
        self.emit("{")
        yield from self._items(self.brackets[1], self._argument)

    def value(self, depth: int = 1) -> Reading[None]:
        if depth > MAX_DEPTH:
            raise Mismatch(f"at most {MAX_DEPTH} levels of nesting")
        yield from self.source.run(SPACE)
        if (yield from self.string()):
            return
        if (yield from self.source.accept("{")):
            self.emit("{")
            yield from self._items("}", lambda: self._member(depth + 1))
            self.emit("}")
        elif not (yield from self._array(depth)):
            yield from self._scalar()

    def string(self) -> Reading[bool]:
        """Read a string, if one stands here."""
        if not (yield from self.source.accept('"')):
            return False
        yield from self._quoted('"')
        return True

    def _scalar(self) -> Reading[None]:
        word = yield from self.source.run(_SCALAR)
        if not (scalar := self.words.get(word) or self._number(word)):
            raise Mismatch("a value", len(word))
        self.emit(scalar)

    def _argument(self) -> Reading[None]:
        yield from self._member(2)

    def _member(self, depth: int, assignment: str = ":") -> Reading[None]:
        yield from self._key(assignment)
        yield from self.source.run(SPACE)
        yield from self.source.expect(assignment, *self.other_assignments)
        self.emit(": ")
        yield from self.value(depth)

    def _key(self, assignment: str) -> Reading[None]:
        if not (yield from self.string()):
            raise Mismatch("a key in double quotes")

    def _array(self, depth: int, brackets: str = "[]") -> Reading[bool]:
        if not (yield from self.source.accept(brackets[0])):
            return False
        self.emit("[")
        yield from self._items(brackets[1], lambda: self.value(depth + 1))
        self.emit("]")
        return True

    def _items(self, closer: str, item: Callable[[], Reading[None]]) -> Reading[None]:
        yield from self.source.run(SPACE)
        if (yield from self.source.accept(closer)):
            return
        while True:
            yield from item()
            yield from self.source.run(SPACE)
            if (yield from self.source.expect(",", closer)) == closer:
                return
            yield from self.source.run(SPACE)
            if (yield from self._ends_after_comma(closer)):
                return
            self.emit(", ")

    def _ends_after_comma(self, closer: str) -> Reading[bool]:
        yield from ()
        return False

    def _number(self, word: str) -> str | None:
        return word if NUMBER.fullmatch(word) else None

    def _quoted(self, quote: str) -> Reading[None]:
        source, emit, unescaped = self.source, self.emit, _UNESCAPED[quote]
        emit('"')
        while True:
            if text := source.span(unescaped):
                emit(escape(text))
            if source.position == len(source.text):
                if not (yield from source.more()):
                    raise Mismatch("the quote that closes a string")
            elif (yield from source.take(1)) != quote:
                emit((yield from self._escape((yield from source.take(1)))))
            elif (yield from self._closes()):
                emit('"')
                return

    def _closes(self) -> Reading[bool]:
        yield from ()
        return True

    def _escape(self, letter: str) -> Reading[str]:
        if letter in _JSON_ESCAPES:
            return escape(_JSON_ESCAPES[letter])
        if letter != "u" or (code := (yield from self._hex(4))) is None:
            return escape(f"\\{letter}")
        after_first = self.source.tell()
        if 0xD800 <= code < 0xDC00 and (yield from self.source.accept("\\u")):
            if (second := (yield from self._hex(4))) is not None:
                return _code_points([code, second])
            self.source.seek(after_first)
        return _code_points([code])

    def _hex(self, count: int) -> Reading[int | None]:
        """Consume this many hexadecimal digits, or nothing."""
        start, digits = self.source.tell(), ""
        while len(digits) < count:
            digits += yield from self.source.take(1)
            if digits[-1] not in string.hexdigits:
                self.source.seek(start)
                return None
        return int(digits, 16)


class PythonReader(JsonReader):
    """Keyword arguments that hold Python literals, or their JSON spellings."""

    brackets = "()"
    words = WORDS

    def __init__(self, source: Source, emit: Emit, declared: Iterable[str] = ()) -> None:
        """Templates write a `declared` key bare even if it holds punctuation, as in `xml:lang`."""
        super().__init__(source, emit)
        odd = (key for key in declared if reads_bare(key) and not BARE_KEY.fullmatch(key))
        self._odd_keys = sorted(odd, key=len, reverse=True)

    def string(self) -> Reading[bool]:
        self._is_raw = bool((yield from self.source.sees('r"', "r'", 'R"', "R'")))
        yield from self.source.take(self._is_raw)
        quote = yield from self.source.accept('"""', "'''", '"', "'")
        if quote:
            self._quote = quote
            yield from self._quoted(quote[0])
        return bool(quote)

    def _closes(self) -> Reading[bool]:
        if (yield from self.source.accept(self._quote[1:])) is not None:
            return True
        self.emit(escape(self._quote[0]))
        return False

    def _argument(self) -> Reading[None]:
        yield from self._member(2, "=")

    def _key(self, assignment: str) -> Reading[None]:
        if (yield from self.string()):
            return
        for key in self._odd_keys:
            endings = (assignment, *self.other_assignments)
            if self._may_be_bare(key, assignment) and (
                yield from self.source.sees(*(key + ending for ending in endings))
            ):
                self.emit(encode_basestring((yield from self.source.take(len(key)))))
                return
        key = (yield from self.source.run(BARE_KEY)).strip()
        if not key or not self._may_be_bare(key, assignment):
            raise Mismatch("a key")
        self.emit(encode_basestring(key))

    def _may_be_bare(self, key: str, assignment: str) -> bool:
        return assignment == "=" or bool(NUMBER.fullmatch(key))

    def _array(self, depth: int, brackets: str = "[]") -> Reading[bool]:
        is_tuple = (yield from self.source.peek()) == "("
        return (yield from super()._array(depth, "()" if is_tuple else "[]"))

    def _ends_after_comma(self, closer: str) -> Reading[bool]:
        return bool((yield from self.source.accept(closer)))

    def _number(self, word: str) -> str | None:
        found = _PYTHON_NUMBER.fullmatch(re.sub(r"(?<=[0-9])_(?=[0-9])", "", word))
        if not found or not (found[2] or found[4]):
            return None
        sign, whole, point, fraction, exponent = found.groups("")
        return f"{sign.strip('+')}{whole or 0}{point}{point and (fraction or 0)}{exponent}"

    def _escape(self, letter: str) -> Reading[str]:
        if self._is_raw:
            return escape(f"\\{letter}")
        if letter in _PYTHON_ESCAPES:
            return escape(_PYTHON_ESCAPES[letter])
        if letter == "u":
            return (yield from super()._escape(letter))
        if letter in "xU":
            code = yield from self._hex(2 if letter == "x" else 8)
            return escape(f"\\{letter}") if code is None else _code_points([code])
        if letter in "01234567":
            while len(letter) < 3 and (digit := (yield from self.source.accept(*"01234567"))):
                letter += digit
            return _code_points([int(letter, 8)])
        if letter == "N" and (yield from self.source.accept("{")):
            name = yield from self.source.run(_CHARACTER_NAME)
            yield from self.source.expect("}")
            try:
                return escape(unicodedata.lookup(name))
            except KeyError:
                raise Mismatch("the name of a character") from None
        return escape(f"\\{letter}")  # Python keeps what is no escape.


class GemmaReader(PythonReader):
    """Bare keys, and raw strings between two marks. The rest here are known slips."""

    brackets = "{}"
    other_assignments = ("=",)

    def __init__(
        self, source: Source, emit: Emit, mark: str, declared: Collection[str], ends: Iterable[str]
    ) -> None:
        """`ends` are the markers that no string without its opening mark runs past."""
        super().__init__(source, emit, declared)
        self._mark, self._declared, self._ends = mark, declared, (mark, *ends)

    def string(self) -> Reading[bool]:
        if not (yield from self.source.accept(self._mark)):
            return (yield from super().string())
        self.emit('"')
        yield from self._marked(lambda text: self.emit(escape(text)))
        self.emit('"')
        return True

    def _marked(self, add: Emit) -> Reading[None]:
        source, finder = self.source, marker_finder(self._mark)
        while True:
            if text := source.until(finder):
                add(text)
            if source.position == len(source.text) and (yield from source.more()):
                continue
            if (yield from source.accept(self._mark)):
                return
            if not (yield from source.peek()):
                raise Mismatch((self._mark,))
            add((yield from source.take(1)))

    def _scalar(self) -> Reading[None]:
        source, start = self.source, self.source.tell()
        word = yield from source.run(_SCALAR)
        is_scalar = (word in self.words or self._number(word)) and (yield from self._item_ends())
        source.undo(start)
        if is_scalar or not (yield from self._unopened_string()):
            source.undo(start)
            yield from super()._scalar()

    def _unopened_string(self) -> Reading[bool]:
        """Text up to a mark that can only close it, and with no further key inside."""
        source = self.source
        text = yield from source.up_to(*self._ends)
        keys = (key.strip() for key in _FURTHER_KEY.findall(text))
        if any(key in self._declared for key in keys) or _OPENS_VALUE.search(text[-80:]):
            return False
        if not ((yield from source.accept(self._mark)) and (yield from self._item_ends())):
            return False
        self.emit(encode_basestring(text))
        return True

    def _item_ends(self) -> Reading[bool]:
        yield from self.source.run(SPACE)
        return bool((yield from self.source.sees(*",}])")))

    def _argument(self) -> Reading[None]:
        yield from self._member(2)

    def _may_be_bare(self, key: str, assignment: str) -> bool:
        return True


def read_whole(text: str, reader: type[JsonReader] = JsonReader, depth: int = 1) -> str | None:
    """The text as JSON, if all of it is one literal."""
    source = Source()
    source.feed(text)
    source.ended = True
    pieces: list[str] = []
    try:
        finish(reader(source, pieces.append).value(depth))
    except Mismatch:
        return None
    return None if text[source.position :].strip() else "".join(pieces)


def _code_points(codes: list[int]) -> str:
    if max(codes) > sys.maxunicode:
        raise Mismatch("an escape that stands for a character")
    text = json.loads(json.dumps("".join(map(chr, codes))))  # Joins a surrogate pair.
    lone_surrogate = any(0xD800 <= ord(character) < 0xE000 for character in text)
    return json.dumps(text, ensure_ascii=lone_surrogate)[1:-1]
