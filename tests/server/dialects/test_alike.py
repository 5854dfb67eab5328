"""What holds alike in Chat Completions, Responses and Messages."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.dialects.kit import (
    CATS,
    CHAT_GREP,
    DOGS,
    MESSAGES_GREP,
    RESPONSES_GREP,
    THINK_SAY_CALL,
    call,
    events_of,
    message,
    openai_client,
    post,
    prompt_of,
    respond,
    said,
    too_long,
)
from tests.server.helpers import logging_of

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
both_ways = pytest.mark.parametrize("stream", [False, True])
each_dialect = pytest.mark.parametrize("path", [CHAT, RESPONSES, MESSAGES])


def user(content):
    return {"role": "user", "content": content}


def asking(path, text, **more):
    fields = {"input": text} if path == RESPONSES else {"messages": [user(text)], "max_tokens": 999}
    return fields | more


def as_chat(system, turns):
    messages = [{"role": "system", "content": system}]
    for number, (question, thought, text, calls) in enumerate(turns):
        ids = [f"c{number}_{at}" for at in range(len(calls))]
        listed = [
            {"id": id, "function": {"name": "grep", "arguments": json.dumps(arguments)}}
            for id, (arguments, _) in zip(ids, calls, strict=True)
        ]
        answer = {"role": "assistant", "content": text, "reasoning": thought, "tool_calls": listed}
        messages += [user(question), answer]
        for id, (_, output) in zip(ids, calls, strict=True):
            messages.append({"role": "tool", "tool_call_id": id, "content": output})
    return {"messages": messages, "tools": [CHAT_GREP]}


def as_responses(chat):
    system, *rest = chat["messages"]
    items = []
    for one in rest:
        if one["role"] == "tool":
            output = {"call_id": one["tool_call_id"], "output": one["content"]}
            items.append({"type": "function_call_output", **output})
            continue
        if one.get("reasoning"):
            content = [{"type": "reasoning_text", "text": one["reasoning"]}]
            items.append({"type": "reasoning", "summary": [], "content": content})
        if one["content"] or not one.get("tool_calls"):
            items.append({"role": one["role"], "content": one["content"]})
        for past in one.get("tool_calls", []):
            items.append({"type": "function_call", "call_id": past["id"], **past["function"]})
    return {"instructions": system["content"], "input": items, "tools": [RESPONSES_GREP]}


def as_messages(chat):
    system, *rest = chat["messages"]
    messages = []
    for one in rest:
        role, blocks = "assistant" if one["role"] == "assistant" else "user", []
        if one.get("reasoning"):
            blocks.append({"type": "thinking", "thinking": one["reasoning"], "signature": ""})
        if one["role"] == "tool":
            output = {"tool_use_id": one["tool_call_id"], "content": one["content"]}
            blocks.append({"type": "tool_result", **output})
        elif one["content"] or not one.get("tool_calls"):
            blocks.append({"type": "text", "text": one["content"]})
        for past in one.get("tool_calls", []):
            arguments = json.loads(past["function"]["arguments"])
            blocks.append(
                {"type": "tool_use", "id": past["id"], "name": "grep", "input": arguments}
            )
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    body = {"system": system["content"], "messages": messages, "tools": [MESSAGES_GREP]}
    return body | {"max_tokens": 999}


def assert_one_prompt(server, system, turns):
    cue, prompts = server.cue("Done.", record=True, per_step=9), []
    *earlier, (question, thought, text, calls) = turns
    chat = as_chat(system, [*earlier, (question, thought, text, [*calls, (CATS, cue)])])
    for path, body in (CHAT, chat), (RESPONSES, as_responses(chat)), (MESSAGES, as_messages(chat)):
        post(server, path, body)
        prompts.append(server.recorded_prompt(cue))
    assert prompts[0] == prompts[1] == prompts[2]


WORDS = ["a", " ", "\n", "ä😀", '"', "\\", "</think>", "<|im_end|>", "<tool_call>"]
texts = st.lists(st.sampled_from(WORDS), max_size=4).map("".join)
arguments = st.fixed_dictionaries({"path": texts, "pattern": texts})
turns = st.tuples(texts, texts, texts, st.lists(st.tuples(arguments, texts), max_size=3))


@pytest.mark.parametrize("family", ["hermes", "qwen-xml"])
@settings(max_examples=25)
@given(system=texts.filter(bool), turns=st.lists(turns, min_size=1, max_size=3))
def test_one_conversation_gives_the_same_prompt_ids(shared_server, family, system, turns):
    assert_one_prompt(shared_server(family), system, turns)


@settings(max_examples=15)
@given(
    thought=st.sampled_from(["", "<think>\nHm, ä.\n</think>\n\n"]),
    text=st.sampled_from(["", "Looking.\n"]),
    calls=st.lists(arguments.filter(lambda given: "<|" not in str(given)), max_size=3),
    per_step=st.integers(1, 40),
)
def test_one_output_gives_the_same_calls(hermes, thought, text, calls, per_step):
    cue = hermes.cue(thought + text + "\n".join(call(**one) for one in calls), per_step=per_step)
    expected = "Hm, ä." if thought else "", text.strip(), calls
    for stream in False, True:
        chat = hermes.chat(messages=[user(cue)], tools=[CHAT_GREP], stream=stream)
        given = [json.loads(one["arguments"]) for one in chat.calls]
        assert (chat.reasoning, chat.content, given) == expected

        items = respond(hermes, stream, input=cue, tools=[RESPONSES_GREP])["output"]
        prose = {item["type"]: said(item) for item in items}
        given = [json.loads(said(item)) for item in items if "call_id" in item]
        assert (prose.get("reasoning", ""), prose.get("message", ""), given) == expected

        blocks = message(hermes, stream, messages=[user(cue)], tools=[MESSAGES_GREP])["content"]
        prose = {block["type"]: block.get(block["type"]) for block in blocks}
        given = [block["input"] for block in blocks if "input" in block]
        assert (prose.get("thinking", ""), prose.get("text", ""), given) == expected


@pytest.mark.parametrize(
    ("path", "off", "on"),
    [
        (CHAT, {"reasoning_effort": "none"}, {"reasoning_effort": "low"}),
        (CHAT, {"thinking": {"type": "disabled"}}, {"reasoning": {"enabled": True}}),
        (RESPONSES, {"reasoning": {"effort": "none"}}, {"reasoning": {"effort": "max"}}),
        (
            MESSAGES,
            {"thinking": {"type": "disabled"}, "output_config": {"effort": "high"}},
            {"thinking": {"type": "enabled", "budget_tokens": 1024}},
        ),
    ],
)
def test_each_spelling_moves_the_thinking_switch(hermes, path, off, on):
    assert prompt_of(hermes, path, asking(path, "CUE", **off)).endswith("<think>\n\n</think>\n\n")
    assert prompt_of(hermes, path, asking(path, "CUE", **on)).endswith("assistant\n")


@pytest.mark.parametrize(
    ("path", "function", "hosted"),
    [
        (CHAT, CHAT_GREP, {"type": "web_search"}),
        (RESPONSES, RESPONSES_GREP, {"type": "web_search", "search_context_size": "low"}),
        (MESSAGES, MESSAGES_GREP, {"type": "web_search_20250305", "name": "web_search"}),
    ],
)
@both_ways
def test_hosted_tools_are_left_out_and_reported(hermes, path, function, hosted, stream):
    tools = [hosted, function, {"type": "odd\r\nname ä"}]
    body = asking(path, hermes.cue(call(**CATS)), tools=tools, stream=stream)
    reported = f"{hosted['type']}, odd%0D%0Aname%20%C3%A4"
    with logging_of(hermes, reported):
        response = hermes.send("POST", path, body)
        assert (response.status, response.getheader("x-toolwire-left-out")) == (200, reported)
        assert b"grep" in response.read()
    assert "web_search" not in prompt_of(hermes, path, asking(path, "CUE", tools=tools))


@each_dialect
def test_an_overflow_is_worded_as_agents_expect(hermes, path):
    error = post(hermes, path, asking(path, too_long(hermes)), 400)["error"]
    assert error["message"].startswith("prompt is too long: ")
    assert error["type"] == "invalid_request_error"
    assert path == MESSAGES or error["code"] == "context_length_exceeded"


def test_an_overflow_fails_a_responses_stream(hermes):
    *_, failed = events_of(hermes, RESPONSES, {"input": too_long(hermes)})
    assert failed["type"] == "response.failed"
    assert failed["response"]["error"]["code"] == "context_length_exceeded"


@both_ways
def test_chat_takes_the_old_function_fields(hermes, stream):
    cue = hermes.cue(call(**CATS))
    body = {"model": "any", "messages": [user(cue)], "functions": [CHAT_GREP["function"]]}
    chats = openai_client(hermes).chat.completions
    if stream:
        with chats.stream(**body, function_call={"name": "grep"}) as events:
            (choice,) = events.get_final_completion().choices
    else:
        (choice,) = chats.create(**body).choices
    old = choice.message.function_call
    assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)
    assert (old.name, json.loads(old.arguments)) == ("grep", CATS)
    answer = {"role": "assistant", "function_call": {"name": "grep", "arguments": old.arguments}}
    history = [user("Go."), answer, {"role": "function", "name": "grep", "content": "CUE"}]
    text = prompt_of(hermes, CHAT, body | {"messages": history})
    assert call(**CATS) in text
    assert "<tool_response>\nCUE\n</tool_response>" in text


@both_ways
@pytest.mark.parametrize(
    ("begun", "output", "reasoning", "content"),
    [
        ("The answer is", " 42.", "", " 42."),
        ("The ans", "wer", "", "wer"),
        ("<think>\nI", " see.\n</think>\n\n42.", " see.", "42."),
        ("<think>\nI see.", "\n</think>\n\n42.", "", "42."),
    ],
)
def test_chat_continues_a_final_message(hermes, stream, begun, output, reasoning, content):
    messages = [user(hermes.cue(output)), {"role": "assistant", "content": begun}]
    reply = hermes.chat(messages=messages, continue_final_message=True, stream=stream)
    assert (reply.reasoning, reply.content) == (reasoning, content)


@both_ways
def test_chat_returns_token_ids(hermes, stream):
    cue = hermes.cue(THINK_SAY_CALL, record=True)
    body = {"model": "any", "messages": [user(cue)], "tools": [CHAT_GREP], "stream": stream}
    reply = openai_client(hermes).chat.completions.create(
        **body, extra_body={"return_token_ids": True}
    )
    chunks = list(reply) if stream else [reply]
    ids = [i for chunk in chunks for i in getattr(chunk.choices[0], "token_ids", [])]
    assert chunks[0].prompt_token_ids == hermes.recorded_prompt(cue)
    assert post(hermes, "/detokenize", {"tokens": ids})["prompt"] == THINK_SAY_CALL + "<|im_end|>"


def test_an_image_in_a_chat_result_becomes_a_note(hermes):
    parts = [{"type": "text", "text": "CUE"}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    text = prompt_of(hermes, CHAT, as_chat("Hi.", [("Go.", "", "", [(DOGS, parts)])]))
    assert "CUE\n[image_url left out: this model reads only text]" in text
