"""A Lark grammar as plain EBNF rules, read as xgrammar reads it. xgrammar itself needs torch."""

import json
import re

from toolwire.models.constraints.demands import NotPlainError
from toolwire.models.engines.remote.grammars.regexes import (
    PlainRules,
    class_item,
    regex_items,
    text_items,
)

_TOKEN = re.compile(
    r"""[ \t\r]+ | (?://|\#)[^\n]* | (?P<token>
        "(?:[^"\\\n]|\\.)*"i? | /(?:[^/\\]|\\.)+/[a-z]* | %?[A-Za-z_][\w-]*(?<!-) | \d+
        | \.\. | -> | [\s\S])""",
    re.VERBOSE | re.ASCII,
)
_NAME = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_FLAGS = {"i": re.IGNORECASE, "s": re.DOTALL, "u": 0}
_COUNTS = {"?": (0, 1), "*": (0, -1), "+": (1, -1)}
_DECIMAL = r"(\d+\.\d*|\.\d+)"
_FLOAT = rf"(\d+[eE][+-]?\d+|{_DECIMAL}([eE][+-]?\d+)?)"
_NUMBERS = {"INT": r"\d+", "FLOAT": _FLOAT, "NUMBER": rf"({_FLOAT}|\d+)"}
_COMMON = {
    **_NUMBERS,
    **{f"SIGNED_{name}": f"[+-]?{pattern}" for name, pattern in _NUMBERS.items()},
    "DIGIT": r"\d",
    "HEXDIGIT": r"[\da-fA-F]",
    "DECIMAL": _DECIMAL,
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[a-zA-Z]",
    "WORD": "[a-zA-Z]+",
    "CNAME": r"[a-zA-Z_]\w*",
    "ESCAPED_STRING": r'"([^"\\]|\\.)*"',
    "WS": r"[ \t\f\r\n]+",
    "WS_INLINE": r"[ \t]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "SQL_COMMENT": "--.*",
    "C_COMMENT": r"/\*([^*]|\*+[^*/])*\*+/",
}


def lark_as_ebnf(source: str) -> str:
    """Raises ValueError for a mistake, and NotPlainError for an extension such as `%json`."""
    return _LarkReader(source).ebnf()


def patterns_in(source: str) -> list[str]:
    tokens = filter(None, (found["token"] for found in _TOKEN.finditer(source)))
    return [token[1:].rpartition("/")[0] for token in tokens if token[0] == "/"]


