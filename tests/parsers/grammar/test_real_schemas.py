"""Whatever fits a tool's schema is admitted, with its keys in any order at every depth.

The schemas are model-written, in the shapes that GitHub's, Notion's and zod-made MCP tools have.
"""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit.cases import same_json
from tests.parsers.grammar.kit import NOTATIONS, Grammar, arguments, fits
from tests.parsers.grammar.schemas import BOOLEAN, INTEGER, STRING
from toolwire.parsers.schema.walk import resolve

UUID = {**STRING, "format": "uuid"}
NUMBER = {"type": "number"}


def strings(*keys):
    return dict.fromkeys(keys, STRING)


def demanding(required, **optional):
    return arguments(required, **required, **optional)


def array(items):
    return {"type": "array", "items": items}


def optional(schema):
    return {"anyOf": [{"not": {}}, schema]}


COMMENT = demanding(
    strings("path", "body", "commit") | {"line": NUMBER, "side": {"enum": ["LEFT", "RIGHT"]}},
    start_line=NUMBER,
)
RICH_TEXT = demanding(
    {"text": demanding(strings("content"), link={"type": ["object", "null"]})},
    type={"const": "text"},
    annotations=demanding(dict.fromkeys(["bold", "italic", "struck", "under", "code"], BOOLEAN)),
)
TOOLS = {
    "put_file": demanding(strings("owner", "repo", "path", "content", "message", "branch")),
    "pulls/review": demanding(
        strings("owner", "repo", "body") | {"pull": NUMBER, "event": {"enum": ["APPROVE", "NO"]}},
        comments=array(COMMENT),
        perPage={**NUMBER, "minimum": 1, "maximum": 100},
    ),
    "API-post-page": {
        **demanding(
            {"parent": {"oneOf": [demanding({"page_id": UUID}), demanding({"database_id": UUID})]}},
            properties={"type": "object", "additionalProperties": True},
            children=array({"$ref": "#/$defs/block"}),
            due={**STRING, "format": "date-time"},
        ),
        "$defs": {
            "block": demanding(
                {"rich_text": array(RICH_TEXT)}, children=array({"$ref": "#/$defs/block"})
            )
        },
    },
    "Search Logs": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "additionalProperties": False,
        **demanding(
            strings("account", "query", "from", "to", "xml:lang"),
            limit=optional({**INTEGER, "exclusiveMinimum": 0, "maximum": 9007199254740991}),
            cursor=optional({"anyOf": [STRING, {"type": "null"}]}),
            page={"$ref": "#/properties/limit"},
            labels={"type": "object", "additionalProperties": STRING},
        ),
    },
}
TEXTS = ["", "main", "42", "5b1c0e7a94d2483f8a60c3e1f27d9b45", " a\n\tb\n", "`x` \"é\" 'y' \\ <b>"]
PLAIN = {"string": TEXTS, "integer": [1, 60], "number": [1, 2.5], "boolean": [True, False]}


def instance(schema, root, chance, depth=0):
    def of(part):
        return instance(part, root, chance, depth + 1)

    if "$ref" in schema:
        return of(resolve(root, schema["$ref"]))
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return of(chance.choice([branch for branch in branches if "not" not in branch]))
    if "type" not in schema:
        return chance.choice(schema.get("enum") or [schema["const"]])
    kind = schema["type"] if isinstance(schema["type"], str) else chance.choice(schema["type"])
    if kind == "array":
        return [of(schema["items"]) for _ in range(chance.randrange(3 if depth < 6 else 1))]
    if kind != "object":
        return chance.choice(PLAIN.get(kind, [None]))
    properties = schema.get("properties") or strings("Due date", "a")
    keys = [key for key in properties if key in schema.get("required", []) or chance.random() < 0.6]
    return {key: of(properties[key]) for key in chance.sample(keys, len(keys))}


def as_gemma_writes(value):
    """With bare keys in the given order. Our writer sorts them, and quotes some."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_gemma_writes(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(as_gemma_writes, value))}]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else json.dumps(value)


@pytest.mark.parametrize("family", [*NOTATIONS, "glm"])
def test_generated_calls_are_admitted_in_any_key_order(family):
    one, reordered, rounds = Grammar(family, TOOLS), [], settings().max_examples // 5

    @settings(max_examples=rounds)
    @given(st.integers(0, 2**32))
    def check(seed):
        for name, schema in TOOLS.items():
            given = instance(schema, schema, random.Random(seed))
            assert fits(given, schema)
            text = one.write((name, given))
            if family == "gemma":
                text = f"<|tool_call>call:{name}{as_gemma_writes(given)}<tool_call|>"
            assert one.accepts(text), text
            assert same_json(one.calls(text), [(name, given)]), text
            required = [key for key in given if key in schema["required"]]
            reordered.append(required != schema["required"])

    check()
    assert sum(reordered) >= 2 * rounds
