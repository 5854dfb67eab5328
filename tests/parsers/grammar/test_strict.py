"""What answers and strict calls are held to, beyond what a plain call is."""

import itertools
import json
import re
from decimal import Decimal

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.families import FORMATS
from tests.parsers.grammar.kit import NOTATIONS, Grammar, arguments, thinking
from tests.parsers.grammar.schemas import INTEGER, STRING
from toolwire.parsers.grammar import Answer

NUMBER = {"type": "number"}
FORMATTED = {  # Texts that have a format, and texts that lack it.
    "date": (["1988-03-04", "2024-02-29", "0800-12-31"], ["4 March 1988", "1988-04-31", "88-3-4"]),
    "time": (["09:30:00Z", "23:59:59.25+05:30"], ["9:30", "24:00:00Z", "09:30:00"]),
    "date-time": (["1988-03-04T09:30:00-08:00"], ["1988-03-04", "1988-03-04 09:30:00Z"]),
    "duration": (["P3Y6M4DT12H30M5S", "PT90M", "P2W"], ["P", "PT", "90 minutes", "P1H"]),
    "email": (["a.b+c@mail.example.org", "o'x@y.io"], ["a at b", "a..b@c.d", "@b.c"]),
    "hostname": (["a-1.example.org"], ["-a.org", "a b", "a..b"]),
    "ipv4": (["10.0.255.1"], ["10.0.256.1", "1.2.3", "01.2.3.4"]),
    "ipv6": (["::1", "::", "2001:db8::8a2e:370:7334", "::ffff:10.0.0.1"], ["10.0.0.1", "g::1"]),
    "uuid": (["5b1c0e7a-94d2-483f-8a60-c3e1f27d9b45"], ["5b1c0e7a94d2483f8a60c3e1f27d9b45"]),
}
KEYWORDS = {  # A schema, values that are admitted, and values that are not.
    "long": ({**STRING, "minLength": 70, "maxLength": 90}, ["é\n" * 45], ["a" * 69, "a" * 91]),
    "empty": ({**STRING, "maxLength": 0}, [""], ["a"]),
    "many": ({"type": "array", "items": INTEGER, "maxItems": 70}, [[0] * 70], [[0] * 71]),
    "steps": ({**INTEGER, "minimum": 0, "maximum": 100, "multipleOf": 5}, [0, 35, 100], [37, 105]),
    "halves": ({**NUMBER, "exclusiveMinimum": 0, "maximum": 5, "multipleOf": 0.5}, [3, 3.5], [0]),
    "cents": ({**NUMBER, "multipleOf": 0.01}, [12.07, -3, 0.5], [12.075]),
    "set": (
        {"type": "array", "items": {"enum": [*"abc"]}, "uniqueItems": True, "minItems": 1},
        [["c", "a", "b"], ["b"]],
        [[], ["a", "b", "a"]],
    ),
    "any-class": ({**STRING, "pattern": r"^[^@\s]+@.{2}$"}, ['é"@\\x'], ["a b@cd", "a@b"]),
    "escapes": ({**STRING, "pattern": r"\A\x41[\x61-\x63]{,2}?\Z"}, ["A", "Acb"], ["Ad", "Aaaa"]),
    "older-tuple": (
        {"type": "array", "items": [STRING], "additionalItems": INTEGER},
        [["a"], ["a", 1, 2]],
        [["a", "b"]],
    ),
    "open-end": ({**STRING, "pattern": "^https?://"}, ["http://\n"], ["ftp://x"]),
    "look-ahead": ({**STRING, "pattern": r"^(?=.*\d)\w{2}$"}, ["a1"], ["a"]),
    "back-reference": ({**STRING, "pattern": r"^(a|b)\1$"}, ["aa"], []),
    "letters": ({**STRING, "pattern": r"^[\p{L}]+$"}, ["é"], []),
}


def answer(schema):
    return Grammar("hermes", answer=Answer("json", schema), reasoning="none")


def strict_call(family, schema):
    return Grammar(
        family, {"f": arguments(["x"], x=schema), "g": arguments(x=schema)}, strict={"f"}
    )


def test_an_answers_keys_come_in_their_declared_order_and_once():
    one = answer(arguments("bd", **dict.fromkeys("abcde", INTEGER)))
    for order in itertools.chain(*(itertools.product("abcde", repeat=n) for n in range(5))):
        text = "{" + ", ".join(f'"{key}": 1' for key in order) + "}"
        fits = list(order) == sorted({*order, *"bd"})
        assert one.accepts(text) == fits, text


def test_undeclared_keys_stand_anywhere_in_an_answer_that_allows_them():
    one = answer({**arguments("a", a=INTEGER, b=INTEGER), "additionalProperties": STRING})
    assert one.accepts('{"x": "", "a": 1, "y": "", "b": 2, "z": ""}')
    assert not one.accepts('{"x": "", "b": 2, "a": 1}')
    assert not one.accepts('{"x": ""}')


