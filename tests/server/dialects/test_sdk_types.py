"""Every item and block that the installed SDKs can send has been decided on.

A new SDK with a new type fails here. Decide what becomes of it, and list it.
"""

import json
import typing
from collections.abc import Iterable

import anthropic.types.beta
import openai.types.beta
import openai.types.chat
import openai.types.responses
import pytest
from typing_extensions import TypeAliasType, get_type_hints, is_typeddict

from tests.server.dialects.kit import post

TEXT = "canary"
SHOWN, APPLIED, LEFT_OUT, NOTED, REFUSED = "shown", "applied", "left out", "noted", "refused"
ITEMS = {
    SHOWN: """message agent_message current_time_reminder function_call function_call_output
        custom_tool_call custom_tool_call_output tool_search_call tool_search_output shell_call
        shell_call_output local_shell_call local_shell_call_output apply_patch_call
        apply_patch_call_output computer_call additional_tools mcp_call mcp_approval_request""",
    APPLIED: "configuration_update reasoning mcp_list_tools",
    LEFT_OUT: """file_search_call web_search_call clock_call
        clock_call_output image_generation_call code_interpreter_call
        multi_agent_call multi_agent_call_output program
        program_output reasoning_deadline video_metadata_call video_metadata_call_output
        video_read_call video_read_call_output""",
    NOTED: "computer_call_output",
    REFUSED: "compaction compaction_trigger item_reference mcp_approval_response",
}
BLOCKS = {
    SHOWN: """text document search_result compaction tool_use tool_result tool_addition
        tool_search_tool_result mcp_tool_use mcp_tool_result""",
    APPLIED: "thinking redacted_thinking tool_removal mcp_tool_listing",
    LEFT_OUT: """server_tool_use web_search_tool_result web_fetch_tool_result advisor_tool_result
        code_execution_tool_result bash_code_execution_tool_result
        text_editor_code_execution_tool_result container_upload fallback""",
    REFUSED: "image",
}
RESULT_BLOCKS = {
    SHOWN: "text document search_result browser_state",
    LEFT_OUT: "image tool_reference",  # The request has no tool of that name.
}
CHAT_PARTS = {SHOWN: "text", REFUSED: "image_url input_audio file"}
# What a sample needs beyond its required fields, to carry text.
MORE = {
    "computer_call": {"action": {"type": "type", "text": TEXT}},
    "document": {"source": {"type": "text", "media_type": "text/plain", "data": TEXT}},
    "compaction": {"content": TEXT},
    "tool_result": {"content": TEXT},
    "mcp_tool_result": {"content": TEXT},
    "apply_patch_call_output": {"output": TEXT},
    "tool_search_call": {"execution": "client", "arguments": {"query": TEXT}},
    "tool_search_output": {"execution": "client"},
    "tool_search_tool_result": {"content": {"error_code": "unavailable", "error_message": TEXT}},
    "tool_addition": {"tool": {"type": "tool_definition", "definition": {"name": TEXT}}},
}


def options(kind):
    origin = typing.get_origin(kind)
    if isinstance(kind, TypeAliasType):
        return options(kind.__value__)
    if origin in (typing.Union, type(int | str)):
        return [option for each in typing.get_args(kind) for option in options(each)]
    return [kind]


def sample(kind):
    """A value with only the required fields, and TEXT wherever a string may stand."""
    kind = options(kind)[0]
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if is_typeddict(kind):
        hints, marked = get_type_hints(kind), get_type_hints(kind, include_extras=True)
        needed = [n for n in hints if n == "type" or "Required[" in str(marked[n])[:30]]
        return {name: sample(hints[name]) for name in needed}
    if origin is typing.Literal:
        return arguments[0]
    if (
        origin and origin is not dict and issubclass(origin, Iterable | typing.Sequence)
    ) or "SequenceNotStr" in str(origin):
        return [sample(arguments[0])]
    return {str: TEXT, int: 1, float: 1.0, bool: False}.get(kind, {TEXT: TEXT})


def by_type(*unions):
    found = {}
    for kind in (option for union in unions for option in options(union)):
        if is_typeddict(kind):
            found.setdefault(sample(kind)["type"], sample(kind))
    return found


def listed_in(*holders):
    contents = (get_type_hints(one)["content"] for holder in holders for one in options(holder))
    lists = (option for content in contents for option in options(content))
    return [typing.get_args(option)[0] for option in lists if typing.get_args(option)]


def user(content):
    return {"role": "user", "content": content}


def with_item(item, cue):
    return "/v1/responses", {"input": [user("Go."), item, user(cue)]}


def with_block(block, cue):
    role = "assistant" if block["type"].endswith(("thinking", "tool_use")) else "user"
    messages = [user("Go."), {"role": role, "content": [block]}, user(cue)]
    return "/v1/messages", {"messages": messages, "max_tokens": 9}


def with_result(block, cue):
    return with_block({"type": "tool_result", "tool_use_id": "a", "content": [block]}, cue)


def with_part(part, cue):
    return "/v1/chat/completions", {"messages": [user([part]), user(cue)]}


beta = anthropic.types.beta
PLACES = {
    "item": (
        ITEMS,
        with_item,
        by_type(
            openai.types.responses.ResponseInputItemParam,
            openai.types.beta.BetaResponseInputItemParam,
        ),
    ),
    "block": (
        BLOCKS,
        with_block,
        by_type(*listed_in(beta.BetaMessageParam, anthropic.types.MessageParam)),
    ),
    "result": (RESULT_BLOCKS, with_result, by_type(*listed_in(beta.BetaToolResultBlockParam))),
    "part": (CHAT_PARTS, with_part, by_type(openai.types.chat.ChatCompletionContentPartParam)),
}


def fate_of(server, place, name):
    _, request, samples = PLACES[place]
    cue = server.cue("Done.", record=True)
    given = samples[name] | (MORE.get(name, {}) if (place, name) != ("item", "compaction") else {})
    response = server.send("POST", *request(given, cue))
    if response.status != 200:
        assert response.status in (400, 404) and json.load(response)["error"]["message"]
        return REFUSED
    if name in (response.getheader("x-toolwire-left-out") or "").split(", "):
        return LEFT_OUT
    prompt = post(server, "/detokenize", {"tokens": server.recorded_prompt(cue)})["prompt"]
    history = prompt.partition("Go.")[2] or prompt
    return NOTED if " left out: " in prompt else SHOWN if TEXT in history else APPLIED


@pytest.mark.parametrize("place", PLACES)
def test_each_type_meets_the_fate_that_was_decided(hermes, place):
    decisions, _, samples = PLACES[place]
    decided = {name: fate for fate, names in decisions.items() for name in names.split()}
    assert {name: fate_of(hermes, place, name) for name in samples} == decided
