"""An inferred format behind the real server: prompt, grammar, stream, and the second turn."""

import json

import pytest

from tests.kit.client import as_message, tool
from tests.kit.in_process import serving
from tests.models.detection.made_up import template

SOURCE = template(
    "⟦use NAME⟧\nARGUMENTS⟦/use⟧",
    "⟦set KEY⟧VALUE⟦/set⟧\n",
    section=("⟦uses⟧", "⟦/uses⟧"),
    reasoning=("⟦mull⟧", "⟦/mull⟧"),
    answer=("⟦say⟧", "⟦/say⟧"),
    opens_reasoning=True,
    end="<|im_end|>",
)
TOOLS = [tool("dim_lamp", room="string", level="integer")]
CALL = "⟦use dim_lamp⟧⟦set room⟧007⟦/set⟧ ⟦set level⟧{}⟦/set⟧⟦/use⟧"
THOUGHT = "It is far too bright in there. " * 8


@pytest.fixture(scope="module")
def server(stand_in):
    with serving(stand_in("hermes"), "--chat-template", SOURCE) as served:
        yield served


def test_a_tool_loop(server):
    assert "Tool format: inferred, because it was learnt from the template" in server.log()
    first = f"{THOUGHT}⟦/mull⟧⟦say⟧On it.⟦/say⟧⟦uses⟧{CALL.format(40)}{CALL.format(5)}⟦/uses⟧"
    messages = [{"role": "user", "content": server.cue(first, "Good.⟦/mull⟧⟦say⟧Done.⟦/say⟧")}]
    reply = server.chat(messages=messages, tools=TOOLS, stream=True)
    assert (reply.reasoning, reply.content, reply.finish) == (
        THOUGHT.strip(),
        "On it.",
        "tool_calls",
    )
    arguments = [json.loads(call["arguments"]) for call in reply.calls]
    assert arguments == [{"room": "007", "level": 40}, {"room": "007", "level": 5}]

    results = [{"role": "tool", "tool_call_id": c["id"], "content": "Dim."} for c in reply.calls]
    second = server.chat(messages=[*messages, as_message(reply), *results], tools=TOOLS)
    assert (second.reasoning, second.content, second.finish) == ("Good.", "Done.", "stop")
    cached = second.usage["prompt_tokens_details"]["cached_tokens"]
    assert cached > reply.usage["total_tokens"] - 32


@pytest.mark.parametrize(
    ("level", "choice", "is_allowed"),
    [("40", "required", True), ("dark", "required", False), ("dark", "auto", False)],
)
def test_the_grammar_holds_calls_to_their_schema(server, level, choice, is_allowed):
    cue = server.cue(f"Hm.⟦/mull⟧⟦uses⟧{CALL.format(level)}⟦/uses⟧")
    reply = server.chat(
        messages=[{"role": "user", "content": cue}], tools=TOOLS, tool_choice=choice
    )
    assert (reply.error is None, len(reply.calls)) == (is_allowed, is_allowed)
