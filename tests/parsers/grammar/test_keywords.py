"""What each keyword of a schema does to the grammar."""

import itertools
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.parsers.grammar.kit import NOTATIONS, Grammar, arguments, fits
from tests.parsers.grammar.schemas import INTEGER, STRING
from toolwire.parsers.grammar import Answer

AWKWARD = ['a"b', "it's", "\\", '" | [a-z]* "', "# r0", "x ::= y", "é🙂", "\t", "(=", "\x7f"]
PAIR = arguments(["a"], a=INTEGER, b=INTEGER)
KEYWORDS = {  # A schema, values that are admitted, and values that are not.
    "enum": (
        {"enum": ["a", 2, None, [1], {"k": True}]},
        ["a", 2, None, [1], {"k": True}],
        ["b", 3, [], {}],
    ),
    "enum-as-text": ({"enum": AWKWARD}, AWKWARD, ["a", "abc", ""]),
    "const": ({"const": 1.5}, [1.5], [1, 1.55]),
    "pattern": ({**STRING, "pattern": r"^(ab|c)\d{2,3}$"}, ["ab12", "c123"], ["ab1", "xab12"]),
    "unanchored-pattern": ({**STRING, "pattern": "b+"}, ["abc"], []),
    "half-anchored-pattern": ({**STRING, "pattern": "^a|b$"}, ["ax", "xb"], []),
    "look-around": ({**STRING, "pattern": r"^(?!a)\w+\b$"}, ["b"], []),
    "date": ({**STRING, "format": "date"}, ["2030-12-31", "tomorrow"], [[]]),
    "uuid": ({**STRING, "format": "uuid"}, ["5b1c0e7a94d2483f8a60c3e1f27d9b45"], [[]]),
    "nothing": ({"anyOf": [{"not": {}}, INTEGER]}, [1], ["a", None]),
    "required-as-a-flag": (
        {**arguments(a={**INTEGER, "required": False}), "required": True},
        [{}, {"a": 1}],
        [{"a": "x"}],
    ),
    "unknown-format": ({**STRING, "format": "colour"}, ["any"], [[]]),
    "items": (
        {"type": "array", "items": INTEGER, "minItems": 2, "maxItems": 3},
        [[1, 2], [1, 2, 3]],
        [[1], [1] * 4, [1, "2"]],
    ),
    "no-items": ({"type": "array", "maxItems": 0}, [[]], [[1]]),
    "many-items": ({"type": "array", "maxItems": 10**9}, [[0] * 100], [{}]),
    "tuple": (
        {"type": "array", "prefixItems": [INTEGER, STRING], "items": False},
        [[], [1, "a"]],
        [["a"], [1, "a", 2]],
    ),
    "closed": (PAIR, [{"b": 1, "a": 2}], [{"b": 1}, {"a": 1, "c": 1}]),
    "open": (
        {**PAIR, "additionalProperties": True},
        [{"c": [], "a": 1, "ab": "x", "x:y": 1}],
        [{"a": 1, "b": "x"}],
    ),
    "typed-others": (
        {**PAIR, "additionalProperties": STRING},
        [{"a": 1, "c": "x", "a'": "y"}],
        [{"a": 1, "c": 1}],
    ),
    "pattern-properties": (
        {**PAIR, "patternProperties": {"^x": STRING}},
        [{"a": 1, "x1": ""}],
        [{}],
    ),
    "unknown-reference": ({**PAIR, "$ref": "#elsewhere"}, [{"a": 1, "c": 1}], [{}]),
    "forbidden-key": (arguments(a=INTEGER, b=False), [{"a": 1}], [{"b": 1}]),
    "keys-as-text": (
        arguments(**dict.fromkeys(AWKWARD, INTEGER)),
        [dict.fromkeys(AWKWARD, 1)],
        [{"a": 1}],
    ),
    "all-of": ({"allOf": [PAIR, arguments(["c"], c=STRING)]}, [{"c": "", "a": 1}], [{"a": 1}]),
    "one-of-required": (
        {**arguments(a=INTEGER, b=INTEGER), "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"b": 1}],
        [{}],
    ),
    "keys-of-two-branches": (
        {"anyOf": [arguments(["a"], a=INTEGER), arguments(["b"], b=STRING)]},
        [{"a": 1, "b": ""}, {"b": ""}],
        [{}, {"a": 1, "c": 1}],
    ),
    "branches-told-apart": (
        {"anyOf": [arguments(["is"], **{"is": {"const": key}, key: INTEGER}) for key in "ab"]},
        [{"is": "a", "a": 1}],
        [{"is": "a", "b": 1}],
    ),
    "property-names": ({**PAIR, "propertyNames": {"maxLength": 1}}, [{"a": 1, "c": 1}], [{}]),
    "min-properties": ({**PAIR, "minProperties": 3}, [{"a": 1, "c": 1, "d": 1}], [{}]),
    "fractional-bounds": ({"type": "number", "maximum": 0.5}, [0.5, -1, 0.49], [0.9, 0.51, 1]),
    "not": ({**INTEGER, "not": {"const": 1}}, [2], [1.5]),
}


def value_grammar(family, schema):
    return Grammar(family, {"f": arguments(["x"], x=schema)}, must_call=True, reasoning="none")


def json_grammar(schema):
    return Grammar("hermes", answer=Answer("json", schema), reasoning="none")


@pytest.mark.parametrize("family", NOTATIONS)
@pytest.mark.parametrize("keyword", KEYWORDS)
def test_keyword(family, keyword):
    schema, admitted, refused = KEYWORDS[keyword]
    one = value_grammar(family, schema)
    for value in admitted:
        assert one.accepts_call("f", {"x": value}), value
    for value in refused:
        text = one.write(("f", {"x": value}))
        # Between tags, any text is a string, whatever the writer made it from.
        assert not one.accepts(text) or one.valid_calls(text) != [("f", {"x": value})], value


@pytest.mark.parametrize("family", ["hermes", "lfm2"])
def test_lengths_count_characters(family):
    one = value_grammar(family, {**STRING, "minLength": 2, "maxLength": 3})
    for text in "", "a", "é\n", "🙂\"'", "abcd":
        assert one.accepts_call("f", {"x": text}) == (2 <= len(text) <= 3), text


@pytest.mark.parametrize("family", NOTATIONS)
@pytest.mark.parametrize("required", [0, 2, 4])
def test_few_required_keys_come_in_any_order(family, required):
    keys = "abcde"
    one = Grammar(family, {"f": arguments(keys[:required], **dict.fromkeys(keys, INTEGER))})
    for order in [*itertools.permutations(keys, 2), *itertools.permutations(keys, 4)][::3]:
        complete = set(keys[:required]) <= set(order)
        assert one.accepts_call("f", dict.fromkeys(order, 1)) == complete, order


@pytest.mark.parametrize("family", NOTATIONS)
def test_optional_keys_stand_anywhere_among_many_required_ones(family):
    keys = list("fedcba")
    one = Grammar(family, {"f": arguments(keys, **dict.fromkeys([*keys, "c2"], INTEGER))})
    for at in range(len(keys) + 1):
        order = [*keys[:at], "c2", *keys[at:]]
        assert one.accepts_call("f", dict.fromkeys(order, 1))
        assert not one.accepts_call("f", dict.fromkeys([k for k in order if k != keys[at - 1]], 1))


def test_definitions_belong_to_their_tool():
    def tool(kind):
        return {**arguments(["x"], x={"$ref": "#/$defs/X"}), "$defs": {"X": {"type": kind}}}

    one = Grammar("hermes", {"f": tool("integer"), "g": tool("boolean")})
    assert one.accepts(one.write(("f", {"x": 1}), ("g", {"x": True})))
    assert not one.accepts_call("g", {"x": 1})


def test_whole_bounds_are_exact():
    satisfiable = []

    @given(
        st.sampled_from(["integer", "number"]),
        st.dictionaries(
            st.sampled_from(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]),
            st.integers(-3, 3) | st.integers(-1200, 1200) | st.integers(-(10**12), 10**12),
        ),
    )
    def check(kind, bounds):
        schema = {"type": kind, **bounds}
        steps = [-100, -10, -1, 0, 1, 10, 100] + [-0.5, -0.001, 0.0, 0.25] * (kind == "number")
        values = [bound + step for bound in [0, *bounds.values()] for step in steps]
        one = json_grammar(schema)
        if any(fits(value, schema) for value in values):
            satisfiable.append(schema)
            for value in values:
                assert one.accepts(repr(value)) == fits(value, schema), value

    check()
    assert len(satisfiable) >= settings().max_examples / 3


