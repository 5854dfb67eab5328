"""Grammars over a small vocabulary: every byte, the format's markers, and some longer runs.

They run on our own matcher, with xgrammar beside it as the reference.
"""

import copy
import functools
import itertools
import json
import random
import re

import jsonschema
import xgrammar

from tests.parsers import families
from toolwire.models.engines.grammars.matchers import Matchers
from toolwire.parsers import Call, parse, write_calls
from toolwire.parsers.formats.patterns import Markup, write_pattern
from toolwire.parsers.grammar import Demands, OwnTag, structural_tag

FORMATS = families.VARIED
NOTATIONS = ["hermes", "lfm2", "gemma", "qwen-xml", "seed-oss", "deepseek-dsml"]
"""One format for each way to write a value."""

# Tokens that cross from one rule into the next, where a precomputed mask can be wrong.
_CROSSING = ['{"', '":', '": "', '",', '", "', '"}', '"}}', '"]', "')", "',", "='", '")', "\n\n"]
_CROSSING += [" the", " a", "12", "```", "```json\n", "é", "🙂", '\\"', "\\n", ">\n", "</", "}\n"]


class Grammar:
    def __init__(self, format, schemas=None, **demands):
        self.format = families.FORMATS[format] if isinstance(format, str) else format
        self.demands = Demands(schemas or {}, **demands)
        self.tokens, compiler, self._matchers = _vocabulary(self.format)
        self.tag = structural_tag(self.format, self.demands)
        self.compiled = compiler.compile_structural_tag(self.tag)
        self._mask = xgrammar.allocate_token_bitmask(1, len(self.tokens) + 1)
        self._words = self._mask.numpy()[0]
        self._options = functools.cache(self._find_options)

    def under(self, tag):
        """The same vocabulary under another tag, which only xgrammar runs."""
        other = copy.copy(self)
        other.tag, other.compiled = tag, _vocabulary(self.format)[1].compile_structural_tag(tag)
        return other

    def accepts(self, text):
        """Whether a model may write this text, in its longest tokens, and then stop."""
        matchers = self._start()
        for token in itertools.chain(self.encode(text), [len(self.tokens)]):
            # Masks are slow, and walks check them too.
            verdicts = (
                {bool(self.allowed(matchers[0]) >> token & 1)} if families.THOROUGH else set()
            )
            verdicts |= {matcher.accept_token(token) for matcher in matchers}
            assert len(verdicts) == 1, text
            if False in verdicts:
                return False
        return True

    def accepts_call(self, name, arguments):
        return self.accepts(self.write((name, arguments)))

    def write(self, *calls):
        return write_calls(self.format, [Call(name, json.dumps(given)) for name, given in calls])

    def walk(self, seed, intended="", limit=1500):
        """What a model writes that follows its intention while it may, and then chooses at random.

        None if it has not stopped within the limit.
        """
        chance, matchers = random.Random(seed), self._start()
        wishes, written, end = self.encode(intended), [], len(self.tokens)
        # xgrammar's masks take most of the time. Its verdict on each token is always asked.
        compares = self.format.name in NOTATIONS and (families.THOROUGH or seed % 3 == 0)
        for _ in range(limit):
            allowed = self.allowed(matchers[0])
            if compares and written[-1:] != [b"\xed"]:  # xgrammar admits surrogates in UTF-8.
                assert self.allowed(matchers[-1]) == allowed, b"".join(written)
            assert allowed, f"no way on after {b''.join(written)}"
            if wishes and allowed >> wishes[0] & 1:
                token = wishes.pop(0)
            elif allowed >> end & 1:
                return b"".join(written).decode(errors="replace")
            else:
                wishes = []
                options, sums = self._options(allowed)
                token = chance.choices(options, cum_weights=sums)[0]
            assert all(matcher.accept_token(token) for matcher in matchers)
            written.append(self.tokens[token])
        return None

    def parse(self, text):
        schemas = self.demands.schemas
        tools = [{"name": name, "parameters": schema} for name, schema in schemas.items()]
        return parse(text, self.format, tools, self.demands.reasoning == "open")

    def calls(self, text):
        return [(call.name, json.loads(call.arguments)) for call in self.parse(text).calls]

    def valid_calls(self, text):
        """The calls in an output, each checked against its tool's schema."""
        calls = self.calls(text)
        for name, arguments in calls:
            assert name in self.demands.schemas, text
            assert fits(arguments, self.demands.schemas[name]), text
        return calls

    def _start(self):
        """The matcher that a server would use, and then the reference if that is another."""
        own = [self._matchers.matcher(self.tag, [])] if isinstance(self.tag, OwnTag) else []
        return [*own, xgrammar.GrammarMatcher(self.compiled)]

    def _find_options(self, allowed):
        options = [token for token in range(len(self.tokens)) if allowed >> token & 1]
        return options, [*itertools.accumulate(self._weights[option] for option in options)]

    @functools.cached_property
    def _weights(self):
        """Markers and closing characters are likely, so that a walk comes to an end."""

        def weight(number, token):
            if number >= 255 + len(_CROSSING):
                return 40
            if token in b"\"'}])":
                return 20
            return 0.01 if token >= b"\x80" and len(token) == 1 else 1

        return [weight(number, token) for number, token in enumerate(self.tokens)]

    def encode(self, text):
        finder, numbers = _encoder(self.format)
        return [*map(numbers.get, finder.findall(text.encode()))]

    def allowed(self, matcher):
        matcher.fill_next_token_bitmask(self._mask)
        return int.from_bytes(self._words.tobytes(), "little") % (2 << len(self.tokens))


def fits(value, schema):
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def markers(format):
    """All the markup of a format, as it is written."""
    patterns = [*format.ignore, *(p for b in format.reasoning for p in (b.open, b.close))]
    found = []
    for dialect in format.dialects:
        patterns += [dialect.start, dialect.head, dialect.tail, dialect.separator, dialect.end]
        patterns += [(*one.head, one.closer) for one in dialect.parameters]
        found += [dialect.quote] if dialect.values == "gemma" else []
    found += [part.written for pattern in patterns for part in pattern if isinstance(part, Markup)]
    return sorted({m for marker in found for m in marker.split("{key}") if len(m) > 2})


def thinking(format, text, opened=False):
    """A block of reasoning, and whatever the format puts between that and the answer."""
    block = format.reasoning[0]
    between = "<|start|>assistant" if format.name == "harmony" else "\n\n"
    start = "" if opened else write_pattern(block.open)
    return f"{start}{text}{write_pattern(block.close)}{between}"


def arguments(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


@functools.cache
def _encoder(format):
    """A pattern that takes the longest token, and each token's first number."""
    numbers = {token: n for n, token in reversed([*enumerate(_vocabulary(format)[0])])}
    longer = sorted((token for token in numbers if token[1:]), key=len, reverse=True)
    return re.compile(b"|".join([*map(re.escape, longer), b"."]), re.DOTALL), numbers


@functools.cache
def _vocabulary(format):
    tokens = [bytes([byte]) for byte in range(1, 256)]
    tokens += [text.encode() for text in (*_CROSSING, *markers(format))]
    info = xgrammar.TokenizerInfo([*tokens, b"<stop>"], stop_token_ids=[len(tokens)])
    options = {"max_threads": 1, "cache_enabled": False, "enable_dynamic_compilation": True}
    return tokens, xgrammar.GrammarCompiler(info, **options), Matchers(info)