@pytest.mark.parametrize("name", FORMATTED)
def test_formats_hold_in_answers_and_strict_calls(name):
    schema, (right, wrong) = {**STRING, "format": name}, FORMATTED[name]
    reference = jsonschema_rs.validator_for(schema, validate_formats=True)
    grammars, whole = [strict_call(family, schema) for family in NOTATIONS], answer(schema)
    for text in (*right, *wrong):
        assert whole.accepts(json.dumps(text)) == reference.is_valid(text) == (text in right), text
        for one in grammars:
            assert one.accepts_call("f", {"x": text}) == (text in right), (one.format.name, text)
            assert one.accepts_call("g", {"x": text})


@pytest.mark.parametrize("keyword", KEYWORDS)
def test_keyword(keyword):
    schema, right, wrong = KEYWORDS[keyword]
    whole, calls = answer(schema), [strict_call(family, schema) for family in ("hermes", "lfm2")]
    for value in (*right, *wrong):
        assert whole.accepts(json.dumps(value)) == (value in right), value
        assert [one.accepts_call("f", {"x": value}) for one in calls] == [value in right] * 2, value


@pytest.mark.parametrize("schema", [{}, NUMBER, {**NUMBER, "minimum": 0.25}, INTEGER])
def test_a_numbers_digits_are_bounded(schema):
    one = answer(schema)
    assert one.accepts(str(2**128))
    assert not one.accepts("1" + "0" * 60)
    assert not one.accepts("0." + "3" * 70)


HUNDREDTHS = st.integers(-300, 300).map(lambda n: Decimal(n) / 100)


@given(HUNDREDTHS, HUNDREDTHS, st.booleans(), st.booleans())
def test_fractional_bounds_are_exact(one_end, other_end, opens_low, opens_high):
    low, high = min(one_end, other_end), max(one_end, other_end) + Decimal("0.001")
    names = "exclusiveMinimum" if opens_low else "minimum"
    schema = {
        **NUMBER,
        names: float(low),
        "exclusiveMaximum" if opens_high else "maximum": float(high),
    }
    one = answer(schema)
    for end, step in itertools.product([low, high, 0], ["0", "0.0001", "0.01", "0.10", "1"]):
        for value in end + Decimal(step), end - Decimal(step):
            above = value > low if opens_low else value >= low
            below = value < high if opens_high else value <= high
            assert one.accepts(f"{value:f}") == (above and below), value


ATOMS = ["a", '"', ".", r"\S", r"\\", "[^a]", r"[\w-.]", "[é-ü]", r"\n", "(a|)", "(?:b|(1a)+)", "-"]
REPEATS = ["", "", "*", "+?", "?", "{2}", "{1,}", "{0,2}"]


@given(
    st.lists(st.tuples(st.sampled_from(ATOMS), st.sampled_from(REPEATS)), min_size=1, max_size=3),
    st.sampled_from(["$", "", "$|^b$"]),
)
def test_a_pattern_means_what_it_means_to_python(parts, end):
    pattern = f"^{''.join(map(''.join, parts))}{end}"
    one = answer({**STRING, "pattern": pattern})
    python = pattern.replace("$", r"\Z").replace(r"\w-", r"\w\-")
    for length in range(3):
        for text in map("".join, itertools.product('ab"é\n\\-', repeat=length)):
            fits = bool(re.search(python, text, re.ASCII))
            assert one.accepts(json.dumps(text, ensure_ascii=False)) == fits, text


@pytest.mark.parametrize("family", FORMATS)
def test_where_calls_are_forbidden_none_can_begin(family):
    one = Grammar(family, {"count": {"type": "object"}}, may_call=False)
    call, marker = one.write(("count", {"to": 3})), next(iter(one.format.call_openers), "")
    thought = thinking(one.format, "Hm.") if one.format.reasoning else ""
    for before in "", "\n", thought, "I will count.", "I will count.\n\n", "So: ":
        assert not (one.accepts(before + call) and one.calls(before + call)), before
    for prose in "", "One, two.", f"{thought}Three < four.", f"Like so:\n```\n{call}\n```\nSee?":
        assert one.accepts(prose), prose
    if marker.endswith(">"):
        assert one.accepts(f"The {marker} tag opens a call, as does `{marker}`.")


def test_where_calls_are_forbidden_so_is_their_marker():
    one = Grammar("hermes", {"count": {"type": "object"}}, may_call=False)
    for text in "<tool_call>", "Yes.\n<tool_call>\ncount", "Yes. <tool_call>\ncount":
        assert not one.accepts(text)
