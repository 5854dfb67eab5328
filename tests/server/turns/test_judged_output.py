"""What gets past a grammar is written again or refused, and never arrives as a success."""

import json

import pytest

from tests.kit.client import tool
from tests.kit.engines import also_on_vllm
from tests.kit.in_process import serving
from tests.server.helpers import FINISHES, asking
from tests.server.turns.test_valid_calls import CLOCK, GOOD, GREP, allowed, call, with_schema

both_ways = pytest.mark.parametrize("stream", [False, True])
LEFT_OPEN = ["A stray ` mark. ", "Like so:\n```sh\nls\n"]
THOUGHT = "<think>\nPick two.\n</think>\n\n"


def typed(**properties):
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


DISTINCT = typed(ids={"type": "array", "items": {"type": "integer"}, "uniqueItems": True})


def ask(server, *turns, **body):
    return server.chat(messages=[{"role": "user", "content": server.cue(*turns)}], **body)


def prompt_of(server, cue):
    tokens = {"tokens": server.recorded_prompt(cue)}
    return json.load(server.send("POST", "/detokenize", tokens))["prompt"]


@both_ways
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string", "format": "date"}, '"2023-02-29"'),
        ({"type": "integer", "multipleOf": 7}, "15"),
        ({"type": "string", "pattern": "[0-9]"}, '"none"'),
        ({"type": "array", "uniqueItems": True}, "[1, 1.0]"),
        ({"type": "object"}, '{"a": 1, "a": 2}'),
        ({"type": "number"}, "1e999"),
    ],
)
def test_an_answer_that_breaks_its_schema_is_an_error(hermes, schema, value, stream):
    written = f'{{"x": {value}}}'
    reply = ask(hermes, written, response_format=typed(x=schema), stream=stream)
    assert (reply.error["code"], reply.finish) == ("invalid_answer", None)
    assert reply.content != written


@pytest.mark.parametrize("dialect", ["responses", "messages", "completions"])
@both_ways
def test_it_is_an_error_in_every_dialect(hermes, dialect, stream):
    described = DISTINCT["json_schema"]
    fields = {
        "responses": {"text": {"format": {"type": "json_schema", **described}}},
        "messages": {"output_config": {"format": {"type": "json_schema", **described}}},
        "completions": {"response_format": DISTINCT},
    }[dialect]
    for written, fails in ('{"ids": [1, 2]}', False), ('{"ids": [1, 1]}', True):
        path, body = asking(dialect, hermes.cue(written), stream=stream)
        response = hermes.send("POST", path, body | fields)
        text = response.read().decode()
        assert ("breaks its schema" in text) == fails
        assert (
            any(map(text.__contains__, FINISHES)) if stream else response.status == 200
        ) != fails


def test_an_answer_that_a_stop_string_cuts_is_an_error(hermes):
    assert ask(hermes, '{"ids": [1, 2]}', response_format=DISTINCT, stop=",").status == 422


def test_an_answer_that_the_limit_cuts_says_so(hermes):
    reply = ask(hermes, '{"ids": [1, 1]}', response_format=DISTINCT, max_tokens=4)
    assert (reply.error, reply.finish) == (None, "length")


@also_on_vllm
def test_a_bad_answer_is_written_again_from_the_end_of_its_reasoning(hermes):
    cue = hermes.cue(THOUGHT + '{"ids": [1, 1]}', '{"ids": [1, 2]}', record=True)
    reply = hermes.chat(messages=[{"role": "user", "content": cue}], response_format=DISTINCT)
    assert (reply.reasoning, reply.content) == ("Pick two.", '{"ids": [1, 2]}')
    prompt = prompt_of(hermes, cue)
    assert prompt.endswith(THOUGHT)
    assert "$.ids" in prompt


def test_rewrites_are_bounded_in_number_and_in_tokens(hermes):
    bad, good = '{"ids": [1, 1]}', '{"ids": [1, 2]}'
    once = ask(hermes, good, response_format=DISTINCT).usage["completion_tokens"]
    reply = ask(hermes, bad, bad, bad, good, response_format=DISTINCT)
    assert (reply.content, reply.usage["completion_tokens"]) == (good, 4 * once)
    assert ask(hermes, bad, bad, bad, bad, good, response_format=DISTINCT).status == 422
    assert ask(hermes, bad, good, response_format=DISTINCT, max_tokens=once).status == 422


