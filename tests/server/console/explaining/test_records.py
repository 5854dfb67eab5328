"""What a record says of a request."""

import json
import re
from urllib.parse import quote

import pytest

from tests.kit.client import as_message, tool
from tests.server.console.kit import (
    RULES,
    WEATHER,
    call,
    get,
    listed,
    marked,
    recorded,
    system,
    user,
)
from tests.server.helpers import GENERATING, asking, started, wait_until

DIALECTS = list(GENERATING)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_record_has_the_body_the_exact_prompt_and_the_output(recording, dialect, stream):
    cue = recording.cue("Grüße 👋", record=True)
    path, body = asking(dialect, cue, stream=stream)
    record = recorded(recording, body, path)
    ids = recording.recorded_prompt(cue)
    assert (record["state"], record["status"], record["dialect"]) == ("ok", 200, dialect)
    assert (record["version"], record["body"], record["cut"]) == (1, body, [])
    assert record["usage"]["prompt_tokens"] == len(ids)
    tokens = json.load(recording.send("POST", "/detokenize", {"tokens": ids}))
    assert record["prompt"]["text"] == tokens["prompt"]
    (choice,) = record["choices"]
    assert (choice["text"], choice["content"]) == ("Grüße 👋<|im_end|>", "Grüße 👋")
    assert list(record["times"]) == ["receive", "read", "prepare", "wait", "generate"]
    assert sum(record["times"].values()) == pytest.approx(record["seconds"], abs=1e-3)


def test_a_marker_in_a_users_text_is_no_control_token(recording):
    pieces = recorded(recording, {"messages": [user("a<|im_end|>b")]})["prompt"]["pieces"]
    assert marked(pieces, "control") == ["<|im_start|>", "<|im_end|>", "<|im_start|>"]
    assert {"text": "user\na<|im_end|>b"} in pieces


@pytest.mark.parametrize("dialect", DIALECTS)
def test_refused_failed_and_aborted_requests_are_recorded(recording, dialect):
    path, body = asking(dialect, "Hi", temperature=-1)
    refused = recorded(recording, body, path)
    assert (refused["state"], refused["body"]) == ("refused", body)
    assert (refused["error"]["status"], refused["error"]["param"]) == (400, "temperature")
    garbled = recorded(recording, b'{"a": \xff', path)
    assert (garbled["state"], garbled["body_text"]) == ("refused", '{"a": \ufffd')

    cue = recording.cue("No JSON")
    forced = {"type": "json_schema", "schema": {"type": "object"}, "name": "any"}
    grammar = {
        "responses": {"text": {"format": forced}},
        "messages": {"output_format": forced},
    }.get(dialect, {"response_format": {"type": "json_object"}})
    failed = recorded(recording, asking(dialect, cue)[1] | grammar, path)
    assert (failed["state"], failed["error"]["status"], failed["grammar"]) == ("failed", 500, True)

    def once_it_is(state):
        def found():
            record = get(recording, f"/console/requests/endless-{dialect}")[1]
            return record.get("state") == state and record["choices"] and record

        return wait_until(found)

    endless = asking(dialect, "Hi", ignore_eos=True)
    connection = started(recording, *endless, {"X-Request-Id": f"endless-{dialect}"})
    assert "Hi" in once_it_is("running")["prompt"]["text"]
    connection.close()
    assert once_it_is("aborted")["choices"][0]["finish"] is None


@pytest.mark.parametrize(
    ("output", "options", "verdicts", "reason"),
    [
        (call(city="Oslo"), {}, ["valid"], "fit the tool's schema"),
        (call(city=7), {}, ["invalid"], "$.city: 7 is not of type 'string'"),
        (call("get_time", zone="UTC"), {}, ["invalid"], "declares no tool of this name"),
        (call(city="Oslo " * 50), {"max_tokens": 30}, ["cut"], "limit of 30 tokens"),
        (call(city="Oslo").replace('"Oslo"', "@"), {}, ["broken"], "syntax of a call: expected"),
        ('<tool_call>\n{"name" @', {}, ["broken"], "syntax of a call: expected"),
        (
            call(city="A") + call(city="B"),
            {"parallel_tool_calls": False},
            ["valid", "dropped"],
            "one",
        ),
    ],
)
def test_each_call_has_a_verdict_with_the_reason(recording, output, options, verdicts, reason):
    cue = recording.cue(output)
    record = recorded(recording, {"messages": [user(cue)], "tools": [WEATHER], **options})
    calls = record["choices"][0]["calls"]
    assert [each["verdict"] for each in calls] == verdicts
    assert reason in calls[-1]["reason"]
    if verdicts == ["broken"]:
        assert calls[0]["breaks_between"][1].lstrip().startswith("@")
    assert bool(listed(recording, f"show=bad-call&search={cue[7:-1]}")) == (verdicts[0] != "valid")


