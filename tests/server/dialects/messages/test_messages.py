"""Anthropic's Messages."""

import json

import anthropic
import pytest

from tests.kit.engines import also_on_vllm
from tests.server.dialects.kit import (
    CATS,
    DOGS,
    MESSAGES_GREP,
    THINK_SAY_CALL,
    anthropic_client,
    call,
    events_of,
    message,
    post,
    prompt_of,
)

both_ways = pytest.mark.parametrize("stream", [False, True])
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}
USE = {"type": "tool_use", "id": "toolu_1", "name": "grep", "input": CATS}


def user(content):
    return {"role": "user", "content": content}


def ask(server, output, stream=False, **body):
    return message(server, stream, messages=[user(server.cue(output))], **body)


def prompt(server, *messages, **body):
    return prompt_of(server, "/v1/messages", {"max_tokens": 99, "messages": messages} | body)


@both_ways
def test_thinking_text_and_calls_become_blocks(hermes, stream):
    reply = ask(hermes, THINK_SAY_CALL, stream, tools=[MESSAGES_GREP])
    thinking, text, *calls = reply["content"]
    assert (thinking["thinking"], text["text"]) == ("Search.", "Looking.")
    assert thinking["signature"]
    assert [(block["name"], block["input"]) for block in calls] == [("grep", CATS), ("grep", DOGS)]
    assert len({block["id"] for block in calls}) == 2
    assert reply["stop_reason"] == "tool_use"
    assert reply["usage"]["output_tokens_details"]["thinking_tokens"] > 0


@both_ways
def test_stop_reasons(hermes, stream):
    stopped = ask(hermes, "One, two. END three", stream, stop_sequences=["never", "END"])
    assert (stopped["stop_reason"], stopped["stop_sequence"]) == ("stop_sequence", "END")
    assert stopped["content"][0]["text"] == "One, two."
    cut = ask(hermes, "One two three four", stream, max_tokens=2)
    assert (cut["stop_reason"], cut["usage"]["output_tokens"]) == ("max_tokens", 2)
    assert ask(hermes, "", stream)["content"] == []


def test_a_call_that_the_limit_cuts_is_not_delivered(hermes):
    reply = ask(hermes, call(path="a " * 99, pattern=""), tools=[MESSAGES_GREP], max_tokens=40)
    assert (reply["content"], reply["stop_reason"]) == ([], "max_tokens")


def test_numbers_in_a_call_keep_every_digit(hermes):
    tool = {"name": "add", "input_schema": {"type": "object"}}
    assert ask(hermes, call("add", n=10**30), tools=[tool])["content"][0]["input"] == {"n": 10**30}


@pytest.mark.parametrize(
    ("choice", "calls"),
    [
        ({"type": "auto"}, 2),
        ({"type": "any"}, 2),
        ({"type": "none"}, 0),
    ],
)
def test_tool_choice_admits(hermes, choice, calls):
    output = f"{call(**CATS)}\n{call(**DOGS)}" if calls else "No call."
    reply = ask(hermes, output, tools=[MESSAGES_GREP], tool_choice=choice)
    assert [block["type"] for block in reply["content"]].count("tool_use") == calls


@pytest.mark.parametrize(
    ("choice", "refused"),
    [
        ({"type": "any"}, "No call."),
        ({"type": "tool", "name": "grep"}, call("other")),
        ({"type": "auto", "disable_parallel_tool_use": True}, f"{call(**CATS)}\n{call(**DOGS)}"),
    ],
)
def test_tool_choice_constrains(hermes, choice, refused):
    """The scripted model ignores its grammar, so the engine fails what the grammar forbids."""
    tools = [MESSAGES_GREP, {"name": "other", "input_schema": {"type": "object"}}]
    allowed = ask(hermes, call(**CATS), tools=tools, tool_choice=choice)
    assert allowed["stop_reason"] == "tool_use"
    body = {"max_tokens": 99, "messages": [user(hermes.cue(refused, per_step=99))]}
    response = hermes.send("POST", "/v1/messages", body | {"tools": tools, "tool_choice": choice})
    assert json.load(response)["type"] == "error"


