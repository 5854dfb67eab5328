"""Each adapter in a loop with its real client."""

import asyncio
import json

import pytest

from tests.agent.scripts import add, echo, says_call, says_calls
from toolwire.agent import AnthropicTools, LangChainTools, OpenAITools, Registry

OUTCOMES = [{"output": 5}, {"error": {"code": "tool_error", "message": "OSError: no disk"}}]


def save():
    """Save."""
    raise OSError("no disk")


REGISTRY = Registry([add, echo, save])


@pytest.fixture
def messages(hermes):
    cue = hermes.cue(says_calls(says_call("add", a=2, b=3), says_call("save")), "Five.")
    return [{"role": "user", "content": cue}]


@pytest.mark.parametrize("strict", [False, True])
def test_openai(hermes, messages, strict):
    from openai import OpenAI

    tools = OpenAITools(REGISTRY, ["add@1", "save"], strict=strict)
    client = OpenAI(base_url=hermes.base_url, api_key="dummy")
    request = {"model": hermes.model, "messages": messages, "tools": tools.definitions}
    message = client.chat.completions.create(**request).choices[0].message
    assert [tools.handle(call) for call in message.tool_calls] == OUTCOMES
    messages += [message, *tools.respond(message)]
    assert [item["tool_call_id"] for item in messages[2:]] == [c.id for c in message.tool_calls]
    assert client.chat.completions.create(**request).choices[0].message.content == "Five."


def test_anthropic(hermes, messages):
    from anthropic import Anthropic

    tools = AnthropicTools(REGISTRY, ["add", "save"])
    client = Anthropic(base_url=hermes.url, api_key="dummy")
    request = {"model": hermes.model, "messages": messages, "tools": tools.definitions}
    message = client.messages.create(**request, max_tokens=500)
    messages += [{"role": "assistant", "content": message.content}, *tools.respond(message)]
    blocks = messages[-1]["content"]
    assert [json.loads(block["content"]) for block in blocks] == OUTCOMES
    assert [block["is_error"] for block in blocks] == [False, True]
    answer = client.messages.create(**request, max_tokens=500)
    assert answer.content[-1].text == "Five."
    assert tools.respond(answer) == []


def test_langchain(hermes, messages):
    from langchain_openai import ChatOpenAI

    tools = LangChainTools(REGISTRY, ["add", "save"])
    chat = ChatOpenAI(model=hermes.model, base_url=hermes.base_url, api_key="dummy")
    model = chat.bind_tools(tools.definitions)
    message = model.invoke(messages)
    results = asyncio.run(tools.arespond(message))
    assert [json.loads(result.content) for result in results] == OUTCOMES
    assert [result.status for result in results] == ["success", "error"]
    assert model.invoke([*messages, message, *results]).content == "Five."


@pytest.mark.parametrize(
    ("adapter", "call"),
    [
        (OpenAITools, {"id": "1", "function": {"name": "echo", "arguments": '{"text": "x"}'}}),
        (AnthropicTools, {"id": "1", "name": "echo", "input": {"text": "x"}}),
        (LangChainTools, {"id": "1", "name": "echo", "args": {"text": "x"}}),
    ],
)
def test_a_handler_runs_only_its_own_tools(adapter, call):
    assert adapter(REGISTRY).handle(call) == {"output": "x"}
    assert adapter(REGISTRY, ["add"]).handle(call)["error"]["code"] == "unknown_tool"
