"""Tools that a vendor defines and the client runs, held against the SDKs' own types."""

import pytest
from anthropic.types import beta
from openai.types import responses
from pydantic import TypeAdapter

from tests.server.dialects.kit import call, events_of, message, prompt_of, respond
from tests.server.dialects.test_sdk_types import by_type

both_ways = pytest.mark.parametrize("stream", [False, True])
RESPONSES_TOOLS, MESSAGES_TOOLS = by_type(responses.ToolParam), by_type(beta.BetaToolUnionParam)
CLICK = {"type": "click", "button": "left", "x": 3, "y": 4}
PATCH = {"type": "update_file", "path": "a.py", "diff": "@@\n-a\n+b\n"}
SCREENSHOT = {"output": {"type": "computer_screenshot", "image_url": "data:,"}}
RAN = {"stdout": "fine", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
CALLS = {
    "shell": ("shell", {"commands": ["ls"]}, {"output": [RAN]}, "fine"),
    "local_shell": ("local_shell", {"command": ["ls", "-l"]}, {"output": "fine"}, "fine"),
    "apply_patch": ("apply_patch", PATCH, {"status": "failed"}, "[failed]"),
    "computer": ("computer", CLICK, SCREENSHOT, "image left out"),
    "computer_use_preview": ("computer", CLICK, SCREENSHOT, "image left out"),
}


@both_ways
@pytest.mark.parametrize("kind", CALLS)
def test_a_responses_call_comes_in_its_tools_shape_and_reads_back(hermes, kind, stream):
    name, arguments, result, shown = CALLS[kind]
    tools, said = [RESPONSES_TOOLS[kind]], call(name, **arguments)
    choice = "required" if kind == "local_shell" else {"type": kind}
    first = respond(hermes, stream, input=hermes.cue(said), tools=tools, tool_choice=choice)
    (item,) = first["output"]
    given = item.get("action") or item.get("operation") or item["actions"][0]
    assert item["type"] == f"{name}_call" and arguments.items() <= given.items()
    answer = [{"type": f"{name}_call_output", "call_id": item["call_id"], **result}]
    answer.append({"role": "user", "content": "CUE"})
    dumped = TypeAdapter(responses.ResponseOutputItem).validate_python(item).model_dump()
    for history in (
        {"previous_response_id": first["id"], "input": answer},
        {"input": [{"role": "user", "content": "Go."}, dumped, *answer]},
    ):
        prompt = prompt_of(hermes, "/v1/responses", history | {"tools": tools})
        assert shown in prompt.rpartition("<tool_response>")[2]
        assert all(f'"{key}": ' in prompt.rpartition("<tool_call>")[2] for key in arguments)
    assert said in prompt_of(hermes, "/v1/responses", {"input": [item, *answer], "tools": tools})


def test_a_call_that_is_cut_off_is_never_announced(hermes):
    cue = hermes.cue(call("shell", commands=["rm -r build/old/one/two/three/four/five/six"]))
    body = {"input": cue, "tools": [{"type": "shell"}], "max_output_tokens": 20}
    *_, last = events = events_of(hermes, "/v1/responses", body)
    assert (len(events), last["type"], last["response"]["output"]) == (3, "response.incomplete", [])


def test_a_call_that_lacks_what_its_operation_needs_is_an_error(hermes):
    cue = hermes.cue(call("apply_patch", type="create_file", path="a.py"))
    body = {"input": cue, "tools": [{"type": "apply_patch"}]}
    assert hermes.send("POST", "/v1/responses", body).status in (422, 500)


def test_a_shells_skills_are_named_to_the_model(hermes):
    skill = {"name": "tides", "description": "Read tide tables.", "path": "/skills/tides"}
    tools = [{"type": "shell", "environment": {"type": "local", "skills": [skill]}}]
    prompt = prompt_of(hermes, "/v1/responses", {"input": "CUE", "tools": tools})
    assert all(text in prompt for text in skill.values())


INPUTS = {
    "bash": {"command": "ls"},
    "text_editor": {"command": "str_replace", "path": "a", "old_str": "b", "new_str": "c"},
    "memory": {"command": "view", "path": "/memories"},
    "computer": {"action": "type", "text": "hello"},
    "wait": {"timeout_seconds": 5},
}


@pytest.mark.parametrize("kind", [k for k in MESSAGES_TOOLS if k.rpartition("_")[0] in INPUTS])
def test_a_messages_call_is_a_use_of_that_tool(hermes, kind):
    tool, arguments = MESSAGES_TOOLS[kind], INPUTS[kind.rpartition("_")[0]]
    messages = [{"role": "user", "content": hermes.cue(call(tool["name"], **arguments))}]
    for stream in False, True:
        (block,) = message(hermes, stream, messages=messages, tools=[tool])["content"]
        assert (block["type"], block["name"], block["input"]) == (
            "tool_use",
            tool["name"],
            arguments,
        )


def test_the_memory_tool_takes_just_what_the_sdks_commands_need(hermes):
    for command in beta.BetaMemoryTool20250818Command.__origin__.__args__:
        schema = command.model_json_schema()
        needed = {key: 1 if key == "insert_line" else "a" for key in schema["required"]}
        whole = needed | {"command": schema["properties"]["command"]["const"]}
        for lacking in None, *(needed.keys() - {"command"}):
            said = call("memory", **{k: v for k, v in whole.items() if k != lacking})
            tools = [MESSAGES_TOOLS["memory_20250818"] | {"strict": True}]
            body = {"messages": [{"role": "user", "content": hermes.cue(said)}], "tools": tools}
            response = hermes.send("POST", "/v1/messages", body | {"max_tokens": 999})
            assert (response.status == 200) == (lacking is None), response.read()


def test_every_other_tool_in_the_sdks_has_been_decided_on():
    """A new SDK with a new tool fails here. Offer it if the client runs it, or list it."""
    hosted = """code_execution web_search web_fetch advisor tool_search_tool file_search mcp clock
        code_interpreter programmatic_tool_calling image_generation video_read
        browser_toolset computer_toolset"""
    known = (*hosted.split(), "custom", "function", "namespace", "tool_search")
    assert {k for k in RESPONSES_TOOLS if not k.startswith(known)} == set(CALLS)
    assert {k.rpartition("_")[0] for k in MESSAGES_TOOLS if not k.startswith(known)} == set(INPUTS)