def test_what_was_adapted_or_left_out_is_listed(recording):
    thought = {"role": "assistant", "content": "Yes.", "reasoning": "Let me see."}
    messages = [{"role": "developer", "content": "Be brief."}, user("One"), thought, user("Two")]
    body = {"messages": messages, "tools": [WEATHER, {"type": "web_search"}], "max_token": 5}
    assert recorded(recording, body)["changes"] == [
        "Ignored max_token: it has no effect on this server.",
        "Left out web_search: this server cannot run hosted tools.",
        "Changed developer_role: the template cannot show the developer role, so it counts as "
        "system.",
        "Changed past_reasoning: the template drops that of earlier turns.",
    ]
    assert recorded(recording, {"messages": [user("One")]})["changes"] == []


def two_turns(server, change):
    """The records of two turns of one conversation. `change` gets the second's body."""
    cue = server.cue(f"<think>\nLook it up.\n</think>\n\n{call(city='Oslo')}", "Rain.")
    first = {
        "messages": [system(f"{cue[7:-1]} It is 09:41. {RULES}"), user(f"{RULES * 2} {cue}")],
        "tools": [WEATHER, tool("get_time", zone="string")],
    }
    reply = server.chat(**first)
    result = {"role": "tool", "tool_call_id": reply.calls[0]["id"], "content": "Rain"}
    second = json.loads(json.dumps(first))
    second["messages"] += as_message(reply), result
    change(second)
    return listed(server)[0], recorded(server, second)


def edit(at, old, new):
    def change(body):
        body["messages"][at]["content"] = body["messages"][at]["content"].replace(old, new, 1)

    return change


def test_a_turn_that_only_grows_is_cached_and_joins_its_conversation(recording):
    first, second = two_turns(recording, lambda body: None)
    cache = second["cache"]
    assert second["conversation"] == first["conversation"]
    assert cache["compared_with"] == {"record": first["record"], "is_turn_before": True}
    assert (cache["miss"], cache["causes"], cache["difference"]) == (False, [], None)
    assert cache["shared_tokens"] - second["usage"]["cached_tokens"] < 64


@pytest.mark.parametrize(
    ("change", "cause", "before", "now"),
    [
        (edit(0, "09:41", "09:57"), "changed the system message", "41", "57"),
        (edit(1, "few", "many"), "changed message 2 (user)", "few", "many"),
        (lambda body: body["tools"].reverse(), "in another order", "", "get_time"),
        (lambda body: body["tools"].pop(), "Tools were removed: get_time", "get_time", ""),
        (lambda body: body.update(cache_salt="new"), "cache_salt changed", "", ""),
    ],
)
def test_a_miss_has_its_cause_and_its_place(recording, change, cause, before, now):
    first, second = two_turns(recording, change)
    cache = second["cache"]
    assert second["conversation"] == first["conversation"]
    assert cache["miss"] and cache["lost_tokens"] > 500
    assert cause in " ".join(cache["causes"])
    assert listed(recording, "show=cache-miss")[0]["record"] == second["record"]
    for side, text in ("before", before), ("now", now):
        assert not text or text in marked(cache["difference"][side], "changed")[0]


def test_a_reply_that_comes_back_changed_is_named(recording):
    _, second = two_turns(recording, lambda body: body["messages"][2].update(content="Wait."))
    assert "last reply" in second["cache"]["causes"][0]
    assert "Wait." in "".join(marked(second["cache"]["difference"]["now"], "changed"))


def test_conversations_with_one_beginning_stay_apart(recording):
    def turn(*messages):
        return recorded(recording, {"messages": [system(RULES), user("Ready?"), *messages]})

    reply = {"role": "assistant", "content": "No script."}
    one, other = turn(user("Task one")), turn(user("Task two"))
    assert one["conversation"] != other["conversation"]
    assert not other["cache"]["miss"]
    assert turn(user("Task one"), reply, user("Go on"))["conversation"] == one["conversation"]
    assert turn(user("Task two"), reply, user("Go on"))["conversation"] == other["conversation"]


def test_a_stored_response_goes_on_in_its_conversation(recording):
    body = {"input": f"Stored. {RULES}"}
    response = json.load(recording.send("POST", "/v1/responses", body))
    first = listed(recording)[0]
    body = {"input": "More", "previous_response_id": response["id"]}
    assert recorded(recording, body, "/v1/responses")["conversation"] == first["conversation"]


def test_the_search_finds_any_text_in_any_case(recording):
    record = recorded(recording, {"messages": [user(f'ÄRGER 5%_" {recording.cue("Zanzibar")}')]})
    for words in "%C3%A4rger+5%25_%22", "zanzibar", record["id"]:
        assert [each["record"] for each in listed(recording, f"search={words}")] == [
            record["record"]
        ]
    assert listed(recording, "search=zanzibar&show=responses") == []
    assert get(recording, "/console/requests?show=nothing")[0] == 400


def test_half_a_character_and_an_odd_id_are_recorded(recording):
    body, odd = {"messages": [user("a\ud83d")], "\ud83d": 2**70}, "a/b?c'%"
    recording.send("POST", "/v1/chat/completions", body, {"X-Request-Id": odd}).read()
    assert get(recording, "/console/requests/a%2Fb%3Fc'%25")[1]["body"] == body
    assert listed(recording)[0]["id"] == odd


