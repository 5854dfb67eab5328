"""Speak Responses and Messages over plain HTTP, and check each reply as a strict client does."""

import functools
import json

import anthropic
import openai
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

SCHEMA = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "pattern": {"type": "string"}},
    "required": ["path", "pattern"],
}
GREP = {"name": "grep", "description": "Search files."}
CHAT_GREP = {"type": "function", "function": GREP | {"parameters": SCHEMA}}
RESPONSES_GREP = {"type": "function", **GREP, "parameters": SCHEMA}
MESSAGES_GREP = GREP | {"input_schema": SCHEMA}
CATS, DOGS = {"path": ".", "pattern": "cät"}, {"path": "docs", "pattern": 'dog "\\n'}

_RESPONSES_EVENT = TypeAdapter(ResponseStreamEvent)
_MESSAGES_EVENT = TypeAdapter(anthropic.types.RawMessageStreamEvent)


def call(name="grep", /, **arguments):
    written = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"<tool_call>\n{written}\n</tool_call>"


THINK_SAY_CALL = f"<think>\nSearch.\n</think>\n\nLooking.\n{call(**CATS)}\n{call(**DOGS)}"


def openai_client(server):
    return openai.OpenAI(base_url=server.base_url, api_key="dummy", max_retries=0)


def anthropic_client(server):
    return anthropic.Anthropic(base_url=server.url, api_key="dummy", max_retries=0)


def post(server, path, body, status=200, headers=None):
    response = server.send("POST", path, body, headers)
    text = response.read()
    assert response.status == status, text
    return json.loads(text)


@functools.cache
def too_long(server):
    """Each digit is a token."""
    return "1" * post(server, "/tokenize", {"prompt": ""})["max_model_len"]


def prompt_of(server, path, body):
    """The ids that reached the engine. The body holds CUE where a cue is to stand."""
    cue = server.cue("Done.", record=True)
    post(server, path, json.dumps(body).replace("CUE", cue).encode())
    ids = server.recorded_prompt(cue)
    return post(server, "/detokenize", {"tokens": ids})["prompt"].replace(cue, "CUE")


def events_of(server, path, body):
    response = server.send("POST", path, body | {"stream": True})
    text = response.read().decode()
    assert response.status == 200, text
    assert response.getheader("Content-Type").startswith("text/event-stream")
    return named_events(text)


def named_events(text):
    events = []
    for block in text.removesuffix("\n\n").split("\n\n"):
        name, data = (line for line in block.split("\n") if not line.startswith(":"))
        events.append(json.loads(data.removeprefix("data: ")))
        assert name == f"event: {events[-1]['type']}"
    return events


def respond(server, stream=False, **body):
    if stream:
        return fold_response(events_of(server, "/v1/responses", body))
    response = post(server, "/v1/responses", body)
    Response.model_validate(response)
    return response


def fold_response(events):
    """The last event's response, once the events before it are shown to add up to it."""
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert [event["type"] for event in events[:2]] == ["response.created", "response.in_progress"]
    done, text, opened = [], "", None
    for event in events:
        _RESPONSES_EVENT.validate_python(event)
        if event["type"] == "response.output_item.added":
            assert opened is None
            opened, text = event["item"], ""
        if "output_index" in event:
            identity = event.get("item_id") or event["item"]["id"]
            assert (event["output_index"], identity) == (len(done), opened["id"])
        text += event.get("delta", "")
        if event["type"] == "response.output_item.done":
            done.append(event["item"])
            opened = None
            has_deltas = "name" in done[-1] or "content" in done[-1]
            assert said(done[-1]) == text or done[-1]["status"] == "incomplete" or not has_deltas
    response = events[-1]["response"]
    assert (opened, events[-1]["type"]) == (None, f"response.{response['status']}")
    assert response["output"] == [
        i for i in done if "call_id" not in i or i["status"] == "completed"
    ]
    return response


def said(item):
    parts = item.get("content")
    return parts[0]["text"] if parts else item.get("arguments", item.get("input"))


def message(server, stream=False, **body):
    body = {"max_tokens": 1000} | body
    if stream:
        return fold_message(events_of(server, "/v1/messages", body))
    reply = post(server, "/v1/messages", body)
    anthropic.types.Message.model_validate(reply)
    return reply


def fold_message(events):
    start, *middle, delta, stop = [event for event in events if event["type"] != "ping"]
    assert (delta["type"], stop["type"]) == ("message_delta", "message_stop")
    for event in start, *middle, delta:
        _MESSAGES_EVENT.validate_python(event)
    blocks, block = [], None
    for event in middle:
        assert event["index"] == len(blocks)
        if event["type"] == "content_block_start":
            block = event["content_block"] | {"partial_json": ""}
        elif event["type"] == "content_block_delta":
            (field,) = event["delta"].keys() - {"type"}
            block[field] += event["delta"][field]
        else:
            if (arguments := block.pop("partial_json")).endswith("}"):
                block["input"] = json.loads(arguments)
            blocks.append(block)
            block = None
    return start["message"] | delta["delta"] | {"content": blocks, "usage": delta["usage"]}
