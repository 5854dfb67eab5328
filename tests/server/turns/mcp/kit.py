import uuid

import anthropic
import openai

from tests.server.dialects.kit import _RESPONSES_EVENT as EVENT
from tests.server.dialects.kit import call, post

KEY, OTHER_KEY = "dummy-key-one", "dummy-key-two"
NEWEST = ["mcp-client-2026-11-21"]
ODD = "shop__odd_name__35b36687"


def stock(item="tea"):
    return call("shop__stock", item=item)


def order(item="tea"):
    return call("shop__order", item=item)


def odd(kind):
    return call(ODD, kind=kind)


def user(text):
    return {"role": "user", "content": text}


def tool(shop, path="/mcp", **fields):
    named = {"type": "mcp", "server_label": "shop", "server_url": shop.origin + path}
    return named | {"require_approval": "never"} | fields


def fresh():
    """Credentials for which there is no session yet."""
    return {"authorization": uuid.uuid4().hex}


def client(server, key=KEY, **options):
    return openai.OpenAI(base_url=server.base_url, api_key=key, **{"max_retries": 0} | options)


def respond(server, tools, input, stream=False, key=KEY, **body):
    responses = client(server, key).responses
    body |= {"model": "m", "input": input, "tools": tools if isinstance(tools, list) else [tools]}
    if not stream:
        return responses.create(**body)
    events = list(responses.create(**body, stream=True))
    for event in events:
        EVENT.validate_python(event.to_dict())
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert sorted(done, key=lambda item: item.id) == sorted(
        events[-1].response.output, key=lambda item: item.id
    )
    return events[-1].response


def resent(response):
    return [item.to_dict() for item in response.output]


def messages_of(server):
    return anthropic.Anthropic(base_url=server.url, api_key=KEY, max_retries=0).beta.messages


def messages_body(shop, history, toolset=None, **body):
    return {
        "model": "m",
        "messages": [user(history)] if isinstance(history, str) else history,
        "mcp_servers": [{"type": "url", "name": "shop", "url": shop.url}],
        "tools": [{"type": "mcp_toolset", "mcp_server_name": "shop"} | (toolset or {})],
        "betas": NEWEST,
    } | body


def message(server, shop, history, toolset=None, stream=False, **body):
    body = messages_body(shop, history, toolset, max_tokens=500, **body)
    if not stream:
        return messages_of(server).create(**body)
    with messages_of(server).stream(**body) as events:
        return events.get_final_message()


def prompt_of(server, cue):
    body, key = {"tokens": server.recorded_prompt(cue)}, {"Authorization": f"Bearer {KEY}"}
    return post(server, "/detokenize", body, headers=key)["prompt"]


def kinds(parts):
    return [part.type for part in parts]
