"""Agent frameworks, on every dialect that each one speaks."""

import asyncio
import functools
import operator

import pytest

from tests.server.dialects.kit import too_long

each_dialect = pytest.mark.parametrize("dialect", ["chat", "responses", "messages"])


@pytest.mark.parametrize("dialect", ["chat", "responses"])
def test_agents_sdk(hermes, loop, dialect):
    import agents
    from openai import AsyncOpenAI

    async def run():
        kind = (
            agents.OpenAIChatCompletionsModel if dialect == "chat" else agents.OpenAIResponsesModel
        )
        async with AsyncOpenAI(base_url=hermes.base_url, api_key="dummy") as client:
            tools = [agents.function_tool(loop.grep)]
            agent = agents.Agent("finder", model=kind("any", client), tools=tools)
            config = agents.RunConfig(tracing_disabled=True)
            result = agents.Runner.run_streamed(agent, loop.question, run_config=config)
            async for _ in result.stream_events():
                pass
        return result.final_output

    loop.check(asyncio.run(run()))


def langchain_model(server, dialect):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    if dialect == "messages":
        return ChatAnthropic(model="any", base_url=server.url, api_key="dummy")
    options = {"use_responses_api": dialect == "responses", "stream_usage": True}
    return ChatOpenAI(model="any", base_url=server.base_url, api_key="dummy", **options)


@each_dialect
def test_langchain(hermes, loop, dialect):
    from langchain_core.tools import tool

    grep, messages = tool(loop.grep), [("user", loop.question)]
    model = langchain_model(hermes, dialect).bind_tools([grep])
    for _ in range(2):
        reply = functools.reduce(operator.add, model.stream(messages))
        messages += [reply, *map(grep.invoke, reply.tool_calls)]
    loop.check(reply.text, keeps_reasoning=dialect != "chat")
    assert reply.usage_metadata["input_tokens"] == len(hermes.recorded_prompt(loop.cue))


@each_dialect
def test_langchain_recognises_an_overflow(hermes, dialect):
    from langchain_core.exceptions import ContextOverflowError

    with pytest.raises(ContextOverflowError):
        list(langchain_model(hermes, dialect).stream(too_long(hermes)))


def pydantic_ai_agent(server, dialect, **options):
    from pydantic_ai import Agent
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.anthropic import AnthropicProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    if dialect == "messages":
        provider = AnthropicProvider(base_url=server.url, api_key="dummy")
        return Agent(AnthropicModel("any", provider=provider), **options)
    kind = OpenAIChatModel if dialect == "chat" else OpenAIResponsesModel
    provider = OpenAIProvider(base_url=server.base_url, api_key="dummy")
    return Agent(kind("any", provider=provider), **options)


async def streamed_run(agent, question):
    async def listen(context, events):
        async for _ in events:
            pass

    async with agent:
        return (await agent.run(question, event_stream_handler=listen)).output


@each_dialect
def test_pydantic_ai(hermes, loop, dialect):
    agent = pydantic_ai_agent(hermes, dialect, tools=[loop.grep])
    loop.check(asyncio.run(streamed_run(agent, loop.question)))


@each_dialect
def test_pydantic_ai_recognises_an_overflow(hermes, dialect):
    from pydantic_ai.exceptions import ModelContextWindowExceededError

    with pytest.raises(ModelContextWindowExceededError):
        asyncio.run(streamed_run(pydantic_ai_agent(hermes, dialect), too_long(hermes)))