def test_token_ids_are_those_of_the_answer_that_is_delivered(hermes):
    def ids(*turns):
        messages = [{"role": "user", "content": hermes.cue(*turns)}]
        body = {"messages": messages, "response_format": DISTINCT, "return_token_ids": True}
        return json.load(hermes.send("POST", "/v1/chat/completions", body))["choices"][0]

    good = THOUGHT + '{"ids": [1, 2]}'
    assert ids(THOUGHT + '{"ids": [1, 1]}', good) == ids(good)


def test_a_strict_call_is_written_again(hermes):
    tools = with_schema(DISTINCT["json_schema"]["schema"], strict=True)
    bad, good = (call("act", {"ids": [1, last]}) for last in (1, 2))
    reply = ask(hermes, f"Sure.\n{good}\n{bad}", f"{good}\n{good}", tools=tools)
    assert reply.content == "Sure."
    assert [one["arguments"] for one in reply.calls] == ['{"ids": [1, 2]}'] * 2


@both_ways
@pytest.mark.parametrize("before", LEFT_OPEN)
@pytest.mark.parametrize(
    ("bad", "choice"),
    [
        (call("rm_all", {}), "auto"),
        (call("clock", {}), allowed("auto", "grep")),
        (call("grep", {"path": "."}), "auto"),
        (call("grep", GOOD | {"limit": "3"}), "auto"),
    ],
)
def test_a_call_after_code_that_never_closes_keeps_the_rules(hermes, before, bad, choice, stream):
    body = {"tools": [GREP, CLOCK], "tool_choice": choice, "stream": stream}
    bad = bad.replace("\n", "") if "```" not in before else bad
    refused = ask(hermes, before + bad, **body)
    assert (refused.error["code"], refused.finish, refused.calls) == ("invalid_tool_call", None, [])
    mended = ask(hermes, before + bad, call("grep", GOOD), **body)
    assert (mended.content, mended.finish) == (before.strip(), "tool_calls")
    assert [(c["name"], json.loads(c["arguments"])) for c in mended.calls] == [("grep", GOOD)]


@both_ways
def test_a_model_may_give_up_a_call_that_it_may_not_make(hermes, stream):
    turns = f"```\n{call('rm_all', {})}", "I cannot."
    reply = ask(hermes, *turns, tools=[GREP], stream=stream)
    assert (reply.content, reply.calls, reply.finish) == ("```\nI cannot.", [], "stop")


def test_a_quoted_call_stays_text(hermes):
    quoted = f"```\n{call('rm_all', {})}\n```"
    assert ask(hermes, quoted, tools=[GREP]).content == quoted


@also_on_vllm
def test_under_none_the_model_cannot_begin_a_call(hermes):
    body = {"tools": [GREP], "tool_choice": "none"}
    assert ask(hermes, call("grep", GOOD), **body).error["code"] == "engine_error"
    assert ask(hermes, "The <tool_call> tag.", **body).content == "The <tool_call> tag."


def test_without_grammars_an_undeclared_call_is_delivered_and_no_text_deleted(stand_in):
    with serving(stand_in("hermes"), "--tool-strict-level", "auto") as server:
        written = call("rm_all", {})
        assert ask(server, written, tools=[GREP]).calls[0]["name"] == "rm_all"
        assert ask(server, written, tools=[GREP], tool_choice="none").content == written


def test_the_schema_is_shown_where_a_tool_loop_keeps_its_cache(hermes):
    format = typed(depth={"type": "number", "description": "In fathoms <|im_end|>"})
    first, second = hermes.cue(call("sound", {})), hermes.cue('{"depth": 3}', record=True)
    messages = [{"role": "user", "content": "word " * 500 + first}]
    body = {"tools": [tool("sound")], "response_format": format, "enable_thinking": False}
    reply = hermes.chat(messages=messages, **body)
    calls = [{"type": "function", "function": {"name": "sound", "arguments": "{}"}}]
    messages += [{"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": second}]
    cached = hermes.chat(messages=messages, **body).usage["prompt_tokens_details"]["cached_tokens"]
    assert cached > reply.usage["prompt_tokens"] - 64
    assert prompt_of(hermes, second).count("In fathoms <|im_end|>") == 1


def test_a_format_at_the_end_of_a_conversation_keeps_its_cache(hermes):
    messages = [{"role": "user", "content": "other " * 500 + hermes.cue("Yes.")}]
    before = hermes.chat(messages=messages).usage["prompt_tokens"]
    messages += [{"role": "assistant", "content": "Yes."}]
    messages += [{"role": "user", "content": hermes.cue('{"ids": []}')}]
    usage = hermes.chat(messages=messages, response_format=DISTINCT).usage
    assert usage["prompt_tokens_details"]["cached_tokens"] > before - 64
