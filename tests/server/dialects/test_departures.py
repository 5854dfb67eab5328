"""Whatever is not served as it was asked is refused, or named in the reply."""

import json
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit.in_process import serving
from tests.server.dialects.kit import (
    CATS,
    CHAT_GREP,
    MESSAGES_GREP,
    RESPONSES_GREP,
    THINK_SAY_CALL,
    call,
    message,
    post,
    prompt_of,
    respond,
)
from tests.server.helpers import GENERATING, asking, logging_of, wait_until
from toolwire.models.request.departures import Departure
from toolwire.server.departures import departure_headers

CHAT, RESPONSES, MESSAGES = (GENERATING[name][0] for name in ("chat", "responses", "messages"))
GREPS = {"chat": CHAT_GREP, "responses": RESPONSES_GREP, "messages": MESSAGES_GREP}


def headers_of(server, path, body):
    response = server.send("POST", path, body)
    said = response.read()
    assert response.status == 200, said
    own = ((name.removeprefix("x-toolwire-"), value) for name, value in response.getheaders())
    return {name: value for name, value in own if name in ("left-out", "ignored", "changed")}


def reported(server, path, body):
    """The same whole and streamed. The second time, the messages come from the cache."""
    whole, streamed = (headers_of(server, path, body | {"stream": s}) for s in (False, True))
    assert whole == streamed
    return whole


@pytest.mark.parametrize(
    ("dialect", "fields", "named"),
    [
        ("chat", {"max_token": 5, "temprature": 0}, "max_token, temprature"),
        ("chat", {"length_penalty": 2, "store": True}, "length_penalty, store"),
        ("chat", {"max_tokens": 50, "max_completion_tokens": 60}, "max_tokens"),
        ("chat", {"reasoning": {"exclude": True}}, "reasoning.exclude"),
        ("chat", {"chat_template_kwargs": {"thinkng": False}}, "chat_template_kwargs.thinkng"),
        ("chat", {"tools": [CHAT_GREP | {"strict": True}]}, "tools.strict"),
        ("responses", {"seeds": 1, "max_tokens": 9}, "seeds, max_tokens"),
        ("responses", {"context_management": [{"type": "x"}]}, "context_management.type"),
        ("responses", {"tools": [RESPONSES_GREP | {"defer_loading": True}]}, "tools.defer_loading"),
        ("responses", {"text": {"verbosity": "low"}, "n": 2}, "text.verbosity, n"),
        ("responses", {"reasoning": {"summary": "auto"}}, "reasoning.summary"),
        ("responses", {"include": ["file_search_call.results"]}, "include"),
        ("messages", {"response_format": {"type": "json_object"}}, "response_format"),
        (
            "messages",
            {"context_management": {"edits": [{"type": "x"}]}},
            "context_management.edits.type",
        ),
        ("messages", {"tools": [MESSAGES_GREP | {"defer_loading": True}]}, "tools.defer_loading"),
        ("messages", {"output_config": {"task_budget": {"total": 9}}}, "output_config.task_budget"),
        ("completions", {"tools": [CHAT_GREP], "length_penalty": 0}, "tools, length_penalty"),
    ],
)
def test_a_field_without_effect_is_named(hermes, dialect, fields, named):
    path, body = asking(dialect, hermes.cue("Yes."))
    assert reported(hermes, path, body | fields) == {"ignored": named}


@pytest.mark.parametrize("dialect", GENERATING)
def test_a_value_that_asks_for_what_happens_anyway_is_not(hermes, dialect):
    fields = {"truncation": "disabled", "length_penalty": 1.0, "n": 1, "store": False}
    fields |= {"user": "u", "metadata": {"a": "b"}, "context_management": None, "best_of": 1}
    fields |= {"stream_options": {"include_usage": True}, "response_format": {"type": "text"}}
    if dialect in GREPS:
        fields["tools"] = [GREPS[dialect] | {"defer_loading": False, "cache_control": {"a": 1}}]
    assert reported(hermes, *asking(dialect, hermes.cue("Yes."), **fields)) == {}


