"""A turn that comes back keeps its exact tokens, but only where they mean what was sent."""

import itertools
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit.engines import also_on_vllm
from tests.models.prompt.helpers import ASKED, LAMP, Model, Turn, byte_checkpoint, loaded
from toolwire.models.encoding.turns import TURNS_PER_PROMPT
from toolwire.models.request.conversation import Conversation, Message, PastCall
from toolwire.models.request.request import Scope
from toolwire.parsers import parse

XML = "<function=dim_lamp>\n<parameter=room>\nROOM\n</parameter><parameter=level>\n40\n</parameter>"
JSON = '{"room":"ROOM","level":40}'
OBJECT = f'{{"name":"dim_lamp","arguments":{JSON}}}'
GLM = "<arg_key>room</arg_key>\n<arg_value>ROOM</arg_value>\n<arg_key>level</arg_key>"
# Each is spaced otherwise than its template would.
TURNS = {
    "hermes": f"<think>Hm.</think>Sure.<tool_call>{OBJECT}</tool_call>",
    "qwen-xml": f"Hm.</think>Sure.<tool_call>{XML}</function></tool_call>",
    "llama-json": f'<|python_tag|>{{"name":"dim_lamp","parameters":{JSON}}}',
    "glm": f"Hm.\n</think>\nSure.<tool_call>dim_lamp\n{GLM}<arg_value>40</arg_value>\n</tool_call>",
    "gemma": '<|tool_call>call:dim_lamp{room:<|"|>ROOM<|"|>, level:40}<tool_call|>',
    "lfm2": '<think>\nHm.</think>\n<|tool_call_start|>[dim_lamp(room="ROOM",level=40)]<|tool_call_end|>',  # noqa: E501
}


@pytest.fixture
def model(stand_in):
    return loaded(stand_in("hermes")).with_caches()


def assert_is_rendered_afresh(model, conversation):
    assert model.ids(conversation) == model.ids(conversation, Scope("knows no turns"))


@pytest.mark.parametrize("family", TURNS)
def test_a_respaced_turn_keeps_its_tokens(stand_in, family):
    model = loaded(stand_in(family)).with_caches()
    turn = Turn(model, TURNS[family])
    assert turn.message.calls[0].arguments == {"room": "ROOM", "level": 40}
    assert not turn.is_reused(scope=Scope("another key"))
    assert not turn.is_reused(scope=Scope("", "another salt"))
    assert turn.is_reused()
    rest = model.decode(model.ids(turn.sent_back())[len(turn.computed) :])
    assert model.text(turn.sent_back()).endswith(rest) and "Dimmed." in rest


@pytest.mark.parametrize("family", ["hermes", "qwen-xml", "glm", "gemma"])
def test_an_agent_never_computes_a_turn_twice(stand_in, family):
    model, conversation = loaded(stand_in(family)).with_caches(), ASKED
    for number in range(4):
        turn = Turn(model, TURNS[family].replace("ROOM", f"room {number}"), conversation)
        conversation = turn.sent_back()
        assert turn.is_reused(), number


def test_an_answer_in_unusual_tokens_keeps_them(model):
    prompt = model.build(ASKED)
    letters = [model.tokenizer.encode(letter)[0] for letter in "Hello"]
    model.remember(prompt, letters)
    again = [*ASKED.messages, Message("assistant", "Hello"), Message("user", "Hi.")]
    expected = [*prompt.ids, *letters]
    assert model.ids(replace(ASKED, messages=again))[: len(expected)] == expected


def test_reordered_keys_mean_the_same(model):
    turn = Turn(model, TURNS["hermes"])
    assert turn.is_reused(
        turn.sent_back(calls=[PastCall("dim_lamp", {"level": 40, "room": "ROOM"})])
    )


@pytest.mark.parametrize(
    "edit",
    [
        {"content": "Gladly."},
        {"content": ""},
        {"reasoning": "Oh."},
        {"reasoning": ""},
        {"calls": []},
        {"calls": [PastCall("dim_lamp", {"room": "ROOM", "level": 41})]},
        {"calls": [PastCall("dim_lamp", {"room": "ROOM", "level": "40"})]},
        {"calls": [PastCall("dim_lamp", {"room": "ROOM ", "level": 40})]},
        {"calls": [PastCall("dim_lamp", {"room": "ROOM"})]},
        {"calls": [PastCall("dim_all", {"room": "ROOM", "level": 40})]},
        {"calls": [PastCall("dim_lamp", {"room": "ROOM", "level": 40})] * 2},
    ],
)
def test_an_edit_is_respected_and_can_be_undone(model, edit):
    turn = Turn(model, TURNS["hermes"])
    assert turn.is_reused()
    assert_is_rendered_afresh(model, turn.sent_back(**edit))
    assert turn.is_reused()


def test_reasoning_that_the_template_drops_stays_dropped(model):
    turn = Turn(model, TURNS["hermes"])
    later = turn.sent_back(Message("assistant", "Done."), Message("user", "Next."))
    assert "Hm." not in model.decode(model.ids(later))


@pytest.mark.parametrize("marker", ["<|im_start|>", "</tool_call>", "</tool_response>"])
def test_a_control_token_inside_a_value_becomes_text(model, marker):
    turn = Turn(model, TURNS["hermes"].replace("ROOM", marker))
    assert turn.message.calls[0].arguments["room"] == marker
    assert_is_rendered_afresh(model, turn.sent_back())


@pytest.mark.parametrize("marker", ["<|im_start|>", "</tool_call>"])
def test_a_control_token_that_the_client_never_saw_is_not_kept(model, marker):
    turn = Turn(model, TURNS["hermes"].replace('{"name"', f'{{"type":"{marker}","name"'))
    assert turn.message.calls[0].arguments == {"room": "ROOM", "level": 40}
    assert_is_rendered_afresh(model, turn.sent_back())


