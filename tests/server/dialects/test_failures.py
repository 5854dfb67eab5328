"""Output that breaks a promise ends as an error in each official SDK, and is not stored."""

import anthropic
import openai
import pytest

from tests.server.dialects.kit import anthropic_client, call, openai_client

UNIQUE = {"type": "object", "properties": {"ids": {"type": "array", "uniqueItems": True}}}
ACT = {"name": "act", "strict": True}


@pytest.fixture
def asked(hermes):
    return [{"role": "user", "content": hermes.cue(f"Now.\n{call('act', ids=[1, 1])}")}]


def test_chat(hermes, asked):
    tools = [{"type": "function", "function": ACT | {"parameters": UNIQUE}}]
    chat, reasons = openai_client(hermes).chat.completions, set()
    with pytest.raises(openai.APIError, match="breaks its schema"):
        for chunk in chat.create(model="", messages=asked, tools=tools, stream=True):
            reasons.add(chunk.choices[0].finish_reason)
    assert reasons == {None}


def test_responses(hermes, asked):
    responses, events = openai_client(hermes).responses, []
    tools = [{"type": "function", "parameters": UNIQUE, **ACT}]
    with pytest.raises(openai.APIError, match="breaks its schema"):
        events += responses.create(input=asked, tools=tools, stream=True)
    done = [event.item.type for event in events if event.type == "response.output_item.done"]
    assert "function_call" not in done
    with pytest.raises(openai.NotFoundError):
        responses.retrieve(events[0].response.id)


def test_messages(hermes, asked):
    body = {"model": "", "max_tokens": 99, "tools": [ACT | {"input_schema": UNIQUE}]}
    with (
        pytest.raises(anthropic.APIStatusError, match="breaks its schema"),
        anthropic_client(hermes).messages.stream(messages=asked, **body) as stream,
    ):
        stream.get_final_message()
