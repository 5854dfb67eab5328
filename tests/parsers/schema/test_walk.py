import copy

import pytest

from toolwire.parsers.schema.walk import ANY, Place, argument_types, as_meant

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def has(schema):
    return {"properties": {"a": schema}}


def when(then):
    return {"if": {"required": ["b"]}, "then": then}


@pytest.mark.parametrize(
    ("schema", "types"),
    [
        (has({"type": "STRING"}), {"string"}),
        (has({"type": ["int", "None"]}), {"integer", "null"}),
        (when(has(STRING)), {"string"}),
        ({"if": {"required": ["b"]}, "else": has(STRING)}, {"string"}),
        (when(has(STRING)) | {"else": has(INTEGER)}, {"string", "integer"}),
        (has({"description": "Any."}) | when(has(STRING)), {"string"}),
        (has({"type": ["string", "integer"]}) | when(has(STRING)), {"string", "integer"}),
        (has(when(STRING) | {"else": {"type": "null"}}), {"string", "null"}),
        ({"allOf": [when(has(STRING)), when(has(INTEGER))]}, {"string", "integer"}),
        ({"anyOf": [when(has(STRING)), has(INTEGER)]}, {"string", "integer"}),
        ({"if": has(INTEGER), "not": has(STRING)}, ANY),
        ({"dependentSchemas": {"b": has(STRING)}}, {"string"}),
        ({"dependencies": {"b": has(STRING), "c": ["a"]}}, {"string"}),
        ({"patternProperties": {"^a$": STRING, "^b": INTEGER}}, {"string"}),
        ({"patternProperties": {"^b": INTEGER}, "additionalProperties": STRING}, {"string"}),
        ({"patternProperties": {"a": STRING}, "additionalProperties": INTEGER}, {"string"}),
        ({"patternProperties": {"(?<!b)a": STRING}}, {"string"}),
        (has({"type": ["string", "null"]}) | {"patternProperties": {"a": STRING}}, {"string"}),
        ({"allOf": [has({"minLength": 1}), has(STRING)]}, {"string"}),
    ],
)
def test_types_are_collected_alike_at_every_depth(schema, types):
    assert argument_types(schema, "a") == types
    root = {"properties": {"rows": {"items": {"$ref": "#/$defs/row"}}}, "$defs": {"row": schema}}
    assert Place(root, [root]).member("rows").item(0).member("a").types == types


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"type": "OBJECT", "required": "a"}, {"type": "object"}),
        ({"type": ["str", "String", None]}, {"type": ["string", "null"]}),
        ({"type": "List[str]", "maxItems": "3"}, {"type": "array", "maxItems": 3}),
        ({"type": "any", "enum": None, "default": None}, {"default": None}),
        (
            {"minimum": "-0.5", "exclusiveMinimum": True},
            {"minimum": -0.5, "exclusiveMinimum": -0.5},
        ),
        ({"maximum": 1, "exclusiveMaximum": False}, {"maximum": 1}),
        ({"additionalProperties": "false"}, {"additionalProperties": False}),
        ({"properties": [], "required": ["a", "a"]}, {"properties": {}, "required": ["a"]}),
        ({"type": "colour", "minimum": "low"}, {"type": "colour", "minimum": "low"}),
    ],
)
def test_a_slip_is_read_as_meant_wherever_a_schema_stands(written, meant):
    def placed(schema):
        inner = {"anyOf": [copy.deepcopy(schema), {"$ref": "#/components/x"}]}
        return has(inner) | {"components": {"x": copy.deepcopy(schema)}}

    given = placed(written)
    assert as_meant(given) == placed(meant)
    assert given == placed(written)


def test_data_and_names_that_look_like_slips_stay():
    data = {"type": "STRING", "minimum": "1", "required": True, "enum": None}
    named = {"required": STRING, "type": {"const": data}, "minimum": {"enum": [data]}}
    schema = {"properties": named, "default": data, "examples": [data], "x-note": data}
    assert as_meant(schema) is schema