class _LarkReader:
    def __init__(self, source: str) -> None:
        tokens: list[str] = []
        for token in (found["token"] for found in _TOKEN.finditer(source)):
            while token == "|" and tokens[-1:] == ["\n"]:  # A rule goes on over such lines.
                tokens.pop()
            tokens += [token] if token else []
        self._ignores = "%ignore" in tokens
        self._ahead, self._rules = ["\n", *reversed(tokens)], PlainRules()
        self._defined, self._used, self._ignored = set[str](), {"start"}, list[str]()

    def ebnf(self) -> str:
        while self._ahead:
            if self._take("%import"):
                self._import()
            elif self._take("%ignore"):
                self._ignored += self._branches(False)
            elif self._ahead[-1] != "\n":
                self._definition()
            self._expect("\n")
        if missing := self._used - self._defined:
            raise ValueError(f"the rule {min(missing)!r:.100} is not defined")
        if self._ignores:
            self._rules.define("ignored", [f"{self._rules.add(*self._ignored)}{{0, -1}}"])
        return self._rules.ebnf()

    def _definition(self) -> None:
        self._take("!")
        self._take("?")
        name = self._name()
        if self._take("."):  # A priority chooses among readings, and admits the same texts.
            self._take("-")
            self._count()
        self._expect(":")
        self._define(name, self._branches(not _is_terminal(name)))

    def _import(self) -> None:
        self._expect("common")
        if self._take("("):
            names = [self._name()]
            while self._take(","):
                names.append(self._name())
            self._expect(")")
        else:
            self._expect(".")
            names = [self._name()]
        for name in names:
            if name not in _COMMON:
                raise ValueError(f"there is no common.{name:.100} to import")
            own = self._name() if self._take("->") else name
            self._define(own, [regex_items(self._rules, _COMMON[name])])

    def _define(self, name: str, branches: list[str]) -> None:
        if name in self._defined:
            raise ValueError(f"the rule {name!r:.100} is defined twice")
        self._defined.add(name)
        self._rules.define(_rule(name), branches)

    def _branches(self, is_rule: bool) -> list[str]:
        branches: list[list[str]] = [[]]
        while self._ahead[-1] not in ("\n", ")", "]"):
            if self._take("|"):
                branches.append([])
            elif self._take("->"):
                self._name()
            else:
                branches[-1].append(self._repeated(self._atom(is_rule)))
        return [" ".join(filter(None, items)) for items in branches]

    def _repeated(self, items: str) -> str:
        if self._ahead[-1] in _COUNTS:
            least, most = _COUNTS[self._ahead.pop()]
        elif self._take("~"):
            least = self._count()
            most = self._count() if self._take("..") else least
        elif self._take("{"):
            least = most = 0 if self._ahead[-1] == "," else self._count()
            if self._take(","):
                most = -1 if self._ahead[-1] == "}" else self._count()
            self._expect("}")
        else:
            return items
        return self._rules.repeat(items, least, most)

    def _atom(self, is_rule: bool) -> str:
        for opener, closer, empty in ("(", ")", []), ("[", "]", [""]):
            if self._take(opener):
                group = self._rules.add(*self._branches(is_rule), *empty)
                self._expect(closer)
                return group
        token = self._ahead[-1]
        if token[0] == '"' and len(token) > 1:
            items = self._string()
        elif token[0] == "/" and len(token) > 1:
            pattern, _, flags = self._ahead.pop()[1:].rpartition("/")
            if set(flags) - _FLAGS.keys():
                raise ValueError(f"a pattern takes the flags i and s, not {flags!r:.100}")
            items = regex_items(self._rules, pattern, sum(map(_FLAGS.__getitem__, set(flags))))
        else:
            self._used.add(name := self._name())
            if not _is_terminal(name):
                if not is_rule:
                    raise ValueError(f"a terminal refers to the rule {name!r:.100}")
                return _rule(name)
            items = _rule(name)
        return f"{items} ignored" if is_rule and self._ignores else items

    def _string(self) -> str:
        token = self._ahead.pop()
        text = json.loads(token.removesuffix("i"), strict=False)
        if not self._take(".."):
            return text_items(text, re.IGNORECASE if token.endswith("i") else 0)
        last = json.loads(self._next(re.compile('".*"')), strict=False)
        if not (len(text) == len(last) == 1 and text <= last):
            raise ValueError(f"{text!r:.100}..{last!r:.100} is no range of characters")
        return class_item([(ord(text), ord(last))])

    def _name(self) -> str:
        return self._next(_NAME)

    def _count(self) -> int:
        return int(self._next(re.compile(r"[0-9]{1,10}")))

    def _expect(self, token: str) -> None:
        self._next(re.compile(re.escape(token)))

    def _next(self, wanted: re.Pattern[str]) -> str:
        if not wanted.fullmatch(token := self._ahead.pop()):
            if token[0] in "%<@&~[{:=":
                raise NotPlainError(f"{token!r:.100} is out of place in plain Lark")
            raise ValueError(f"{token!r:.100} is out of place")
        return token

    def _take(self, token: str) -> bool:
        return self._ahead[-1] == token and bool(self._ahead.pop())


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[:1].isupper()


def _rule(name: str) -> str:
    return "root" if name == "start" else "its_" + name.replace("_", "__").replace("-", "_d")
