"""Formats that are learnt from templates. `survey.py` judges all the public ones."""

import logging
import random
import tomllib
from dataclasses import replace

import pytest
from hypothesis import given, settings

from tests.kit.corpus import public_templates
from tests.models.detection import made_up
from tests.models.detection.judge import OFFERED, PROBES, STOPS, STOPS_UNLESS_INSIDE, Writer, judge
from tests.models.detection.made_up import END, OBJECT, ODD, template
from tests.models.detection.survey import WAYS
from tests.models.prompt.helpers import ASKED, TWO_TURNS, Model, byte_checkpoint
from tests.parsers.grammar.kit import Grammar
from toolwire.models.detection.detect import detect
from toolwire.parsers import Call, build_format, dump_format, parse, write_calls

PUBLIC = public_templates()
OWN_STOPS = [END, "<|awaits|>"]
HERMES = f"<tool_call>\n{OBJECT}\n</tool_call>"
# Each stands for a way in which templates differ.
HARD = [
    "llama.cpp/Apriel-1.6-15b-Thinker-fixed",
    "llama.cpp/Cohere2MoE",
    "llama.cpp/CohereForAI-c4ai-command-r-plus-tool_use",
    "llama.cpp/GigaChat3-10B-A1.8B",
    "llama.cpp/IFM-K2-Horizon",
    "llama.cpp/Kimi-K3",
    "llama.cpp/MiniMax-M3",
    "llama.cpp/meetkai-functionary-medium-v3.2",
    "llama.cpp/upstage-Solar-Open-100B",
    "trl/gptoss",
    "trl/inkling",
    "trl/muse_spark",
    "vllm/tool_chat_template_functiongemma",
    "vllm/tool_chat_template_llama4_json",
]


def detected(source, **options):
    return detect(byte_checkpoint(source), {}, None, **options)


def check_grammar(format, source, stops):
    """What the template writes is what a grammar has to allow."""
    writer = Writer(source, stops, STOPS_UNLESS_INSIDE)
    schemas = {tool.name: tool.parameters for tool in OFFERED}
    state = "open" if format.starts_in_reasoning else "possible"
    for must_call in False, True:
        grammar = Grammar(format, schemas, must_call=must_call, reasoning=state)
        for probe in "one call", "two calls", "no arguments":
            if written := writer.output(*PROBES[probe], {}):
                assert grammar.accepts(written[0].strip()), (probe, must_call, written[0])


@pytest.mark.parametrize("name", HARD)
def test_hard_templates_read_back_with_their_markers_renamed_and_no_tokens(name):
    result = judge(PUBLIC[name], **WAYS["renamed-no-tokens"])
    assert (result.detection.method, result.has_calls, result.faults) == ("inferred", True, {})


@pytest.mark.parametrize("given", [None, "functiongemma"])
def test_where_a_template_quotes_every_value_the_schema_gives_the_type(given):
    source = PUBLIC["vllm/tool_chat_template_functiongemma"]
    format = detect(byte_checkpoint(source), {}, given).format
    call = "<start_function_call>call:get_tides{%s}<end_function_call>"
    tools = [tool.definition() for tool in OFFERED]
    for body in (
        "days:|3|,city:|7|,hours:|[6]|,metric:|True|",
        "days:3,city:|7|,hours:[6],metric:true",
    ):
        [read] = parse(call % body.replace("|", "<escape>"), format, tools).calls
        assert read.arguments == '{"days": 3, "city": "7", "hours": [6], "metric": true}'
    assert format.name == "gemma"
    check_grammar(format, source, STOPS)


@pytest.mark.parametrize("way", WAYS)
def test_no_template_of_a_sample_fails_without_a_warning(way):
    calling = sorted(name for name, source in PUBLIC.items() if "tool_calls" in source)
    results = [judge(PUBLIC[name], **WAYS[way]) for name in random.Random(way).sample(calling, 4)]
    assert [result.faults for result in results if not result.detection.is_guess] >= [{}] * 3
    assert all(result.detection.is_guess for result in results if result.faults)


@pytest.mark.parametrize(
    "name",
    ["llama.cpp/MiniMax-M3", "llama.cpp/unsloth-Apriel-1.5", "axolotl/llama4"],
)
def test_a_familiar_marker_does_not_mislead(name):
    result = judge(PUBLIC[name])
    assert result.detection.format.name not in ("hermes", "pythonic")
    assert (result.detection.is_guess, result.has_calls, result.faults) == (False, True, {})


