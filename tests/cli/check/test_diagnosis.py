"""Each kind of failure is found, and laid at the right door."""

import itertools
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import validate

from tests.cli.check.mocks import Raw, events, mock_server
from toolwire.cli.check.findings import Symptom
from toolwire.cli.check.judging import judge
from toolwire.cli.check.replies import Received, ReceivedCall
from toolwire.cli.check.trials import TRIALS
from toolwire.parsers import Call, format_names, load_format, write_calls

OSLO = Call("get_weather", '{"city": "Oslo"}')
HERMES = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
STATUSES = {"server": 1, "unclear": 3, "model": 3}


@pytest.fixture
def diagnose(check):
    def diagnose(spoil, trial, *flags):
        with mock_server(spoil) as server:
            status, out, _ = check(server.url, "--only", trial, "--output-format", "json", *flags)
        result = json.loads(out)["trials"][-1]
        return status, result["whole"]["findings"], result["streamed"]["findings"]

    return diagnose


def kinds(findings):
    return [f"{finding['blame']} {finding['kind']}" for finding in findings]


def says(content, **others):
    return lambda reply, _: reply.update(content=content, calls=[], finish="stop", **others)


def changes(**fields):
    return lambda reply, _: reply.update(fields)


def calls(**fields):
    def spoil(reply, _):
        reply["calls"] = [call | fields for call in reply["calls"]]

    return spoil


def passes(**arguments):
    return calls(arguments=json.dumps(arguments))


def calls_for(*cities):
    made = [
        {"id": city, "type": "function", "name": OSLO.name, "arguments": f'{{"city": "{city}"}}'}
        for city in cities
    ]
    return changes(calls=made, finish="tool_calls")


def ends_early(reply, body):
    passes(text="Send {")(reply, body)
    reply["content"] = '"}}\n</tool_call>'


def sends(status, text):
    return lambda *_: Raw(status, text)


def without(part):
    """The prompt is as long with this part of a request as without it."""

    def spoil(reply, body):
        messages = [message for message in body["messages"] if message["role"] != part]
        tools = None if part == "tools" else body.get("tools")
        says("I cannot know.", usage={"prompt_tokens": len(str([messages, tools]))})(reply, body)

    return spoil


VLLM_OFF = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
FAILURES = [
    ("simple", sends(400, json.dumps({"error": {"message": VLLM_OFF}})), "server tools_off"),
    ("simple", sends(500, "tools param requires --jinja flag"), "server tools_off"),
    ("simple", sends(400, '{"error": "tiny does not support tools"}'), "server tools_off"),
    ("choice-required", sends(400, "Invalid tool_choice"), "server refused"),
    ("second-turn", sends(400, "roles must alternate"), "server history_refused"),
    ("simple", sends(500, "Internal Server Error"), "server crashed"),
    ("simple", sends(0, ""), "server crashed"),
    ("simple", sends(200, "<html></html>"), "server malformed"),
    ("simple", sends(200, '{"choices": []}'), "server malformed"),
    ("simple", calls(type=None), "server malformed"),
    ("simple", calls(name=None), "server malformed"),
    ("simple", says(f"On it.\n{HERMES}"), "server call_in_content"),
    ("simple", changes(content=HERMES), "server call_in_content"),
    ("simple", says(None, reasoning=f"Hm. {HERMES}"), "server call_in_reasoning"),
    ("simple", changes(content="}</tool_call>"), "server markup_in_content"),
    ("simple", changes(content="Hm.</think>"), "server markup_in_content"),
    ("no-call-needed", says("Bonjour<|end_of_all|>"), "server markup_in_content"),
    ("simple", calls(name="functions.get_weather:0"), "server markup_in_call"),
    ("simple", calls(name="get_weatherget_weather"), "server markup_in_call"),
    ("simple", passes(city="Oslo</parameter>"), "server markup_in_call"),
    ("simple", calls(arguments='{"city": "Oslo"'), "server invalid_json"),
    ("simple", calls(arguments=json.dumps(OSLO.arguments)), "server invalid_json"),
    ("simple", calls(arguments='{"city": NaN}'), "server invalid_json"),
    ("no-arguments", calls(arguments=""), "server invalid_json"),
    ("several-tools", passes(room="attic", level="40"), "server wrong_type"),
    ("digits-as-text", passes(code=90210), "server wrong_type"),
    ("list", passes(tags="['sea', 'dusk', 'boat']"), "server wrong_type"),
    ("types", passes(degrees=21.5, minutes=90, fan="False", mode="eco"), "server wrong_type"),
    ("strict", passes(room="attic"), "server not_strict"),
    ("unicode", passes(text="Grüße aus 東京 \ufffd\ufffd"), "server broken_characters"),
    ("simple", calls(id=None), "server ids"),
    ("parallel", calls(id="call_0"), "server ids"),
    ("simple", changes(finish="stop"), "server finish_reason"),
    ("simple", changes(finish=None), "server finish_reason"),
    ("no-call-needed", changes(finish="tool_calls"), "server finish_reason"),
    ("choice-required", says("Welcome."), "server choice_ignored"),
    ("choice-named", calls(name="get_time", arguments="{}"), "server choice_ignored"),
    ("choice-none", calls_for("Oslo"), "server choice_ignored"),
    ("one-at-a-time", calls_for("Oslo", "Lima"), "server choice_ignored"),
    ("simple", without("tools"), "server not_in_prompt"),
    ("two-results", without("tool"), "server not_in_prompt"),
    ("simple", changes(content="<tool_call>{", calls=[], finish="length"), "unclear cut"),
    ("simple", sends(429, "slow down"), "unclear busy"),
    ("simple", says(""), "unclear empty"),
    ("simple", says('@@do get_weather {"city": "Oslo"} @@'), "unclear unread_call"),
    ("simple", says(HERMES.replace('"Oslo"', "Oslo, ,")), "unclear unread_call"),
    ("json-in-text", ends_early, "unclear split_call"),
    ("choice-none", says(HERMES), "model unwanted_call"),
    ("lines", passes(text="def half(n):\\nif n:\\nreturn n / 2"), "unclear altered"),
    ("tags-in-text", passes(text="<b>fish &amp; chips</b> if a &lt; b"), "unclear altered"),
    ("several-tools", passes(room="attic", level="low"), "model schema"),
    ("simple", calls(name="get_weather_now"), "model schema"),
    ("simple", says("I could use get_weather (a tool). Shall I?"), "model no_call"),
    ("simple", says("Sunny.", usage={"prompt_tokens": 1}), "model no_call"),
    ("parallel", calls_for("Oslo"), "model other_calls"),
    ("no-call-needed", calls_for("Paris"), "model other_calls"),
    ("parallel", calls_for("Oslo", "Bergen"), "model other_values"),
    ("second-turn", says("It is cold."), "model result_unused"),
]