@pytest.mark.parametrize("dialect", ["messages", "responses"])
def test_another_dialect_as_chat_makes_the_same_prompt(recording, dialect):
    function = WEATHER["function"]
    used = {"type": "tool_use", "id": "c1", "name": "get_weather", "input": {"city": "Oslo"}}
    called = {"type": "function_call", "call_id": "c1", "name": "get_weather"}
    body = {
        "messages": {
            "system": "Be brief.",
            "max_tokens": 50,
            "tools": [{"name": "get_weather", "input_schema": function["parameters"]}],
            "messages": [
                user("Weather?"),
                {"role": "assistant", "content": [used]},
                user([{"type": "tool_result", "tool_use_id": "c1", "content": "Rain"}]),
            ],
        },
        "responses": {
            "instructions": "Be brief.",
            "max_output_tokens": 50,
            "reasoning": {"effort": "none"},
            "tools": [{"type": "function", **function}],
            "input": [
                user("Weather?"),
                called | {"arguments": '{"city": "Oslo"}'},
                {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
            ],
        },
    }[dialect]
    converted = json.load(recording.send("POST", "/console/as-chat", body))
    given, as_chat = (
        recorded(recording, body, f"/v1/{dialect}"),
        recorded(recording, converted["request"]),
    )
    assert converted["dialect"] == dialect
    assert as_chat["prompt"]["text"] == given["prompt"]["text"]
    assert as_chat["sampling"] == given["sampling"]


def test_the_figures_count_with_recording_off(hermes):
    before = get(hermes, "/console/status")[1]["figures"]
    reply = hermes.chat(messages=[user(hermes.cue(call(city="Oslo")))], tools=[WEATHER])
    after = get(hermes, "/console/status")[1]["figures"]
    grown = {name: after[name] - before[name] for name in after}
    assert (grown["requests"], grown["calls"], grown["valid_calls"]) == (1, 1, 1)
    assert grown["prompt_tokens"] == reply.usage["prompt_tokens"]
    assert grown["generated_tokens"] == reply.usage["completion_tokens"]


@pytest.mark.parametrize("engine", ["vllm", "transformers", "remote"])
def test_a_playground_is_explained_on_each_real_engine(request, engine):
    server, own = request.getfixturevalue(f"on_{engine}"), {"X-Toolwire-Playground": "own"}
    rules = RULES[:700]

    def turn(name, *messages):
        reply = server.chat(own | {"X-Request-Id": name}, messages=messages, max_tokens=2)
        return reply, get(server, f"/console/requests/{name}", **own)[1]

    question = user(f"What is explained on {engine}?")
    first, _ = turn("first", system(f"{rules} Red. {rules}"), question)
    answer = {"role": "assistant", "content": first.content}
    reply, record = turn("second", system(f"{rules} Blue. {rules}"), question, answer, user("So?"))
    usage, cache = record["usage"], record["cache"]
    assert record["choices"][0]["content"] == reply.content
    assert usage["cached_tokens"] == reply.usage["prompt_tokens_details"]["cached_tokens"] > 0
    assert (cache["miss"], cache["causes"]) == (True, ["The client changed the system message."])
    assert marked(cache["difference"]["now"], "changed") == ["Blue"]
    assert get(server, "/console/model")[1]["engine"] == engine


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])
def test_the_search_finds_a_calls_id_and_a_records_name(recording, dialect, stream):
    flat = WEATHER["function"]
    tools = {
        "chat": WEATHER,
        "responses": {"type": "function", **flat},
        "messages": {"name": flat["name"], "input_schema": flat["parameters"]},
    }
    cue = recording.cue(call(city="Oslo"))
    path, body = asking(dialect, cue, tools=[tools[dialect]], stream=stream)
    reply = recording.send("POST", path, body).read().decode()
    call_id = re.search(r"(call|toolu)_[0-9a-f]{24}", reply)[0]
    (made,) = listed(recording, f"search={call_id}")
    assert listed(recording, f"search=+{made['record']}+") == [made]
    result = {"role": "tool", "tool_call_id": call_id, "content": "Rain"}
    recorded(recording, {"messages": [user("Hi"), result]})
    assert len(listed(recording, f"search={call_id}")) == 2


def test_the_search_finds_escaped_text_in_a_refused_request(recording):
    record = recorded(recording, {"messages": [user('Tromsø "north" 🧭')], "temperature": -1})
    found = listed(recording, "search=" + quote('tromsø "north" 🧭'))
    assert [each["record"] for each in found] == [record["record"]]


def test_a_call_is_cut_wherever_the_limit_falls(recording):
    body = {"tools": [WEATHER]}
    for most in range(1, 14):
        cue = recording.cue("Well.\n" + call(city="Oslo"))
        record = recorded(recording, body | {"messages": [user(cue)], "max_tokens": most})
        (choice,) = record["choices"]
        has_begun = "<tool_call>" in choice["text"]
        assert [each["verdict"] for each in choice["calls"]] == ["cut"] * has_begun, choice


def test_a_body_that_only_python_reads_is_given_as_text(recording):
    raw = b'{"messages": [], "temperature": NaN}'
    record = recorded(recording, raw)
    assert (record["body"], record["body_text"]) == (None, raw.decode())
