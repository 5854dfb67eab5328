"""No schema, however large or malformed, stops a grammar from being made."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.grammar.kit import FORMATS, NOTATIONS, Grammar, arguments
from tests.parsers.grammar.schemas import INTEGER, STRING
from toolwire.parsers.grammar import Answer, Demands, structural_tag

SMALL = arguments(["n"], n=INTEGER)


def nested(depth, wrap, inner):
    for _ in range(depth):
        inner = wrap(inner)
    return inner


def reference(number):
    return {"$ref": f"#/$defs/d{number}"}


def chain(length, link):
    definitions = {f"d{n}": link(reference(n + 1)) for n in range(length)}
    return {**arguments(x=reference(0)), "$defs": {**definitions, f"d{length}": INTEGER}}


def each(count, schema):
    return arguments(**{f"k{n}": schema(n) for n in range(count)})


def only(schema):
    return arguments(x=schema)


LARGE = {  # A schema of about a megabyte, or one that explodes, and arguments that fit it.
    "deep-objects": lambda: (nested(100, only, INTEGER), nested(90, lambda v: {"x": v}, {})),
    "deep-arrays": lambda: (only(nested(100, lambda s: {"items": s}, INTEGER)), {"x": [[[]]]}),
    "deep-constant": lambda: (only({"const": (deep := nested(90, lambda v: [v], 1))}), {"x": deep}),
    "many-keys": lambda: (each(30_000, lambda n: INTEGER), {"k29999": 1}),
    "many-required": lambda: (
        {"required": (keys := [f"k{n:03}" for n in range(200)])},
        dict.fromkeys(keys, 1),
    ),
    "many-objects": lambda: (
        each(900, lambda n: each(40, lambda m: {"const": m})),
        {"k899": {"k2": 2}},
    ),
    "long-key": lambda: ({**arguments(**{"k" * 10**6: INTEGER}), "additionalProperties": True}, {}),
    "huge-enum": lambda: (only({"enum": [f"v{n}" for n in range(100_000)]}), {"x": "v99999"}),
    "large-enum": lambda: (only({"enum": [f"v{n}" for n in range(4000)]}), {"x": "v3999"}),
    "shared-enum": lambda: (
        {
            **each(900, lambda n: {**reference(0), "minLength": 1}),
            "$defs": {"d0": {"enum": [f"v{n}" for n in range(80_000)]}},
        },
        {"k1": "v1"},
    ),
    "reference-chain": lambda: (chain(20_000, lambda next: {"allOf": [next]}), {"x": 1}),
    "object-chain": lambda: (chain(10_000, only), {"x": {"x": {}}}),
    "doubling-unions": lambda: (
        chain(200, lambda next: {"anyOf": [next, {"allOf": [next]}]}),
        {"x": 1},
    ),
    "wide-all-of": lambda: (only({"allOf": [{"minimum": -n} for n in range(40_000)]}), {"x": 1}),
    "wide-any-of": lambda: (only({"anyOf": [{"const": n} for n in range(50_000)]}), {"x": 49_999}),
    "union-products": lambda: (
        each(900, lambda n: {"allOf": [{"anyOf": [only(INTEGER), only({})]} for _ in range(8)]}),
        {"k5": {"x": 1}},
    ),
    "references-into-a-list": lambda: (
        {
            **each(
                900, lambda n: {"anyOf": [{"$ref": f"#/$defs/d/anyOf/{n + m}"} for m in range(10)]}
            ),
            "$defs": {"d": {"anyOf": [INTEGER] * 30_000}},
        },
        {"k0": 1},
    ),
    "ranges": lambda: (
        each(900, lambda n: {**INTEGER, "minimum": -(7**21) - n, "maximum": 3**37 + n}),
        {"k899": 5},
    ),
    "lengths": lambda: (
        each(900, lambda n: {"minLength": n % 30, "maxLength": 30 + n // 30}),
        {"k0": "a"},
    ),
    "counts": lambda: (
        each(450, lambda n: {"type": "array", "items": {"const": n}, "maxItems": 64}),
        {"k7": [7]},
    ),
    "patterns": lambda: (
        each(900, lambda n: {"pattern": f"^[ab]*a[ab]{{{n % 99}}}(c{{9}}){{0,{n // 99}}}$"}),
        {"k0": "a"},
    ),
    "endless-recursion": lambda: (
        {"anyOf": [{"$ref": "#"}, arguments(x={"$ref": "#/anyOf/1/properties/x"})]},
        {},
    ),
}


@pytest.mark.parametrize(("name", "family"), [*zip(LARGE, itertools.cycle(NOTATIONS))])
def test_a_large_schema_admits_its_calls_and_spares_other_tools(family, name):
    schema, fitting = LARGE[name]()
    one = Grammar(family, {"large": schema, "small": SMALL})
    assert one.accepts_call("large", fitting)
    assert one.accepts_call("small", {"n": 1})
    assert not one.accepts_call("small", {"n": "x"})
    assert len(one.tag) < 3_000_000


@pytest.mark.parametrize("family", ["hermes", "glm"])
def test_the_last_of_500_tools_is_still_held_to_its_schema(family):
    def tool(number):
        properties = {f"argument_{number}_{n}": {**STRING, "minLength": 1} for n in range(8)}
        return arguments(["n"], n={**INTEGER, "minimum": 1}, more=arguments(**properties))

    one = Grammar(family, {f"t{n * 7919 % 10007}_some_tool": tool(n) for n in range(500)})
    last = [*one.demands.schemas][-1]
    assert one.accepts_call(last, {"n": 1, "more": {"argument_499_7": "a"}})
    assert not one.accepts_call(last, {"n": 0})
    assert not one.accepts_call(last, {"n": 1, "more": {"argument_499_7": 1}})


def test_references_are_followed_as_deep_as_a_call_can_nest():
    one = Grammar("hermes", {"f": chain(98, only)})
    assert one.accepts_call("f", nested(99, lambda value: {"x": value}, 1))
    assert not one.accepts_call("f", nested(99, lambda value: {"x": value}, "1"))
    endless = Demands({"f": chain(10_000, only)})
    assert len(structural_tag(one.format, endless)) < 50_000


@pytest.mark.parametrize("family", FORMATS)
def test_names_are_text(family):
    names = ["a", "a.b", "a-b", "ab", "1", "root", "r0", "n" * 256, "größe", "a/b"]
    one = Grammar(family, dict.fromkeys(names, SMALL))
    assert all(one.accepts_call(name, {"n": 1}) for name in names)
    assert not any(one.accepts_call(name, {}) for name in names)
    for must_call in False, True:
        strange = ["", '" | "', "\\", "\n", "\0", "```", "</think>", "\ud800"]
        one = Grammar(family, dict.fromkeys([*strange, "a"], SMALL), must_call=must_call)
        assert one.accepts_call("a", {"n": 1})


WORDS = """type enum const properties required additionalProperties unevaluatedProperties items
prefixItems minItems maxItems minLength maxLength pattern format minimum maximum exclusiveMinimum
exclusiveMaximum allOf anyOf oneOf $ref $defs nullable""".split()  # noqa: SIM905
TEXTS = ["object", "array", "string", "integer", "number", "#", "#/items", "#/allOf/0", "#/nowhere"]
TEXTS += ["", "date", "^a{9,1}$", "^(a$", "^()$", "^(|)*$", "^[z-a]$", "\0", "\ud800", "\n"]
LEAVES = st.none() | st.booleans() | st.integers() | st.integers(-1, 70) | st.floats()
JUNK = st.recursive(
    LEAVES | st.sampled_from(TEXTS),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(WORDS + TEXTS[-4:]), inner, max_size=5)
    ),
    max_leaves=12,
)


@given(st.sampled_from(NOTATIONS), st.dictionaries(st.sampled_from(WORDS), JUNK), JUNK)
def test_a_malformed_schema_still_gives_a_grammar(family, schema, junk):
    tools = {"f": schema, "g": arguments(x=schema, y=junk), "h": junk, "small": SMALL}
    for answer in None, Answer("json", schema):
        assert Grammar(family, tools, answer=answer).accepts_call("small", {"n": 1})