@pytest.mark.parametrize("name", ODD)
def test_odd_syntaxes(name):
    result = judge(ODD[name], tokens=False, formats=[], stops=OWN_STOPS)
    format = result.detection.format
    assert (result.detection.method, result.has_calls, result.faults) == ("inferred", True, {})
    assert build_format(tomllib.loads(dump_format(format))) == format
    check_grammar(format, ODD[name], OWN_STOPS)


@settings(max_examples=settings.default.max_examples // 3)
@given(made_up.templates())
def test_a_template_of_any_syntax(source):
    result = judge(source, tokens=False, formats=[], stops=OWN_STOPS)
    assert (result.detection.method, result.has_calls, result.faults) == ("inferred", True, {})


@settings(max_examples=settings.default.max_examples // 3)
@given(made_up.scrambled())
def test_senseless_markup_reads_back_or_is_warned_of(source):
    result = judge(source, tokens=False, formats=[], stops=OWN_STOPS)
    assert result.detection.is_guess or not result.faults


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        (template(f"```json\n{OBJECT}\n```"), '```json\n{"name": "Ada", "arguments": {}}\n```'),
        (template("```ts\nawait NAME(JSON)\n```"), "```ts\nawait fetch({})\n```"),
        (template("<NAME>ARGUMENTS</NAME>", "<KEY>VALUE</KEY>"), "<div><p>Hi.</p></div>"),
        (ODD["all in fences"], "```sh\nls\n```"),
        (ODD["name last"], "I write <use><in> first."),
    ],
    ids=["json", "code", "html", "closer", "mention"],
)
def test_an_answer_that_resembles_the_markup_stays_free(source, answer):
    found = detected(source, formats=[])
    grammar = Grammar(found.format, {tool.name: tool.parameters for tool in OFFERED})
    assert (found.method, grammar.parse(answer).content) == ("inferred", answer)
    assert grammar.accepts(answer) and grammar.accepts_call("get_tides", {"days": 1})
    assert not grammar.accepts_call("get_tides", {"days": "many"})


@pytest.mark.parametrize(
    ("inside", "argument"), [("JSON", ""), ("ARGUMENTS", "<set KEY>VALUE</set>")]
)
def test_a_call_without_arguments_may_lack_their_markers(inside, argument):
    source = template(f"<use NAME>\1<in>{inside}</in>\2</use>", argument)
    source = source.replace("\\u0001", '" }}{% if c.function.arguments %}{{ "')
    source = source.replace("\\u0002", '" }}{% endif %}{{ "')
    result = judge(source, tokens=False, formats=[], stops=OWN_STOPS)
    assert (result.detection.method, result.has_calls, result.faults) == ("inferred", True, {})


@pytest.mark.parametrize("field", ["scratchpad", "private_notes"])
def test_reasoning_is_found_under_any_field(field):
    source = template(HERMES, reasoning=("<mull>", "</mull>"))
    found = detected(source.replace("reasoning_content", field))
    assert found.reasons and parse("<mull>Hm.</mull>Yes.", found.format).reasoning == "Hm."


def test_a_header_that_routes_text_is_no_undeclared_call():
    grammar = Grammar(detected(ODD["routed"]).format, {"ping": {}})
    assert grammar.accepts("to=self\nHm.<|next|>to=user\nYes.")


def test_a_suffix_comes_from_the_tokens_that_a_template_puts_together():
    result = judge(PUBLIC["llama.cpp/tencent-Hy3"])
    assert (result.detection.format.name, result.has_calls, result.faults) == ("hy3", True, {})


def test_reasoning_that_nothing_sets_apart_is_warned_of():
    found = detected(template(HERMES, reasoning=("", "\n")))
    assert (found.format.name, found.method) == ("hermes", "guess")
    assert "for reasoning before text" in found.notes[-1]


def test_a_built_in_format_gets_the_template_s_reasoning_and_answer_markers():
    found = detected(template(HERMES, reasoning=("<plan>", "</plan>"), answer=("<say>", "</say>")))
    assert (found.format.name, found.method, found.reasons) == ("hermes", "built-in", True)
    reply = parse("<plan>Hm.</plan><say>Yes.</say>", found.format)
    assert (reply.reasoning, reply.content) == ("Hm.", "Yes.")
    assert "'<plan>...</plan>'" in found.notes[0]