def test_arguments_that_python_cannot_load_do_not_fail_the_next_turn(model):
    turn = Turn(model, TURNS["hermes"].replace("40", "9" * 5000))
    assert_is_rendered_afresh(model, turn.sent_back())


WITH_IDS = """{{ tools | tojson }}{% for m in messages %}
{%- if m.role == "tool" %}[TOOL_RESULTS]{{ m.tool_call_id }}[TOOL_CONTENT]{{ m.content }}
{%- elif m.role != "assistant" %}[INST]{{ m.content }}[/INST]
{%- else %}{{ m.content }}{% for call in m.tool_calls %}
[TOOL_CALLS]{{ call.function.name }}[CALL_ID]{{ call.id }}[ARGS]{{ call.function.arguments | tojson }}
{%- endfor %}</s>{% endif %}{% endfor %}"""  # noqa: E501


def test_a_call_keeps_its_tokens_only_with_the_id_that_its_result_uses():
    model = Model(byte_checkpoint(WITH_IDS))
    turn = Turn(model, f"[TOOL_CALLS]dim_lamp[CALL_ID]k3Vd81Qpz[ARGS]{JSON}")
    assert turn.is_reused()
    assert model.decode(model.ids(turn.sent_back())).count("k3Vd81Qpz") == 2
    renamed = turn.sent_back(calls=[replace(turn.message.calls[0], id="mine")])
    assert_is_rendered_afresh(model, renamed)


def test_each_of_several_choices_can_come_back(model):
    turns = [
        Turn(model, TURNS["hermes"].replace("ROOM", room)) for room in ("attic", "hall", "den")
    ]
    assert all(turn.is_reused() for turn in turns)


def test_a_turn_in_use_outlives_retries(model):
    first = Turn(model, TURNS["hermes"])
    assert first.is_reused()
    retries = [Turn(model, f"Try {number}.\n") for number in range(2 * TURNS_PER_PROMPT)]
    assert first.is_reused()
    assert sum(turn.is_reused() for turn in retries) < TURNS_PER_PROMPT


def test_the_memory_is_bounded(model):
    small = model.with_caches(turn_cache=5000)
    questions = [replace(ASKED, messages=[Message("user", f"Lamp {n}.")]) for n in range(10)]
    turns = [Turn(small, TURNS["hermes"], asked) for asked in questions]
    assert turns[-1].is_reused() and not turns[0].is_reused()
    assert not Turn(small, TURNS["hermes"].replace("ROOM", "room " * 2000)).is_reused()


def test_the_memory_can_be_turned_off(model):
    assert not Turn(model.with_caches(turn_cache=0), TURNS["hermes"]).is_reused()


@pytest.mark.parametrize(
    ("limit", "is_reused"), [({}, True), ({"max_tokens": 200}, False), ({"stop": "END"}, False)]
)
@also_on_vllm
def test_only_a_turn_that_ended_on_its_stop_token_is_reused(hermes, limit, is_reused):
    messages = [{"role": "user", "content": hermes.cue(f"\n\n{'word ' * 300}END", "Yes.")}]
    first = hermes.chat(messages=messages, **limit)
    messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": "?"}]
    cached = hermes.chat(messages=messages).usage["prompt_tokens_details"]["cached_tokens"]
    assert (cached > first.usage["prompt_tokens"] + 64) == is_reused


@pytest.mark.parametrize("ending", ["continue", "as is"])
def test_only_a_turn_from_its_start_is_remembered(model, ending):
    begun = [*ASKED.messages, Message("assistant", "Sure")]
    assert model.build(Conversation(begun, ending=ending)).turn_start is None


@pytest.mark.parametrize("family", TURNS)
def test_the_memory_changes_neither_meaning_nor_control_tokens(stand_in, family):
    model = loaded(stand_in(family)).with_caches()
    markers = [marker for marker in model.vocabulary.control if marker in model.text(ASKED)]
    markers = [marker for marker in markers if model.vocabulary.control[marker] not in model.stops]
    noise = st.lists(st.sampled_from([*markers, " ", "\n", "a", "é"]), max_size=2).map("".join)
    edits = st.fixed_dictionaries({}, optional={"content": noise, "reasoning": noise})

    prompt = model.build(ASKED)
    start = len(prompt.ids) - len(prompt.turn_start.ids)

    def meaning(ids):
        turn = itertools.takewhile(lambda token: token not in model.stops, ids[start:])
        text = model.decode(list(turn)).removeprefix(prompt.turn_start.header)
        opens = text.lstrip().startswith("</think>")
        reply = parse(text, model.format, [LAMP.definition()], in_reasoning=opens)
        calls = [(call.name, json.loads(call.arguments)) for call in reply.calls]
        return reply.reasoning, reply.content, calls

    def structure(ids):
        """The control tokens but for the optional ones: empty reasoning, and Llama's tag."""
        optional = ["<think>", "</think>", "<|python_tag|>", "<|channel>", "<channel|>"]
        return [marker for marker in model.control_tokens(ids) if marker not in optional]

    @given(noise, noise, noise, edits)
    def check(room, thought, text, edit):
        said = TURNS[family].replace("ROOM", room).replace("Hm.", thought).replace("Sure.", text)
        conversation = Turn(model, said).sent_back(**edit)
        reused, fresh = model.ids(conversation), model.ids(conversation, Scope("knows no turns"))
        assert structure(reused) == structure(fresh)
        assert reused[:start] == fresh[:start]
        assert meaning(reused) == meaning(fresh)

    check()
