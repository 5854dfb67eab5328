import json

import pytest

from toolwire.models.constraints.schema import Schema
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
    assert schema.fault_in(json.dumps({"a": good})) is None
    assert schema.fault_in(json.dumps({"a": bad})).startswith("$.a")


def test_a_check_that_would_never_end_is_given_up():
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schema = usable({"$ref": "#/$defs/d0"}, **{"$defs": doubling | {"d40": {}}})
    assert "took more than" in schema.fault_in('{"a": 1}')


@pytest.mark.parametrize("value", [{"$ref": 3}, {"$id": "http://["}, {"enum": 3}, "string"])
def test_a_malformed_schema_is_named(value):
    with pytest.raises(RequestError, match="the schema of the tool"):
        usable(value, **{"$id": "urn:x"})
