"""Arguments that say the same share their rules, and no others do."""

import itertools

import pytest

from tests.parsers.families import FORMATS
from tests.parsers.grammar.kit import NOTATIONS, Grammar, fits
from toolwire.parsers.grammar import Answer, Demands, structural_tag

INTEGER, NULL = {"type": "integer"}, {"type": "null"}
NEARLY_ALIKE = [
    {"const": 1},
    {"const": True},
    {"const": [1]},
    {"enum": [1]},
    {"enum": [1, 2]},
    INTEGER | {"minimum": 2},
    INTEGER | {"maximum": 2},
    {"type": "array", "items": INTEGER},
    {"type": "array", "items": NULL},
    {"type": "array", "items": INTEGER | {"maxItems": 1}},
    {"type": "array", "items": INTEGER, "maxItems": 1},
    {"anyOf": [INTEGER, NULL]},
]
VALUES = [1, 2, 3, True, None, [1], [1, 2], [None]]


def taking(schema, **more):
    return {"type": "object", "properties": {"x": schema}, "required": ["x"], **more}


@pytest.mark.parametrize("format", NOTATIONS)
def test_each_tool_keeps_its_own_schema(format):
    tools = {f"t{n}": taking(schema) for n, schema in enumerate(NEARLY_ALIKE)}
    for name, target in ("count", INTEGER), ("nothing", NULL):
        tools[name] = taking({"$ref": "#/$defs/x"}, **{"$defs": {"x": target}})
    grammar = Grammar(format, tools, must_call=True)
    for (name, schema), value in itertools.product(tools.items(), VALUES):
        assert grammar.accepts_call(name, {"x": value}) == fits({"x": value}, schema), (name, value)


@pytest.mark.parametrize("format", NOTATIONS)
def test_descriptions_make_no_rules(format):
    def tag(*descriptions):
        schemas = [{"type": "array", "items": INTEGER, "description": d} for d in descriptions]
        tools = {f"t{n}": taking(schema) for n, schema in enumerate(schemas)}
        return structural_tag(FORMATS[format], Demands(tools))

    assert tag("one", "two", "three").count("::=") == tag("one", "one", "one").count("::=")
    assert tag("one", "two", "three").count("{0,}") == tag("one").count("{0,}") > 0


def test_an_object_inside_an_answer_needs_each_of_its_keys():
    inner = {"type": "object", "required": [*"abcde"]}
    grammar = Grammar("hermes", answer=Answer("json", taking(inner)))
    assert grammar.accepts('{"x": {"a": 1, "b": 1, "c": 1, "d": 1, "e": 1}}')
    assert not grammar.accepts('{"x": {"a": 1, "b": 1, "c": 1, "d": 1, "d": 1}}')
