"""Every vendor template that trl ships takes every history."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings

from tests.models.prompt.helpers import LAMP, TEMPLATES, TWO_TURNS, as_openai, with_template
from tests.models.prompt.histories import missing_from, odd_histories
from toolwire.models.prompt.adapt import adapt
from toolwire.models.request.conversation import Conversation, Message, PastCall
from toolwire.models.request.request import Scope
from toolwire.parsers import parse

each_template = pytest.mark.parametrize("name", TEMPLATES)


def references(model, conversation, reasoning_key="reasoning"):
    """The vendor's renderings that lose nothing, however the template wants its arguments."""
    for arguments in dict, json.dumps:
        for no_content in "", None:
            messages, tools = as_openai(conversation, arguments, no_content, reasoning_key)
            try:
                text = model.tokenizer.apply_chat_template(
                    messages,
                    tools,
                    add_generation_prompt=True,
                    tokenize=False,
                    **conversation.template_options,
                )
            except Exception:
                continue
            if not missing_from(text, conversation) and (not tools or LAMP.description in text):
                yield text


def compared_with_the_vendor(conversation, names):
    """The templates for which the vendor's own rendering loses nothing. Ours must be that one."""
    compared = []
    for name in names:
        model = with_template(TEMPLATES[name])
        text = model.text(conversation)
        assert not missing_from(text, conversation), name
        assert model.ids(conversation) == model.tokenizer.encode(text), name
        if texts := list(references(model, conversation)):
            assert text in texts, name
            compared.append(name)
    return compared


def test_a_plain_chat_is_what_the_vendor_renders():
    roles = ["system", "user", "assistant", "user"]
    chat = Conversation([Message(role, f"Café {n}.") for n, role in enumerate(roles)])
    assert len(compared_with_the_vendor(chat, TEMPLATES)) == 102


def test_a_tool_history_is_what_the_vendor_renders():
    # The other templates write no calls.
    calling = [name for name in TEMPLATES if with_template(TEMPLATES[name]).can.calls]
    assert len(compared_with_the_vendor(TWO_TURNS, calling)) == 72


@each_template
def test_a_tool_history_loses_nothing(name):
    assert not missing_from(with_template(TEMPLATES[name]).text(TWO_TURNS), TWO_TURNS)


@each_template
def test_a_growing_history_gets_the_ids_of_a_fresh_one(name):
    model = with_template(TEMPLATES[name])
    for end in range(2, len(TWO_TURNS.messages) + 1):
        conversation = replace(TWO_TURNS, messages=TWO_TURNS.messages[:end])
        assert model.ids(conversation) == model.ids(conversation, Scope(f"new at {end}"))


@each_template
def test_past_calls_read_back_in_the_detected_format(name):
    model = with_template(TEMPLATES[name])
    before = model.text(replace(TWO_TURNS, messages=TWO_TURNS.messages[:-2]))
    turn = model.text(TWO_TURNS).partition("Now the second.")[2].partition("Second is dim.")[0]
    turn = turn.removeprefix(before.partition("Now the second.")[2])
    calls = parse(turn, model.format, [LAMP.definition()]).calls
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [
        ("dim_lamp", {"level": 5, "room": "cellar"})
    ]


@each_template
def test_text_beside_a_call_comes_before_its_result(name):
    model = with_template(TEMPLATES[name])
    *earlier, calling, result = TWO_TURNS.messages
    talking = replace(calling, content="On it.", reasoning="Which lamp?")
    text = model.text(replace(TWO_TURNS, messages=[*earlier, talking, result]))
    assert text.index("On it.") < text.index(result.content)
    assert text.partition(result.content)[2] == model.text(TWO_TURNS).partition(result.content)[2]


def test_reasoning_reaches_each_template_that_reads_it():
    *earlier, calling, result = TWO_TURNS.messages
    messages = [*earlier, replace(calling, reasoning="Which lamp?"), result]
    conversation = Conversation(messages, [LAMP], {"enable_thinking": True, "thinking": True})
    keys, reading = ["reasoning_content", "reasoning", "thinking"], []
    for name, source in TEMPLATES.items():
        model = with_template(source)
        if any(
            "Which lamp?" in text for key in keys for text in references(model, conversation, key)
        ):
            assert "Which lamp?" in model.text(conversation), name
            reading.append(name)
    assert len(reading) == 56


@each_template
@settings(max_examples=settings().max_examples // 4)
@given(odd_histories())
def test_no_history_is_refused_or_shortened(name, conversation):
    assert not missing_from(with_template(TEMPLATES[name]).text(conversation), conversation)


NOTES = [
    Message("system", 'Nine "turns" are left.'),
    Message("developer", "Be quick."),
    Message("user", "<system-reminder>Check the list.</system-reminder>"),
]
THINKING = {"enable_thinking": True, "thinking": True}


@each_template
def test_a_note_inside_a_tool_loop_costs_no_reasoning(name):
    model, (_, ask, first, result, *_, second, last) = (
        with_template(TEMPLATES[name]),
        TWO_TURNS.messages,
    )
    first, second = replace(first, reasoning="One thought."), replace(second, reasoning="Another.")

    def text(*messages):
        return model.text(Conversation([ask, *messages], [LAMP], THINKING))

    plain = text(first, result, second, last)
    for note in NOTES:
        noted = text(first, result, note, second, last, note)
        assert noted == text(first, note, result, second, last, note)
        assert noted.count(note.content) == 2
        for thought in first.reasoning, second.reasoning:
            assert (thought in noted) == (thought in plain)
        # The note is the turn that the template writes for it, and no part of the result.
        can, tail = model.can, noted.rpartition(last.content)[2]
        adapted = adapt([ask, second, last, note], [LAMP], model.format, can)
        own = model.checkpoint.template.render(*adapted, THINKING | {"add_generation_prompt": True})
        assert tail == own.rpartition(last.content)[2]


@each_template
def test_broken_arguments_stay_visible(name):
    _, ask, calling, result, *_ = TWO_TURNS.messages
    broken = PastCall.read(LAMP.name, "{level: forty, room", result.call_id)
    messages = [ask, replace(calling, calls=[broken]), result]
    assert "level: forty, room" in with_template(TEMPLATES[name]).text(
        Conversation(messages, [LAMP])
    )
