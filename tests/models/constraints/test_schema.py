import asyncio
import json
import math

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from toolwire.models.constraints.schema import Schema
from toolwire.models.keyed_threads import current_key
from toolwire.models.request.errors import RequestError
from toolwire.parsers.schema.checker import Checker, Verdict
from toolwire.parsers.schema.validators import Run, bounded, errors

DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))
VALID = Verdict("valid")
ENDLESS = r"^(a|a?)+\1$"


def verdict(schema, text, strict=False):
    if isinstance(schema, dict):
        schema = Schema(schema, "the tool", "tools")
    return asyncio.run(schema.verdict(text, strict))


def usable(value, **root):
    schema = Schema({"type": "object", "properties": {"a": value}, **root}, "the tool", "tools")
    schema.check_limits()
    schema.check_well_formed()
    return schema


@pytest.mark.parametrize(
    ("value", "root", "good", "bad"),
    [
        ({"pattern": r"^(?!0)\d+$"}, {}, "10", "01"),
        ({"pattern": r"^\p{L}+$"}, {}, "été", "1"),
        ({"pattern": r"^([a-z0-9]+[._-]?)*@\w+$"}, {"$schema": DRAFT_7}, "a.b@c", "@"),
        ({"type": "string", "nullable": True}, {}, None, 1),
        ({"items": [{"type": "string"}]}, {}, ["a", 1], [1]),
        ({"type": "string", "required": False}, {}, "a", 1),
        ({"properties": {"required": {"type": "null"}}}, {}, {"required": None}, {"required": 1}),
        ({"minimum": 0, "exclusiveMinimum": True}, {}, 1, 0),
        ({"minimum": 0, "exclusiveMinimum": True, "const": 2}, {"$schema": DRAFT_4}, 2, 1),
        (
            {"$ref": "#n"},
            {"$schema": DRAFT_4, "definitions": {"x": {"id": "#n", "type": "null"}}},
            None,
            0,
        ),
        ({"prefixItems": [{"type": "null"}]}, {"$schema": DRAFT_7}, [None], [1]),
        ({"minimum": 1.1, "multipleOf": 0.1, "maxLength": 2.0}, {}, 1.1, 1),
        ({"dependencies": {"x": ["y"]}}, {}, {"x": 1, "y": 1}, {"x": 1}),
        ({"$ref": DRAFT_7}, {}, {"minLength": 1}, {"minLength": "one"}),
        ({"type": "INTEGER", "maximum": "9"}, {}, 9, 10),
        ({"pattern": r"^\w+(?<!_)$"}, {}, "a_b", "a_"),
        ({"pattern": r"^\p{L}{1,5000}$"}, {}, "é" * 5000, "é" * 5001),
        (
            {"allOf": [{"patternProperties": {r"^\d$": {}}}], "unevaluatedProperties": False},
            {},
            {"1": 1},
            {"٣": 1},
        ),
        ({"$ref": "#"}, {"$schema": DRAFT_7}, {"a": {}}, {"a": 1}),
        ({"$ref": "#n"}, {"$defs": {"x": {"$anchor": "n", "type": "null"}}}, None, 0),
        ({"patternProperties": {"^x": {}}, "additionalProperties": False}, {}, {"x1": 1}, {"y": 1}),
        (
            {"const": {"pattern": "((a{999}){999}){999}"}},
            {},
            {"pattern": "((a{999}){999}){999}"},
            1,
        ),
    ],
)
def test_schemas_as_people_write_them(value, root, good, bad):
    schema = usable(value, **root)
    assert verdict(schema, json.dumps({"a": good})) == VALID
    assert verdict(schema, json.dumps({"a": bad})).reason.startswith("$.a")


class Counted(dict):
    """Counts how often a check looks into it."""

    looks = 0

    def __contains__(self, key):
        Counted.looks += 1
        return super().__contains__(key)