def test_a_reply_that_is_sent_back_as_it_came_is_no_departure(hermes):
    ask, after = {"role": "user", "content": hermes.cue(THINK_SAY_CALL)}, hermes.cue("Yes.")
    items = respond(hermes, input=[ask], tools=[RESPONSES_GREP])["output"]
    result = {"type": "function_call_output", "call_id": items[-1]["call_id"], "output": after}
    body = {"input": [ask, *items, result], "tools": [RESPONSES_GREP]}
    assert reported(hermes, RESPONSES, body) == {}
    blocks = message(hermes, messages=[ask], tools=[MESSAGES_GREP])["content"]
    result = {"type": "tool_result", "tool_use_id": blocks[-1]["id"], "content": after}
    turns = [ask, {"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
    body = {"messages": turns, "tools": [MESSAGES_GREP], "max_tokens": 99}
    assert reported(hermes, MESSAGES, body) == {}


SOUND = {"type": "input_audio"}


def loop(dialect, arguments, output, *later):
    """A question, a call and its result."""
    function = {"name": "grep", "arguments": arguments}
    use = {"type": "tool_use", "id": "a", "name": "grep", "input": arguments}
    history = {
        "chat": [
            {"role": "assistant", "tool_calls": [{"id": "a", "function": function}]},
            {"role": "tool", "tool_call_id": "a", "content": output},
        ],
        "responses": [
            {"type": "function_call", "call_id": "a", **function},
            {"type": "function_call_output", "call_id": "a", "output": output},
        ],
        "messages": [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [{"type": "tool_result", "content": output}]},
        ],
    }[dialect]
    path, body = asking(dialect, "Go.", tools=[GREPS[dialect]])
    field = "input" if dialect == "responses" else "messages"
    return path, body | {field: [*body[field], *history, *later]}


def with_cue(server, body):
    return json.loads(json.dumps(body).replace("CUE", server.cue("Yes.")))


@pytest.mark.parametrize("dialect", GREPS)
def test_a_tools_audio_becomes_a_note_and_a_users_is_refused(hermes, dialect):
    parts = [SOUND, {"type": "text", "text": "CUE"}]
    shown, kind = {"role": "user", "content": parts}, SOUND["type"]
    for path, body in loop(dialect, {}, parts), loop(dialect, {}, "See.", shown):
        assert f"[{kind} left out: " in prompt_of(hermes, path, body)
        assert reported(hermes, path, with_cue(hermes, body)) == {"left-out": kind}
    # The very same message, which is in the cache by now.
    post(hermes, *loop(dialect, {}, "See.", shown, {"role": "user", "content": hermes.cue("So.")}))
    done = {"role": "assistant", "content": "Seen."}
    refusal = post(hermes, *loop(dialect, {}, "See.", done, shown), 400)
    assert "is not supported" in refusal["error"]["message"]


@pytest.mark.parametrize("dialect", GREPS)
@pytest.mark.parametrize("arguments", ["{path: Bre", "[17, 19]", "null"])
def test_broken_past_arguments_stay_and_are_named(hermes, dialect, arguments):
    path, body = loop(dialect, arguments, "CUE")
    assert json.dumps({"INVALID_ARGUMENTS": arguments}) in prompt_of(hermes, path, body)
    assert reported(hermes, path, with_cue(hermes, body)) == {"changed": "arguments"}
    assert reported(hermes, path, with_cue(hermes, loop(dialect, " ", "CUE")[1])) == {}


@pytest.mark.parametrize("dialect", GREPS)
def test_a_field_inside_a_known_message_is_named_again(hermes, dialect):
    sealed = {"type": "redacted_thinking", "data": "c2VhbGVk"}
    done = {"role": "assistant", "content": [sealed, {"type": "text", "text": "So."}], "mood": 1}
    path, body = loop(dialect, {}, "Oh.", done, {"role": "user", "content": "CUE"})
    field = "input" if dialect == "responses" else "messages"
    named = f"{field}.content.redacted_thinking, {field}.mood"
    assert reported(hermes, path, with_cue(hermes, body)) == {"ignored": named}


def test_what_a_stored_history_lacks_is_named_again(hermes):
    parts = [SOUND, {"type": "text", "text": hermes.cue("Yes.")}]
    earlier = post(hermes, *loop("responses", "{oh", parts))["id"]
    body = {"previous_response_id": earlier, "input": hermes.cue("No.")}
    assert reported(hermes, RESPONSES, body) == {"left-out": "input_audio", "changed": "arguments"}


def test_a_response_that_is_too_large_to_store_says_so(stand_in):
    with serving(stand_in("hermes"), "--store-max-mb", 1) as server:
        body = {"input": server.cue("Yes."), "metadata": {"a": " " * 2_000_000}}
        assert headers_of(server, RESPONSES, body) == {"ignored": "store"}
        assert [respond(server, stream, **body)["store"] for stream in (False, True)] == [False] * 2


def test_counts_the_log_and_the_metrics_have_them_too(hermes):
    before = hermes.metric("toolwire_departures_total", kind="ignored")
    more = {"tools": [{"type": "web_search_20250305"}, MESSAGES_GREP], "odd\r\nkey": 1}
    body = {"messages": [{"role": "user", "content": "Hi."}]}
    expected = {"ignored": "odd%0D%0Akey", "left-out": "web_search_20250305"}
    with logging_of(hermes, "ignored=odd%0D%0Akey"):
        assert headers_of(hermes, f"{MESSAGES}/count_tokens", body | more) == expected
    assert (
        headers_of(hermes, "/tokenize", body | more | {"tools": [more["tools"][0], CHAT_GREP]})
        == expected
    )
    wait_until(lambda: not hermes.metric("toolwire_open_requests"))
    assert hermes.metric("toolwire_departures_total", kind="ignored") == before + 2


def test_one_that_arises_while_generating_is_not_lost(hermes):
    for stream in False, True:
        cue = hermes.cue(f"Like so:\n```sh\nls\n{call('rm_all')}", call(**CATS))
        path, body = asking("chat", cue, tools=[CHAT_GREP], stream=stream)
        response = hermes.send("POST", path, body)
        told = response.read().decode() if stream else str(response.headers)
        assert "x-toolwire-changed: output" in told


@pytest.mark.parametrize("dialect", ["responses", "messages"])
def test_the_console_opens_a_request_that_an_earlier_release_served(hermes, dialect):
    body = asking(dialect, "Hi.", **SEARCHES[dialect], guided_regex="a+")[1]
    opened = post(hermes, f"/console/as-chat?dialect={dialect}", body)
    assert opened["left_out"] == [body["tools"][0]["type"]]
    assert dialect == "messages" or opened["request"]["structured_outputs"] == {"regex": "a+"}


def test_a_templates_fallback_and_missing_reasoning_are_named(stand_in):
    template = """{% for m in messages %}{% if m.role == 'system' and 'odd' in m.content %}
        {{ raise_exception('no') }}{% endif %}<|im_start|>{{ m.role }}
{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant"""
    with serving(stand_in("hermes"), "--chat-template", template) as server:
        path, body = asking("messages", server.cue("Yes."), system="Be odd.")
        assert reported(server, path, body)["changed"].startswith("template_fallback")
        wait_until(lambda: "template_fallbacks=3" in server.log())
        path, body = asking("chat", server.cue("Yes."), reasoning_effort="high")
        assert reported(server, path, body) == {"ignored": "reasoning"}


@given(
    st.lists(
        st.text(st.characters(exclude_categories=()), min_size=1) | st.text("aä", min_size=50),
        max_size=99,
    )
)
def test_no_subject_breaks_a_header_or_hides_an_image(subjects):
    departures = [Departure("left_out", subject, "") for subject in [*subjects, "image"]]
    listed = departure_headers(departures)["x-toolwire-left-out"]
    assert listed.isascii() and listed.isprintable() and len(listed) < 720
    assert "image" in map(unquote, listed.split(", "))


SEARCHES = {
    "chat": {"web_search_options": {}},
    "responses": {"tools": [{"type": "web_search"}]},
    "messages": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
}


@pytest.mark.parametrize(
    ("dialect", "fields", "cause"),
    [
        *((dialect, fields, "web_search") for dialect, fields in SEARCHES.items()),
        (
            "responses",
            {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
            "shell",
        ),
    ],
)
def test_a_request_that_rests_on_a_hosted_tool_is_refused(hermes, dialect, fields, cause):
    error = post(hermes, *asking(dialect, "Hi.", stream=True, **fields), 400)["error"]
    assert cause in error["message"] and "unsupported_tool" in str(error)


@pytest.mark.parametrize("dialect", GREPS)
def test_min_tokens_is_read_in_every_dialect(hermes, dialect):
    limit = {"max_output_tokens" if dialect == "responses" else "max_tokens": 20}
    path, body = asking(dialect, hermes.cue("Yes."), **limit)
    assert reported(hermes, path, body | {"min_tokens": 1}) == {}
    assert "min_tokens" in post(hermes, path, body | {"min_tokens": 21}, 400)["error"]["message"]