def test_an_error_in_mid_stream_is_an_error_event(hermes):
    body = {"max_tokens": 99, "messages": [user(hermes.cue("Looking. " + call("unknown")))]}
    *_, last = events_of(hermes, "/v1/messages", body | {"tools": [MESSAGES_GREP]})
    assert last["type"] == "error"
    assert last["error"]["message"]


def test_results_come_first_and_say_when_they_failed(hermes):
    content = [{"type": "text", "text": "No such file."}, IMAGE]
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": content, "is_error": True}
    text = prompt(
        hermes,
        user("Find it."),
        {"role": "assistant", "content": [USE]},
        user([{"type": "text", "text": "CUE"}, result]),
    )
    note = "[image left out: this model reads only text]"
    assert f"<tool_response>\nError: No such file.\n{note}\n</tool_response>" in text
    assert text.index("CUE") > text.index("</tool_response>")


@both_ways
def test_omitted_thinking_comes_back_through_its_signature(hermes, stream):
    thinking = {"type": "adaptive", "display": "omitted"}
    blocks = ask(hermes, THINK_SAY_CALL, stream, tools=[MESSAGES_GREP], thinking=thinking)[
        "content"
    ]
    assert blocks[0]["thinking"] == ""
    result = {"type": "tool_result", "tool_use_id": blocks[2]["id"], "content": "CUE"}
    text = prompt(hermes, user("Go."), {"role": "assistant", "content": blocks}, user([result]))
    assert "<think>\nSearch.\n</think>" in text


@both_ways
def test_a_last_assistant_message_is_continued(hermes, stream):
    cue = hermes.cue(" 42.", record=True)
    begun = {"role": "assistant", "content": "The answer is"}
    assert message(hermes, stream, messages=[user(cue), begun])["content"][0]["text"] == " 42."
    assert prompt(hermes, user("CUE"), begun).endswith("The answer is")


@also_on_vllm
def test_counts_agree_and_leave_out_what_was_cached(hermes):
    body = {"system": "Be brief. " * 50, "tools": [MESSAGES_GREP]}
    body["messages"] = [user(hermes.cue("Done."))]
    count = anthropic_client(hermes).beta.messages.count_tokens(model="any", **body).input_tokens
    for stream in False, True:
        usage = message(hermes, stream, **body)["usage"]
        assert usage["input_tokens"] + usage["cache_read_input_tokens"] == count
    assert usage["cache_read_input_tokens"] > 0.9 * count


def claude_code_request(cue, fingerprint):
    cached = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    billing = f"x-anthropic-billing-header: cc_version=2.1.358.{fingerprint}; cc_entrypoint=cli;"
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "additionalProperties": False,
    }
    tool = MESSAGES_GREP | {"input_schema": MESSAGES_GREP["input_schema"] | schema}
    thinking = {"type": "thinking", "thinking": "Search.", "signature": "EqQBCkYIBRgC"}
    found = [{"type": "tool_reference", "tool_name": "grep"}, {"type": "text", "text": cue}]
    return {
        "model": "claude-sonnet-4-6",
        "max_tokens": 32000,
        "metadata": {"user_id": '{"session_id":"1"}'},
        "system": [
            {"type": "text", "text": billing},
            {"type": "text", "text": "You edit code. " * 50, **cached},
        ],
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "tools": [tool | {"strict": True, "defer_loading": True, **cached}, WEB_SEARCH],
        "messages": [
            user([{"type": "text", "text": "<system-reminder>Hi</system-reminder>", **cached}]),
            {"role": "system", "content": [{"type": "text", "text": "Plan mode is off."}]},
            {
                "role": "assistant",
                "content": [{"type": "redacted_thinking", "data": "x"}, thinking, USE],
            },
            user([{"type": "tool_result", "tool_use_id": "toolu_1", "content": found, **cached}]),
        ],
    }