def filters(union, beside):
    def branch(operator):
        below = {"type": "array", "items": {"$ref": "#/$defs/f"}}
        keys = {"of": below, "op": {"const": operator}}
        return {"type": "object", "properties": keys, "required": ["of", "op"]}

    branches = [*map(branch, ["and", "or", "xor", "not"]), {"type": "string"}]
    return {"$defs": {"f": {union: branches, **beside}}}


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
@pytest.mark.parametrize("beside", [{}, {"unevaluatedProperties": False}])
@pytest.mark.parametrize(("leaf", "fits"), [("x", True), (3, False)])
def test_a_recursive_union_is_checked_in_linear_time(union, beside, leaf, fits):
    validator = bounded(Draft202012Validator)(filters(union, beside) | {"$ref": "#/$defs/f"})
    tree, Counted.looks = leaf, 0
    for _ in range(20):
        tree = Counted(of=[tree], op="not")
    assert (not errors(validator, tree, Run(math.inf, None, False, True))) == fits
    assert 20 <= Counted.looks < 20 * 50


def test_references_that_double_at_each_step_are_followed_once():
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = usable({"$ref": "#/$defs/d0"}, **{"$defs": doubling | {"d40": {"type": "string"}}})
    assert verdict(schema, '{"a": "x"}') == VALID
    assert verdict(schema, '{"a": 1}').reason.startswith("$.a")


def test_thousands_of_objects_can_be_told_apart():
    schema, rows = usable({"uniqueItems": True}), [{"id": n, "tag": "x"} for n in range(20_000)]
    assert verdict(schema, json.dumps({"a": rows})) == VALID
    assert (
        "more than once"
        in verdict(schema, json.dumps({"a": [*rows, {"tag": "x", "id": 7.0}]})).reason
    )


def test_a_value_is_too_deep_wherever_the_stack_ends(capfd):
    checker = Checker(json.dumps({"type": "array", "items": {"$ref": "#"}}))

    def from_depth(frames):
        return from_depth(frames - 1) if frames else checker.verdict("[" * 250 + "]" * 250, False)

    assert all("too deep" in from_depth(frames).reason for frames in range(20))
    assert "panic" not in capfd.readouterr().err


def test_a_wide_recursive_union_is_checked_to_any_real_depth():
    branches = [{"type": "array", "items": {"$ref": "#"}, "minItems": 2 + n} for n in range(20)]
    schema = {"anyOf": [*branches, {"type": "array", "items": {"$ref": "#"}}]}
    assert verdict(schema, "[" * 130 + "]" * 130) == VALID
    assert verdict(schema, "[" * 130 + "1" + "]" * 130).status == "invalid"


def test_a_check_without_end_proves_nothing_and_holds_up_only_its_own_key():
    slow = Schema({"not": {"pattern": ENDLESS}}, "the tool", "tools")

    async def under(key, text):
        current_key.set(key)
        return await slow.verdict(json.dumps(text), True)

    async def main():
        first, *queued = (asyncio.create_task(under("a", "a" * 60 + "!")) for _ in range(16))
        assert await asyncio.create_task(under("b", "b")) == VALID
        assert not first.done()
        for task in queued:
            task.cancel()
        return await first

    assert asyncio.run(main()) == Verdict("unchecked", "it takes over 2 s or 512 MiB")


def nested(count):
    return "^" + "(a" * 30 + f"){count}" * 30 + "$"


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (nested("+"), "a" * 50, "a" * 50 + "!"),
        (nested("{1,}"), "a" * 50, "a" * 50 + "!"),
        (nested("{1,2}"), "a" * 30, "a" * 29),
        ("^[a-z]{99000}$", "a" * 99_000, "a" * 99_001),
        ("^(a|aa|a?)+$", "a" * 5000, "a" * 5000 + "!"),
        ("((a{999}){999}){999}|b", "b", "a" * 100),
    ],
    ids=range(6),
)
def test_patterns_that_explode_elsewhere_are_checked(pattern, good, bad):
    schema = usable({"pattern": pattern})
    assert [verdict(schema, json.dumps({"a": v})).status for v in (good, bad)] == [
        "valid",
        "invalid",
    ]


