"""Other servers' ways of streaming calls."""

import pytest

from toolwire.agent.loop.turn import Turn


def piece(name=None, arguments=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "pieces",
    [
        [
            piece("f", '{"n":', index=0, id="a"),
            piece("g", "", index=1, id="b"),
            piece(arguments=" 1}", index=0),
        ],
        [piece("f", '{"n": 1}', index=0, id="a"), piece("g", "{}", index=0, id="b")],
        [piece("f", {"n": 1}, id="a"), piece("g", id="b")],
        [piece("f", '{"n": 1}', index=0), piece("g", index=1)],
        [piece("f", '{"n": 1}', index=0, id="same"), piece("g", index=1, id="same")],
    ],
    ids=["interleaved", "one index", "no index", "no ids", "one id"],
)
def test_calls_are_told_apart(pieces):
    turn = Turn(None)
    for item in pieces:
        list(turn.feed({"choices": [{"delta": {"tool_calls": [item]}}]}))
    calls = turn.calls(set())
    assert [(call.name, call.arguments) for call in calls] == [("f", {"n": 1}), ("g", {})]
    assert len({call.id for call in calls}) == 2


@pytest.mark.parametrize("fields", [["reasoning_content"], ["reasoning", "reasoning_content"]])
def test_reasoning_goes_back_under_the_name_it_came_by(fields):
    turn = Turn(None)
    list(turn.feed({"choices": [{"delta": dict.fromkeys(fields, "Hm.")}]}))
    assert turn.message([]) == {"role": "assistant", "content": ""} | dict.fromkeys(fields, "Hm.")