@pytest.mark.parametrize(("trial", "spoil", "kind"), FAILURES, ids=[f[2] for f in FAILURES])
def test_a_failure(diagnose, trial, spoil, kind):
    status, whole, streamed = diagnose(spoil, trial)
    assert (status, kinds(whole), kinds(streamed)) == (STATUSES[kind.split()[0]], [kind], [kind])


@pytest.mark.parametrize(
    ("trial", "spoil"),
    [
        ("parallel", calls_for("Lima", "oslo")),
        ("choice-named", changes(finish="stop")),
        ("simple", changes(content="One\u2028moment.", reasoning=f"Perhaps {HERMES}")),
        ("several-tools", calls(arguments='{ "level":40.0,"room":"\\u0061ttic"}')),
        ("no-call-needed", says("**Bonjour** [1], <b>mon ami</b>! No get_weather needed.")),
    ],
)
def test_what_is_no_failure(diagnose, trial, spoil):
    assert diagnose(spoil, trial) == (0, [], [])


def test_a_call_left_in_any_format_is_known_for_one():
    for name in format_names():
        text = write_calls(load_format(name), [OSLO])
        (finding,) = judge(TRIALS[0], Received(text, finish_reason="stop"), None)
        assert finding.symptom is Symptom.CALL_IN_CONTENT, name
        named = load_format(finding.detail.split()[2])
        assert write_calls(named, [OSLO]).strip() in text, name


def test_a_loosely_written_call_is_put_down_to_its_own_family(diagnose):
    (finding,) = diagnose(says(HERMES.replace(": ", ":")), "simple")[1]
    assert finding["detail"].startswith("in the hermes format")


def test_a_stream_that_loses_a_call_is_the_servers_fault(diagnose):
    def spoil(reply, body):
        if body["stream"]:
            del reply["calls"][1:]

    status, whole, streamed = diagnose(spoil, "parallel")
    assert (status, whole, kinds(streamed)) == (1, [], ["server stream_differs"])


def test_a_model_that_varies_is_not(check):
    numbers = itertools.count()
    with mock_server(lambda reply, _: reply.update(content=f"{next(numbers)}")) as server:
        status, out, _ = check(server.url, "--only", "simple")
    assert status == 0 and "Replies vary" in out


def test_a_limit_that_is_called_a_stop(diagnose):
    spoil = says("Let me see", usage={"completion_tokens": 3})
    whole = diagnose(spoil, "simple", "--max-tokens", "3")[1]
    assert kinds(whole) == ["server finish_reason", "unclear cut"]


def delta(*tool_calls):
    return {"choices": [{"delta": {"tool_calls": tool_calls}}]}


@pytest.mark.parametrize(
    ("stream", "kind", "detail"),
    [
        (events(delta({"id": "a"})), "malformed", "has no index"),
        (events(delta({"index": 0, "id": "a"}, {"index": 0, "id": "b"})), "malformed", "several"),
        (events(delta({"function": {"arguments": {}}})), "malformed", "should be a valid string"),
        (events(), "malformed", "no choices[0].delta"),
        (events(delta(), {"error": {"message": "IndexError"}}), "crashed", "IndexError"),
    ],
)
def test_a_faulty_stream(diagnose, stream, kind, detail):
    _, whole, (found,) = diagnose(lambda _, body: stream if body["stream"] else None, "simple")
    assert whole == [] and found["kind"] == kind and detail in found["detail"]


def test_keep_alives_do_not_put_off_the_timeout(diagnose):
    def for_ever(*_):
        return Raw(200, (time.sleep(0.01) or ":\n\n" for _ in range(9999)), "text/event-stream")

    status, _, streamed = diagnose(for_ever, "simple", "--timeout", "0.5")
    assert (status, kinds(streamed)) == (3, ["unclear timeout"])


def test_the_wanted_calls_fit_their_tools():
    for trial in TRIALS:
        for name, arguments in *trial.calls, *(call for call, _ in trial.past):
            validate(arguments, trial.schemas[name])


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@given(st.sampled_from([trial for trial in TRIALS if trial.calls]), VALUES, st.data())
def test_a_changed_argument_never_passes(trial, value, data):
    name, right = trial.calls[0]
    key = data.draw(st.sampled_from([*right, "other"]))
    made = [(name, right | {key: [value]}), *trial.calls[1:]]
    sent = [ReceivedCall(str(at), "function", n, json.dumps(v)) for at, (n, v) in enumerate(made)]
    assert judge(trial, Received(calls=sent, finish_reason="tool_calls"), None)
