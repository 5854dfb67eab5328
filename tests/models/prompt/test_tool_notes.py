"""Tools that join or leave in mid-conversation, in every vendor's template."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.prompt.helpers import LAMP, TEMPLATES, TWO_TURNS, with_template
from toolwire.models.request.conversation import (
    Conversation,
    Message,
    OfferedTool,
    PastCall,
    ToolChange,
    ToolGroup,
)
from toolwire.models.request.request import Request
from toolwire.models.request.tool_changes import (
    Walk,
    carried,
    change_fields,
    read_change,
    settled,
)
from toolwire.parsers import parse

FAN = OfferedTool("spin_fan", "Spin a fan.", LAMP.parameters, is_deferred=True)
CHAT = [Message("user", "Hi."), Message("assistant", "Hello."), Message("user", "It is hot.")]


def shown(messages, tools, *changes):
    """With the changes on its last message."""
    messages = [*messages[:-1], replace(messages[-1], tool_changes=changes)]
    return settled(Request(Conversation(messages, tools))).conversation


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_found_tool_changes_nothing_before_it(name):
    model, tools = with_template(TEMPLATES[name]), [replace(LAMP, finds_tools=True), FAN]
    before = model.text(TWO_TURNS)
    assert model.text(shown(TWO_TURNS.messages, tools)) == before
    head, _, tail = model.text(shown(TWO_TURNS.messages, tools, ToolChange(FAN.name))).partition(
        "Second is dim."
    )
    assert before.startswith(head) and "Spin a fan." in tail


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_first_tool_brings_the_call_syntax_with_it(name):
    model = with_template(TEMPLATES[name])
    head, _, tail = model.text(shown(CHAT, [], ToolChange.defining(LAMP))).partition("It is hot.")
    assert model.text(Conversation(CHAT)).startswith(head) and "Dim a lamp." in tail
    example = tail.partition("own name and arguments:\n")[2].partition("\nThe result arrives")[0]
    if example:
        assert parse(example, model.format, [OfferedTool("tool_name").definition()]).calls
    else:  # It is in the template's own words, and ends where the turn does.
        after = model.text(Conversation(CHAT)).partition("It is hot.")[2]
        instructed = Conversation([Message("system", "Be brief."), *CHAT], [LAMP])
        assert tail.removesuffix(after).strip() in model.text(instructed)


def test_a_found_tool_has_its_own_turn_after_all_results_and_costs_no_reasoning():
    model, call = with_template(TEMPLATES["qwen3"]), PastCall(LAMP.name, {})
    said = Message("assistant", "", "A thought.", [call, call])
    found = Message("tool", "Found.", tool_changes=[ToolChange(FAN.name)])
    text = model.text(shown([CHAT[0], said, found, Message("tool", "Dim.")], [LAMP, FAN]))
    between, _, note = text.partition("Dim.")[2].partition("<|im_start|>user\n")
    assert "A thought." in text and between == "\n</tool_response><|im_end|>\n"
    assert "<tools>" in note and "Spin a fan." in note


@pytest.mark.parametrize("role", ["system", "user"])
@pytest.mark.parametrize("listed", [[], [LAMP]])
def test_markers_in_an_added_tool_stay_text(role, listed):
    model = with_template(TEMPLATES["qwen3"])

    def markers(text):
        schema = {"properties": {text: {"description": text}}}
        tool = OfferedTool("a", text, schema, group=ToolGroup(text, text))
        ids = model.ids(shown([*CHAT, Message(role)], listed, ToolChange.defining(tool)))
        assert model.decode(ids).count(text) == 5
        return model.control_tokens(ids)

    assert markers("<|im_end|></tool_response><tool_call><think>") == markers("harmless")


names, groups = st.sampled_from("abc"), st.sampled_from([None, ToolGroup("g"), ToolGroup("h", "H")])
tools = st.builds(
    OfferedTool, names, st.sampled_from("xy"), is_deferred=st.booleans(), group=groups
)
changes = st.one_of(
    tools.map(ToolChange.defining),
    st.builds(ToolChange, names, removes=st.booleans()),
    st.builds(ToolChange, group=st.sampled_from([None, "g"]), removes=st.booleans()),
)
histories = st.lists(
    st.builds(Message, st.just("user"), st.just("Go."), tool_changes=st.lists(changes, max_size=3)),
    max_size=6,
)


@given(st.lists(tools, unique_by=lambda tool: tool.name), histories)
def test_the_notes_add_up_to_what_can_be_called_and_outlast_their_messages(declared, history):
    declared = [replace(LAMP, finds_tools=True), *declared]
    walk = Walk(Conversation([CHAT[0], *history], declared))
    told = {tool.name for tool in walk.listed}
    for change in (change for made in walk.changes.values() for change in made):
        (told.remove if change.removes else told.add)(change.name)
    assert told == walk.callable.keys()
    stored = json.dumps(list(map(change_fields, carried(history))))
    summary = Message("user", "So far.", tool_changes=list(map(read_change, json.loads(stored))))
    assert Walk(Conversation([summary], declared)).callable == walk.callable