@pytest.mark.parametrize("value", [{"pattern": "(a"}, {"patternProperties": {"[a": {}}}])
def test_a_pattern_that_cannot_be_read_is_refused_or_proves_nothing(value):
    with pytest.raises(RequestError, match="a pattern that cannot be read"):
        usable(value)
    found = verdict({"items": value}, '["a", {"a": 1}]')
    assert (found.status, "cannot be read" in found.reason) == ("unchecked", True)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2024-02-29", ["2023-02-29", "4 March 1988", "2024-02-29\n"]),
        ("date-time", "1988-03-04T10:00:00+01:00", ["1988-04-31T10:00:00Z", "1988-03-04T10:00:00"]),
        ("time", "23:59:59.5Z", ["24:00:00Z", "10:00"]),
        ("duration", "P1DT2H", ["PT", "2 hours"]),
        ("email", "a.b@example.com", ["a", "Ada <a@example.com>", "a..b@example.com"]),
        ("hostname", "a-b.example.com", ["-a.example.com", "a_b"]),
        ("ipv4", "192.0.2.1", ["192.0.2.256", "192.0.2.01"]),
        ("ipv6", "2001:db8::1", ["2001::db8::1"]),
        ("uuid", "2eb8aa08-aa98-11ea-b4aa-73b441d16380", ["2eb8aa08aa9811eab4aa73b441d16380"]),
        ("uri", "https://example.com/a?b", ["example.com", "https://example.com/a b"]),
    ],
)
def test_formats_hold_only_when_strict(name, good, bad):
    assert verdict({"format": name}, json.dumps(good), strict=True) == VALID
    for text in map(json.dumps, bad):
        assert verdict({"format": name}, text, strict=True).reason.endswith(f"not a valid {name}")
        assert verdict({"format": name}, text) == VALID


@pytest.mark.parametrize(
    ("schema", "text", "fault"),
    [
        ({"multipleOf": 0.01}, "0.07", None),
        ({"multipleOf": 0.01}, "1e308", None),
        ({"multipleOf": 0.01}, "0.070000000000000001", "not a multiple"),
        ({"maximum": 0.5}, "0.50000000000000001", "0.50000000000000001 is greater"),
        ({"enum": [0.1]}, "0.10", None),
        ({"type": "integer", "multipleOf": 3}, "0e999999999999999999999", None),
        ({"type": "integer"}, "9007199254740993.5", "not of type"),
        ({}, "1e999", "beyond the range"),
        ({}, "1e-999999999", "beyond the range"),
        ({}, "9" * 400, "beyond the range"),
        ({}, "[NaN]", "beyond the range"),
        ({}, '[{"a": 1, "\\u0061": 1}]', "the key 'a' is repeated"),
        ({}, '"\\ud83d\\ude00 \\\\ud83d"', None),
        ({}, '"\\ud83d"', "half of a surrogate pair"),
        ({}, '{"a": 1', "not JSON"),
    ],
)
def test_a_text_is_judged_as_it_is_written(schema, text, fault):
    found = verdict(schema, text)
    assert (found.status == "invalid" and fault in found.reason) if fault else found == VALID


def composed(keyword, parts):
    if keyword == "if":
        return dict(zip(["if", "then", "else"], parts, strict=False))
    return {keyword: parts[0] if keyword == "not" else parts}


VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, False, None, "a", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)
LEAVES = [{"type": kind} for kind in ("integer", "string", "array", "object")]
BELOW = [{"items": {"$ref": "#"}}, {"properties": {"a": {"$ref": "#"}}}, {"uniqueItems": True}]
BELOW += [{"prefixItems": [True]}, {"contains": LEAVES[0]}, {"patternProperties": {"b": True}}]
RESTS = [{}, {}, {"unevaluatedProperties": False}, {"unevaluatedItems": LEAVES[1]}]
SCHEMAS = st.recursive(
    st.sampled_from(LEAVES + BELOW),
    lambda inner: st.builds(
        lambda keyword, parts, rest: rest | composed(keyword, parts),
        st.sampled_from(["anyOf", "oneOf", "allOf", "not", "if"]),
        st.lists(inner, min_size=1, max_size=3),
        st.sampled_from(RESTS),
    ),
    max_leaves=6,
)


@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_the_verdict_is_that_of_an_independent_validator(schema, values):
    ours, theirs = Checker(json.dumps(schema)), jsonschema_rs.validator_for(schema)
    for value in values:
        wanted = "valid" if theirs.is_valid(value) else "invalid"
        assert ours.verdict(json.dumps(value), False).status == wanted


@pytest.mark.parametrize(
    "value",
    [{"$ref": 3}, {"$id": "http://["}, {"$ref": "#/b"}, {"enum": 3}, {"type": "colour"}, "string"],
)
def test_a_malformed_schema_is_named(value):
    with pytest.raises(RequestError, match="the schema of the tool"):
        usable(value, **{"$id": "urn:x"})