@pytest.mark.parametrize(
    ("change", "prefill"),
    [
        ("m.content.split('</mull>')[-1]", ""),
        ("m.content", "{{ '<mull>' if enable_thinking else '</mull>' }}"),
        ("m.content", "{{ '' if enable_thinking else '<mull>\\n</mull>' }}"),
        ("m.content", "<mull>"),
    ],
    ids=["stripped", "switched", "closed at once", "opened"],
)
def test_reasoning_that_is_never_rendered(change, prefill):
    source = template(HERMES, reasoning=None).replace("{{ m.content }}", f"{{{{ {change} }}}}", 1)
    found = detected(source.removesuffix("{% endif %}") + prefill + "{% endif %}")
    assert found.reasons and parse("<mull>Hm.</mull>Yes.", found.format).reasoning == "Hm."


def test_reasoning_may_end_in_several_ways():
    format = detected(PUBLIC["xinference/KAT-V1"]).format
    for closer in "<think_off>", "</think>":
        assert parse(f"Hm.{closer}Yes.", format, in_reasoning=True).content == "Yes."


def test_reasoning_that_has_only_a_closer():
    source = template(HERMES, reasoning=None).replace(
        "{% if m.content %}", "{{ m.reasoning_content }}[ANSWER]{% if m.content %}", 1
    )
    model = Model(byte_checkpoint(source))
    assert model.build(ASKED).reasoning == "open"
    reply = parse("Hm.[ANSWER]Yes.", model.format, in_reasoning=True)
    assert (reply.reasoning, reply.content) == ("Hm.", "Yes.")


def test_a_model_that_does_not_reason_is_not_offered_it():
    model = Model(byte_checkpoint(ODD["other keys"]))
    assert (model.detection.reasons, model.format.reasoning) == (False, ())
    assert model.build(ASKED).reasoning == "none"


def test_instructions_after_the_last_turn_are_no_part_of_a_call():
    format = detected(PUBLIC["llama.cpp/CohereForAI-c4ai-command-r-plus-tool_use"]).format
    assert write_calls(format, [Call("f", "{}")]).endswith("]```")


def test_the_end_of_a_turn_may_differ_after_calls():
    assert detected(ODD["id last"]).format.stops == (END, "<|awaits|>")


@pytest.mark.parametrize("name", ["trl/inkling", "llama.cpp/GigaChat3-10B-A1.8B"])
def test_a_marker_that_also_stands_inside_a_turn_is_no_stop(name):
    stops = detected(PUBLIC[name], formats=[]).format.stops
    assert not {"<|end_message|>", "<|message_sep|>"} & {*stops} and {*stops} <= {*STOPS}


def test_an_id_that_the_model_writes_is_read():
    format = detected(ODD["id last"]).format
    assert parse("<use f>{}<ref>a1b2c3d4e</use>", format).calls[0].id == "a1b2c3d4e"


def test_a_template_that_demands_reasoning_on_every_turn_gets_its_history():
    text = Model(byte_checkpoint(PUBLIC["llama.cpp/IFM-K2-Horizon"])).text(TWO_TURNS)
    assert "<ifm|arg_value>cellar</ifm|arg_value>" in text and "Done with that." in text


def test_a_format_that_fails_its_proof_is_rejected_with_the_reason(caplog):
    source = template("<use>NAME JSON</use>").replace("c.function.name", "c.function.name[:11]")
    found = detected(source.replace("c.function.arguments", "dict(c.function.arguments, line=0)"))
    found.log(logging.getLogger("toolwire"))
    assert found.is_guess and {record.levelname for record in caplog.records} == {"WARNING"}
    assert "This is a guess" in caplog.text and "No format could be inferred" in caplog.text


def test_a_template_that_garbles_values_keeps_the_nearest_format_as_a_guess():
    found = detected(PUBLIC["vllm/tool_chat_template_llama4_pythonic"])
    assert (found.format.name, found.method) == ("pythonic", "guess")
    assert "'line': '12'" in found.notes[-1]


def test_the_name_plays_no_part():
    checkpoint = byte_checkpoint(ODD["signs"])
    assert detect(replace(checkpoint, name="Qwen/Qwen3-8B"), {}, None) == detect(
        checkpoint, {}, None
    )
