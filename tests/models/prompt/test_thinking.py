"""A client's effort reaches whatever switch a template has."""

from typing import get_args

import pytest

from tests.models.prompt.helpers import TEMPLATES, Model, byte_checkpoint, with_template
from toolwire.models.prompt.thinking import ThinkingSwitch
from toolwire.models.request.conversation import Conversation, Effort, Message

BODY = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
REFUSING = """{% set level = reasoning_effort | default('DEFAULT') %}
{% if level not in LEVELS %}{{ raise_exception('no such level') }}{% endif %}[{{ level }}]"""
OFF_OR_HIGH = REFUSING.replace("DEFAULT", "none").replace("LEVELS", "['none', 'high']")
ALWAYS_ON = REFUSING.replace("DEFAULT", "xhigh").replace("LEVELS", "['low', 'medium', 'xhigh']")
PRINTING = "[{{ reasoning_effort | default('medium') }}]"
FALLING_BACK = "[{{ reasoning_effort if reasoning_effort in ['low', 'high'] else 'max' }}]"


def renderer(source):
    text = with_template(source).text
    switch = ThinkingSwitch(text)
    return lambda effort, **options: text(
        switch.apply(Conversation([Message("user", "Why?")], (), options, effort=effort))
    )


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        (OFF_OR_HIGH, {None: "none", "none": "none", "minimal": "high", "on": "high"}),
        (ALWAYS_ON, {"none": "low", "medium": "medium", "high": "xhigh", "on": "xhigh"}),
        (PRINTING, {"none": "low", "high": "high", "max": "high", "on": "medium"}),
        (FALLING_BACK, {"none": "low", "medium": "high", "xhigh": "max", "max": "max"}),
        ("[{{ thinking }}]", {None: "", "none": "False", "low": "True", "on": "True"}),
        ("[{{ thinking_budget }}]", {"none": "0", "high": ""}),
    ],
)
def test_the_nearest_setting_is_chosen(switch, expected):
    render = renderer(BODY + switch)
    assert {effort: render(effort).rpartition("[")[2][:-1] for effort in expected} == expected


def test_the_clients_own_options_come_first():
    render = renderer(BODY + "[{{ thinking }}/{{ enable_thinking }}/{{ reasoning_effort }}]")
    assert render("high", enable_thinking=False, reasoning_effort=7).endswith("[/False/7]")


@pytest.mark.parametrize("name", [name for name in TEMPLATES if "effort" in TEMPLATES[name]])
def test_no_effort_makes_a_vendors_template_fail(name):
    render = renderer(TEMPLATES[name])
    prompts = {effort: render(effort) for effort in [*get_args(Effort), "on"]}
    assert all("Why?" in prompt for prompt in prompts.values())
    if render(None, enable_thinking=False) != render(None, enable_thinking=True):
        assert prompts["none"] != prompts["high"]


PLAIN = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}<tool_call>"
STRIPPING = PLAIN.replace("m.content", "m.content.split('</think>')[-1]")
SWITCHED = "{% if thinking %}Use <think> and </think>.{% endif %}" + PLAIN
OFF = {"enable_thinking": False}


@pytest.mark.parametrize(
    ("source", "asked", "state"),
    [
        (PLAIN, {}, "none"),
        (PLAIN, {"effort": "high"}, "none"),
        (PLAIN, {"messages": [Message("system", "Reason in <think> tags.")]}, "possible"),
        (PLAIN, {"messages": [Message("user", "What is <think>?")]}, "none"),
        (STRIPPING, {}, "possible"),
        (STRIPPING, {"template_options": OFF}, "none"),
        (STRIPPING + PRINTING, {"effort": "none"}, "possible"),
        (STRIPPING + OFF_OR_HIGH, {}, "none"),
        (STRIPPING + OFF_OR_HIGH, {"effort": "low"}, "possible"),
        (SWITCHED, {}, "none"),
        (SWITCHED, {"effort": "on"}, "possible"),
        (TEMPLATES["gemma4_v10"], {"template_options": OFF}, "none"),
        (TEMPLATES["gemma4_v10"], {"effort": "low"}, "possible"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_reasoning_is_possible_only_where_the_model_would_reason(source, asked, state):
    """Each tokenizer has the markers, as those of models that never reason often do."""
    model = Model(byte_checkpoint(source, ["<think>", "</think>"]))
    assert (
        model.build(Conversation(**{"messages": [Message("user", "Why?")]} | asked)).reasoning
        == state
    )
