"""How a history is adapted to a template that cannot take it as it is."""

import json
from dataclasses import replace

import pytest

from tests.kit.standins import VOCABULARY
from tests.models.prompt.helpers import (
    ASKED,
    LAMP,
    TEMPLATES,
    TWO_TURNS,
    Model,
    byte_checkpoint,
    loaded,
    with_template,
)
from toolwire.models.request.call_ids import template_call_id
from toolwire.models.request.conversation import (
    Conversation,
    Message,
    OfferedTool,
    PastCall,
)
from toolwire.models.request.errors import RequestError
from toolwire.parsers import load_format

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"


def text(template, *messages, tools=(), **more):
    return with_template(TEMPLATES[template]).text(Conversation(messages, tools, **more))


def calling(*rooms, ids):
    calls = [PastCall(LAMP.name, {"room": room}, id) for room, id in zip(rooms, ids, strict=True)]
    return Message("assistant", calls=calls)


def user(content="Hi."):
    return Message("user", content)


def in_order(text, *words):
    places = [text.index(word) for word in words]
    return places == sorted(places)


def test_smollm3_gets_its_calls_written_back_and_its_results_marked():
    model = loaded(SMOLLM3)
    assert model.text(TWO_TURNS).endswith(
        "<|im_start|>user\nNow the second.<|im_end|>\n<|im_start|>assistant\n<tool_call>\n"
        '{"name": "dim_lamp", "arguments": {"level": 5, "room": "cellar"}}\n'
        "</tool_call><|im_end|>\n"
        "<|im_start|>user\n<tool_response>\nSecond is dim.\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n"
    )
    assert model.ids(TWO_TURNS) == model.tokenizer.encode(model.text(TWO_TURNS))


def test_smollm3_keeps_its_tools_when_the_system_prompt_is_overridden():
    messages = [Message("system", "/system_override Be brief."), *TWO_TURNS.messages[1:]]
    assert LAMP.description in loaded(SMOLLM3).text(replace(TWO_TURNS, messages=messages))


def test_a_template_without_tools_gets_them_in_the_system_prompt():
    system, _, rest = loaded(VOCABULARY).text(TWO_TURNS).partition("<|im_end|>")
    assert in_order(system, "<|im_start|>system\nBe brief.", LAMP.description, "<tool_call>[")
    assert '<tool_call>[{"name": "dim_lamp", "arguments": {"level": 5, "room": "cellar"}}]' in rest


def test_without_a_system_role_instructions_begin_the_first_question():
    prompt = text("gemma", Message("system", "Be brief."), user(), tools=[LAMP])
    assert prompt.count("<start_of_turn>user") == 1
    assert in_order(prompt, "<start_of_turn>user\nBe brief.", LAMP.description, "Hi.")


def test_leading_instructions_merge_and_a_later_one_stays_in_place():
    messages = [Message("developer", "A."), Message("system", "B."), user("C.")]
    prompt = text("qwen3_5_think", *messages, Message("system", "D."), user("E."))
    turns = ["system\nA.\n\nB.", "user\nC.", "user\nD.", "user\nE."]
    assert prompt.startswith("".join(f"<|im_start|>{turn}<|im_end|>\n" for turn in turns))


def test_neighbours_merge_where_roles_must_alternate():
    assert "user\nA.\n\nB.<end_of_turn>" in text("gemma3", user("A."), user("B."))


def test_one_call_per_turn_gives_pairs_of_call_and_result():
    results = [Message("tool", "second", call_id="b"), Message("tool", "first", call_id="a")]
    prompt = text("llama3_1", user(), calling("attic", "hall", ids="ab"), *results, tools=[LAMP])
    assert in_order(prompt, "attic", "first", "hall", "second")


def test_calls_and_results_without_ids_pair_by_order():
    message = Message("assistant", calls=[PastCall("left", {}), PastCall("right", {})])
    prompt = text("gptoss", user(), message, Message("tool", "one"), Message("tool", "two"))
    assert in_order(prompt, "functions.left to=", '"one"', "functions.right to=", '"two"')


@pytest.mark.parametrize("given", [None, "", "x", "toolu_01é \n" * 20, "k3Vd81Qpz"])
def test_any_id_maps_repeatably_to_the_form_that_a_family_needs(given):
    mistral = [template_call_id(load_format("mistral"), given, "dim", 3) for _ in range(2)]
    assert mistral[0] == mistral[1] and mistral[0].isalnum() and len(mistral[0]) == 9
    assert template_call_id(load_format("kimi-k2"), given, "dim", 3) == "functions.dim:3"


@pytest.mark.parametrize(
    ("given", "rendered"),
    [
        ({"b": 1, "a": "é"}, '{"b": 1, "a": "é"}'),
        ('{"b":1,"a":"\\u00e9"}', '{"b": 1, "a": "é"}'),
        ('"{\\"b\\": 1}"', '{"b": 1}'),
        *((empty, "{}") for empty in ("", None)),
        *(
            (bad, json.dumps({"INVALID_ARGUMENTS": bad}))
            for bad in ('{"b": ', "[1]", "[" * 100_000)
        ),
    ],
    ids=range(8),
)
@pytest.mark.parametrize("template", ["qwen2_5", "deepseekv3_v6"])
def test_past_arguments_are_an_object_whatever_was_sent(template, given, rendered):
    message = Message("assistant", calls=[PastCall.read("dim_lamp", given)])
    prompt = text(template, user(), message, Message("tool", "Failed."))
    assert in_order(prompt.partition("Hi.")[2], "dim_lamp", rendered, "Failed.")


def test_the_order_of_tools_is_kept():
    assert in_order(
        text("qwen3", user(), tools=[OfferedTool("zz"), OfferedTool("aa")]), '"zz"', '"aa"'
    )


@pytest.mark.parametrize(
    ("template", "options", "state"),
    [
        ("qwen3", {}, "possible"),
        ("qwen3", {"enable_thinking": False}, "none"),
        ("qwen3_5_think", {}, "open"),
        ("qwen2_5", {}, "none"),
        ("glm4_7", {"enable_thinking": False}, "none"),
        ("deepseekv3_v6", {"thinking": True}, "open"),
        ("olmo3_think", {}, "open"),
    ],
)
def test_the_end_of_the_prompt_says_whether_reasoning_is_open(template, options, state):
    conversation = replace(ASKED, template_options=options)
    assert with_template(TEMPLATES[template]).build(conversation).reasoning == state


def test_a_message_can_be_continued():
    prompt = text("llama3_1", user(), Message("assistant", "Once upon "), ending="continue")
    assert prompt.endswith("<|end_header_id|>\n\nOnce upon ")


def test_a_request_overrides_the_default_options():
    model = Model(byte_checkpoint(TEMPLATES["qwen3"]), {"enable_thinking": False})
    assert model.text(ASKED).endswith("</think>\n\n")
    thinking = replace(ASKED, template_options={"enable_thinking": True})
    assert model.text(thinking).endswith("assistant\n")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"chat_template": "{{ 1 }}"}, "chat_template cannot be set"),
        ({"messages": []}, "messages cannot be set"),
        ({"reasoning_effort": "huge"}, "huge"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(options, cause):
    with pytest.raises(RequestError, match=cause):
        text("qwen3_8", user(), template_options=options)
