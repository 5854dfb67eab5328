"""The vendors' own SDKs, with their stream helpers and parsers."""

import json

import anthropic
import openai
import pydantic
import pytest

from tests.kit.engines import also_on_vllm
from tests.server.dialects.kit import CATS, anthropic_client, openai_client, too_long


class Search(pydantic.BaseModel):
    """Search files."""

    path: str
    pattern: str


GREP = openai.pydantic_function_tool(Search, name="grep")


@also_on_vllm
def test_openai_chat(hermes, loop):
    chats, messages = (
        openai_client(hermes).chat.completions,
        [{"role": "user", "content": loop.question}],
    )
    for _ in range(2):
        with chats.stream(model="any", messages=messages, tools=[GREP]) as stream:
            message = stream.get_final_completion().choices[0].message
        messages.append(message)
        for call in message.tool_calls or []:
            output = loop.grep(**dict(call.function.parsed_arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": output})
    loop.check(message.content)


@pytest.mark.parametrize("stateful", [False, True])
@also_on_vllm
def test_openai_responses(hermes, loop, stateful):
    responses, items, earlier = openai_client(hermes).responses, [], {}
    items.append({"role": "user", "content": loop.question})
    for _ in range(2):
        with responses.stream(model="any", input=items, tools=[GREP], **earlier) as stream:
            deltas = [e.delta for e in stream if e.type == "response.output_text.delta"]
            response = stream.get_final_response()
        assert "".join(deltas) == response.output_text
        items = [] if stateful else [*items, *response.output]
        earlier = {"previous_response_id": response.id} if stateful else {}
        for call in response.output:
            if call.type == "function_call":
                output = loop.grep(**dict(call.parsed_arguments))
                items.append(
                    {"type": "function_call_output", "call_id": call.call_id, "output": output}
                )
    loop.check(response.output_text)


@also_on_vllm
def test_anthropic(hermes, loop):
    runner = anthropic_client(hermes).beta.messages.tool_runner(
        model="any",
        max_tokens=1000,
        messages=[{"role": "user", "content": loop.question}],
        tools=[anthropic.beta_tool(loop.grep)],
        stream=True,
    )
    first, last = [stream.get_final_message() for stream in runner]
    assert (first.stop_reason, last.stop_reason) == ("tool_use", "end_turn")
    loop.check(last.content[0].text)


@also_on_vllm
def test_each_sdk_parses_a_formatted_answer(hermes):
    cue = hermes.cue(f"<think>\nHm.\n</think>\n\n{json.dumps(CATS)}")
    client, messages = openai_client(hermes), [{"role": "user", "content": cue}]
    chat = client.chat.completions.parse(model="any", messages=messages, response_format=Search)
    response = client.responses.parse(model="any", input=cue, text_format=Search)
    message = anthropic_client(hermes).messages.parse(
        model="any", max_tokens=99, messages=messages, output_format=Search
    )
    parsed = chat.choices[0].message.parsed, response.output_parsed, message.parsed_output
    assert parsed == (Search(**CATS),) * 3


def test_the_sdk_raises_on_a_stream_that_overflows(hermes):
    stream = openai_client(hermes).responses.create(
        model="any", input=too_long(hermes), stream=True
    )
    with pytest.raises(openai.APIError, match="prompt is too long") as caught:
        list(stream)
    assert caught.value.code == "context_length_exceeded"