def test_claude_codes_requests_share_their_prefix(hermes):
    cue, prompts = hermes.cue(call(**DOGS), record=True), []
    headers = {"anthropic-version": "2023-06-01", "anthropic-beta": "claude-code-20250219"}
    for fingerprint in "a1b", "c2d":
        body = claude_code_request(cue, fingerprint)
        reply = post(hermes, "/v1/messages?beta=true", body, headers=headers)
        assert reply["content"][0]["input"] == DOGS
        prompts.append(hermes.recorded_prompt(cue))
    assert prompts[0] == prompts[1]
    assert message(hermes, True, **body)["stop_reason"] == "tool_use"
    text = post(hermes, "/detokenize", {"tokens": prompts[0]})["prompt"]
    assert text.startswith("<|im_start|>system\nYou edit code.")
    assert "Plan mode is off." in text


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"messages": [user([IMAGE])]}, "messages[0].content[0]: 'image' is not supported"),
        ({"messages": [user([{"type": "audio"}])]}, "no audio or video"),
        ({"messages": [user([USE])]}, "the role user cannot have a tool_use block"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, "messages[0].role"),
        ({"tool_choice": {"type": "tool"}}, "tool_choice.name"),
        ({"tool_choice": {"type": "tool", "name": "absent"}}, "'absent'"),
        ({"tools": [WEB_SEARCH], "tool_choice": {"type": "any"}}, "hosted tool"),
        ({"tools": [WEB_SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}}, "hosted"),
        ({"output_format": {"type": "json_schema", "schema": {"type": 5}}}, "output_config.format"),
    ],
)
def test_bad_requests_name_their_cause(hermes, body, words):
    reply = post(hermes, "/messages", {"max_tokens": 9, "messages": [user("Hi")]} | body, 400)
    assert (reply["type"], reply["error"]["type"]) == ("error", "invalid_request_error")
    assert words in reply["error"]["message"]


def test_the_sdk_reads_the_model_list_and_its_errors(hermes):
    client = anthropic_client(hermes)
    (listed,) = client.models.list()
    anthropic.types.ModelInfo.model_validate(listed.to_dict())
    assert client.models.retrieve("any").max_input_tokens == listed.max_input_tokens > 0
    with pytest.raises(anthropic.NotFoundError) as caught:
        client.messages.batches.list()
    assert caught.value.body["error"]["type"] == "not_found_error"


def test_a_thread_is_never_continued_without_its_history(hermes):
    body = {"max_tokens": 9, "messages": [user("And?")]}
    body["thread"] = {"type": "continue", "previous_message_id": "msg_1"}
    error = post(hermes, "/v1/messages", body, 404)["error"]
    assert error["details"] == {"error_code": "thread_not_found"}


def changing(kind, name):
    return {
        "role": "system",
        "content": [{"type": kind, "tool": {"type": "tool_reference", "name": name}}],
    }


@pytest.mark.parametrize(
    ("changes", "is_offered"), [(["removal"], False), (["removal", "addition"], True)]
)
def test_the_history_changes_the_tools_in_order(hermes, changes, is_offered):
    messages = [
        {"role": "user", "content": "CUE"},
        *(changing(f"tool_{c}", "grep") for c in changes),
    ]
    body = {"messages": messages, "tools": [MESSAGES_GREP], "max_tokens": 9}
    prompt = prompt_of(hermes, "/v1/messages", body)
    assert prompt.count("Search files.") == prompt.count("no longer be called: grep") == 1
    assert ("called again: grep" in prompt) == is_offered


def test_a_system_message_can_last_for_one_turn(hermes):
    passing = {"role": "system", "content": "Just now.", "clear_at": "next_user_message"}
    asked = [{"role": "user", "content": "CUE"}, passing]
    later = [*asked, {"role": "assistant", "content": "So."}, {"role": "user", "content": "And?"}]
    bodies = ({"messages": messages, "max_tokens": 9} for messages in (asked, later))
    assert ["Just now." in prompt_of(hermes, "/v1/messages", b) for b in bodies] == [True, False]


def test_no_tokens_at_all_only_fill_the_cache(hermes):
    messages = [{"role": "user", "content": f"{hermes.cue('Hi.')} {'warm ' * 200}"}]
    warming = message(hermes, messages=messages, max_tokens=0)
    assert (warming["content"], warming["stop_reason"]) == ([], "max_tokens")
    assert warming["usage"]["output_tokens"] == 0
    assert message(hermes, messages=messages)["usage"]["cache_read_input_tokens"] >= 192


def test_tokenize_counts_the_system_prompt(hermes):
    body = {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [{"role": "user", "content": "Hi"}],
    }
    counted = post(hermes, "/v1/messages/count_tokens", body)["input_tokens"]
    assert post(hermes, "/tokenize", body)["count"] == counted
