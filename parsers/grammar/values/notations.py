"""How JSON, Python and Gemma spell strings, words and keys."""

import json
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any

from toolwire.parsers.grammar.rules import (
    EMPTY,
    WHITESPACE,
    Rules,
    any_literal,
    either,
    literal,
    none_of,
)
from toolwire.parsers.reading.literals import JSON_WORDS, WORDS, reads_bare
from toolwire.parsers.writing.writer import gemma_key, gemma_literal, python_key

_HEX = "[0-9a-fA-F]"
_JSON_ESCAPE = rf'"\\" (["\\/bfnrt] | "u" {_HEX} {_HEX} {_HEX} {_HEX})'
_PYTHON_ESCAPE = (
    rf'"\\" ([^xuUN] | ("x" | ("u" | "U00" ("0" {_HEX} | "10")) {_HEX} {_HEX}) {_HEX} {_HEX})'
)
_CONTROLS = "".join(map(chr, range(32)))
_NOT_BARE = "=:,(){}[]<'\"" + WHITESPACE


def _also_bare(written: str, key: str) -> str:
    """We quote a key with punctuation, but vendors' templates do not."""
    return any_literal([written, key] if reads_bare(key) else [written])


class Json:
    words = JSON_WORDS
    arrays: tuple[str, ...] = ("[]",)
    quotes: tuple[str, ...] = ('"',)
    escape = _JSON_ESCAPE
    after_string = r"[ \t\r\n]* [,:\]}]"
    """Said ahead, this spares xgrammar from trying each token that holds a quote, at every step."""

    def __init__(self, rules: Rules, raw_newlines: bool = True) -> None:
        """The parser repairs raw newlines in a call's strings. Nothing repairs an answer."""
        self.rules = rules
        self._string_ends: dict[str, str] = {}
        self._sized: dict[tuple[int, int | None], str] = {}
        self.forbidden = "\\" + "".join(c for c in _CONTROLS if not raw_newlines or c not in "\t\n")

    def string(self) -> str:
        return self.rules.add(either(*(f"{literal(q)} {self._string_end(q)}" for q in self.quotes)))

    def sized_string(self, least: int, most: int | None) -> str:
        def quoted(quote: str) -> str:
            rest = self._string_end(quote) if most is None else literal(quote)
            for count in reversed(range(least if most is None else most)):
                ends = [literal(quote)] * (count >= least)
                rest = self.rules.add(either(*ends, *self._characters_then(rest, quote)))
            return f"{literal(quote)} {rest}"

        if (least, most) not in self._sized:
            self._sized[least, most] = self.rules.add(either(*map(quoted, self.quotes)))
        return self._sized[least, most]

    def long_string(self, least: int, most: int | None) -> str:
        """Counted by a repeat, where `sized_string` would need too many rules."""

        def quoted(quote: str) -> str:
            one = self.rules.add(either(none_of(self.forbidden + quote), self.escape))
            return f"{literal(quote)} {one}{{{least},{most or ''}}} {literal(quote)}"

        return self.rules.add(either(*map(quoted, self.quotes)))

    def quoted(self, plain_text: str) -> str:
        """A string of characters that need no escapes."""
        return either(*(f"{literal(quote)} {plain_text} {literal(quote)}" for quote in self.quotes))

    def constant(self, value: Any) -> str:
        if isinstance(value, str):
            return any_literal(self._spellings(value))
        text = json.dumps(value, ensure_ascii=False)
        return any_literal([text, *(word for word, means in self.words.items() if means == text)])

    def key(self, key: str, is_argument: bool) -> str:
        return self.constant(key)

    def other_key(self, declared: list[str], is_argument: bool) -> str:
        def quoted(quote: str) -> str:
            rest, never = self._string_end(quote), self.forbidden + quote
            word = self.rules.other_word(declared, never, rest, literal(quote), self.escape)
            unusual = [] if "" in declared else [literal(quote)]
            if not any(key[0] in never for key in declared if key):
                unusual.append(f"{self.escape} {rest}")
            return f"{literal(quote)} {either(word, *unusual)}"

        return either(*map(quoted, self.quotes)) if declared else self.string()

    def _spellings(self, text: str) -> list[str]:
        return list(dict.fromkeys([encode_basestring(text), encode_basestring_ascii(text)]))

    def _characters_then(self, rest: str, quote: str) -> list[str]:
        return [f"{none_of(self.forbidden + quote)} {rest}", f"{self.escape} {rest}"]

    def _string_end(self, quote: str) -> str:
        """Right recursion, because xgrammar precomputes its masks. With `*`, each takes 60 ms."""
        if quote not in self._string_ends:
            name = self._string_ends[quote] = self.rules.reserve()
            branches = " | ".join([literal(quote), *self._characters_then(name, quote)])
            self.rules.define(name, f"{branches} (={self.after_string})")
        return self._string_ends[quote]

    def _bare_key(self, declared: list[str]) -> str:
        character = none_of(_NOT_BARE)
        further_word = self.rules.add(rf"[ \t\r]{{1,8}} {character}")
        rest = self.rules.add(f"{character}* ({further_word} {character}*)*")
        word = self.rules.other_word(declared, _NOT_BARE, rest, EMPTY, further_word)
        # With the space in the same rule, the mask for tokens such as " name" is precomputed.
        return self.rules.add(f'{word} | " " {word}')


class Python(Json):
    words = WORDS
    quotes = ("'", '"')
    escape = _PYTHON_ESCAPE
    after_string = r"[ \t\r\n]* [,:=)\]}]"

    def __init__(self, rules: Rules, tuples: bool) -> None:
        super().__init__(rules)
        self.arrays = ("[]", "()") if tuples else ("[]",)

    def key(self, key: str, is_argument: bool) -> str:
        return _also_bare(python_key(key), key) if is_argument else self.constant(key)

    def other_key(self, declared: list[str], is_argument: bool) -> str:
        quoted = super().other_key(declared, is_argument)
        return either(self._bare_key(declared), quoted) if is_argument else quoted

    def _spellings(self, text: str) -> list[str]:
        single = f"'{text}'" if text.isprintable() and not set(text) & set("'\\") else repr(text)
        return [repr(text), single, *super()._spellings(text)]


class Gemma(Json):
    words = WORDS

    def __init__(self, rules: Rules, mark: str) -> None:
        super().__init__(rules)
        self.mark = mark

    def string(self) -> str:
        raw = self.rules.text(without=[self.mark])
        marked = f"{literal(self.mark)} {raw} {literal(self.mark)}"
        return self.rules.add(either(marked, super().string()))

    def sized_string(self, least: int, most: int | None) -> str:
        return self.string()

    def quoted(self, plain_text: str) -> str:
        return f"{literal(self.mark)} {plain_text} {literal(self.mark)}"

    def key(self, key: str, is_argument: bool) -> str:
        """Quotes are steered away: three spellings of each key compile several times slower."""
        return _also_bare(gemma_key(key, self.mark), key)

    def other_key(self, declared: list[str], is_argument: bool) -> str:
        """Beside declared keys, only a key that needs marks gets them, so it is none of those."""
        mark, text = literal(self.mark), self.rules.text(without=[self.mark])
        needs_marks = rf"""{mark} {none_of(_NOT_BARE)}* [=:,(){{}}\[\]'"] {text} {mark}"""
        marked = self.rules.add(needs_marks) if declared else self.string()
        return either(self._bare_key(declared), marked)

    def _spellings(self, text: str) -> list[str]:
        return [gemma_literal(text, self.mark), json.dumps(text, ensure_ascii=False)]
