import json

import jsonschema_rs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from toolwire.models.constraints import validators
from toolwire.models.constraints.schema import Schema
from toolwire.models.constraints.validators import first_error, new_validator
from toolwire.models.request.errors import RequestError

DRAFT_7 = "http://json-schema.org/draft-07/schema#"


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
    assert schema.check(json.dumps({"a": good})) == (True, None)
    assert schema.check(json.dumps({"a": bad}))[1].startswith("$.a")


class Counted(dict):
    """Counts how often a check looks into it."""

    looks = 0

    def __contains__(self, key):
        Counted.looks += 1
        return super().__contains__(key)


def filters(union):
    def branch(operator):
        below = {"type": "array", "items": {"$ref": "#/$defs/f"}}
        keys = {"of": below, "op": {"const": operator}}
        return {"type": "object", "properties": keys, "required": ["of", "op"]}

    branches = [*map(branch, ["and", "or", "xor", "not"]), {"type": "string"}]
    return {"$defs": {"f": {union: branches}}}


@pytest.mark.parametrize("union", ["anyOf", "oneOf"])
@pytest.mark.parametrize(("leaf", "fits"), [("x", True), (3, False)])
def test_a_recursive_union_is_checked_in_linear_time(union, leaf, fits):
    validator = new_validator(Draft202012Validator, filters(union) | {"$ref": "#/$defs/f"})
    tree, Counted.looks = leaf, 0
    for _ in range(30):
        tree = Counted(of=[tree], op="not")
    assert (first_error(validator, tree) is None) == fits
    assert 30 <= Counted.looks < 30 * 50


def test_references_that_double_at_each_step_are_followed_once():
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = usable({"$ref": "#/$defs/d0"}, **{"$defs": doubling | {"d40": {"type": "string"}}})
    assert schema.check('{"a": "x"}') == (True, None)
    assert schema.check('{"a": 1}')[1].startswith("$.a")


def test_thousands_of_objects_can_be_told_apart():
    schema, rows = usable({"uniqueItems": True}), [{"id": n, "tag": "x"} for n in range(20_000)]
    assert schema.check(json.dumps({"a": rows})) == (True, None)
    assert "not unique" in schema.check(json.dumps({"a": [*rows, {"tag": "x", "id": 7.0}]}))[1]


def test_a_check_that_runs_out_of_time_proves_no_fault(monkeypatch, caplog):
    schema = usable({"type": "string"})
    monkeypatch.setattr(validators, "CHECK_SECONDS", 0)
    assert schema.check('{"a": 1}') == (False, None)
    assert "could not be checked: TimeoutError" in caplog.text


VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, False, None, "a", "1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=6,
)
LEAVES = [{"type": kind} for kind in ("integer", "string", "array", "object")]
BELOW = [{"items": {"$ref": "#"}}, {"properties": {"a": {"$ref": "#"}}}, {"uniqueItems": True}]
SCHEMAS = st.recursive(
    st.sampled_from(LEAVES + BELOW),
    lambda inner: st.builds(
        lambda keyword, parts: {keyword: parts[0] if keyword == "not" else parts},
        st.sampled_from(["anyOf", "oneOf", "allOf", "not"]),
        st.lists(inner, min_size=1, max_size=3),
    ),
    max_leaves=6,
)


@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
def test_the_verdict_is_that_of_an_independent_validator(schema, values):
    ours, theirs = new_validator(Draft202012Validator, schema), jsonschema_rs.validator_for(schema)
    assert [first_error(ours, v) is None for v in values] == list(map(theirs.is_valid, values))


@pytest.mark.parametrize("value", [{"$ref": 3}, {"$id": "http://["}, {"enum": 3}, "string"])
def test_a_malformed_schema_is_named(value):
    with pytest.raises(RequestError, match="the schema of the tool"):
        usable(value, **{"$id": "urn:x"})
