"""The check on a finished call, for schemas that are hard on it."""

import json

import pytest

from tests.server.turns.test_valid_calls import ask, call, with_schema


def strict(value):
    schema = {"type": "object", "properties": {"a": value}, "required": ["a"]}
    return with_schema(schema, strict=True)


def text(pattern):
    return {"type": "string", "pattern": pattern}


@pytest.mark.parametrize(
    ("value", "good", "bad"),
    [
        (text(r"^(?!\.)(?!.*\.\.)[\w.]+@\w+$"), "a.b@c", "a..b@c"),
        (text(r"^\w+(?<!_)$"), "a_b", "a_"),
        (text("((a{999}){999}){999}|b"), "b", "a"),
        ({"type": "NUMBER", "multipleOf": "0.07"}, 0.21, 0.22),
    ],
)
def test_what_the_grammar_leaves_open_is_checked(hermes, value, good, bad):
    reply = ask(hermes, call("act", {"a": good}), tools=strict(value))
    assert json.loads(reply.calls[0]["arguments"]) == {"a": good}
    refused = ask(hermes, call("act", {"a": bad}), tools=strict(value))
    assert refused.error["code"] == "invalid_tool_call"


def test_an_unreadable_pattern_is_refused_only_where_it_must_be_enforced(hermes):
    said, tools = call("act", {"a": "x"}), strict(text("(x"))
    refused = ask(hermes, said, tools=tools)
    assert (refused.status, "cannot be read" in refused.error["message"]) == (400, True)
    del tools[0]["function"]["strict"]
    assert ask(hermes, said, tools=tools).finish == "tool_calls"


@pytest.mark.parametrize("count", ["+", "{1,}", "{1,2}"])
def test_deeply_nested_repeats_are_served(hermes, count):
    tools = strict(text("^" + "(a" * 30 + f"){count}" * 30 + "$"))
    assert ask(hermes, call("act", {"a": "a" * 30}), tools=tools).finish == "tool_calls"