@pytest.mark.parametrize("family", ["qwen-xml", "glm", "minimax", "deepseek-dsml", "kimi-k3"])
@pytest.mark.parametrize("schema", [{**INTEGER, "maximum": 60}, {"enum": [60, "all"]}])
def test_an_integer_between_tags_may_end_in_a_zero_fraction(family, schema):
    one = value_grammar(family, schema)
    text = one.write(("f", {"x": 60.0}))
    assert one.accepts(text)
    assert one.parse(text).calls[0].arguments == '{"x": 60}'
    assert not any(one.accepts_call("f", {"x": wrong}) for wrong in (59.5, 61.0))


@example([1e16] * 3, True)
@example([-1.0, -5e-324, 0.0], False)
@given(st.lists(st.floats(-1e20, 1e20) | st.floats(-2, 2), min_size=3, max_size=3), st.booleans())
def test_any_number_within_its_bounds_is_admitted(three, bounded_above):
    low, value, high = sorted(three)
    schema = {"type": "number", "minimum": low} | ({"maximum": high} if bounded_above else {})
    assert json_grammar(schema).accepts(repr(value))


ATOMS = [
    "a",
    "-",
    " ",
    r"\d",
    r"\.",
    r"\-",
    "[a-c]",
    r"[\w.-]",
    r"[+\d]",
    r"[\-/]",
    "(a|)",
    "(?:b|1a)",
]
REPEATS = ["", "", "*", "+", "?", "{2}", "{0}", "{1,}", "{0,2}"]


@given(
    st.lists(st.tuples(st.sampled_from(ATOMS), st.sampled_from(REPEATS)), min_size=1, max_size=3)
)
def test_a_plain_pattern_means_what_it_means_to_python(parts):
    pattern = f"^{''.join(map(''.join, parts))}$"
    one = json_grammar({**STRING, "pattern": pattern})
    for length in range(3):
        for text in map("".join, itertools.product("ab1-. /", repeat=length)):
            assert one.accepts(f'"{text}"') == bool(re.search(pattern, text)), text
