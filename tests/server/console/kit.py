import json
from urllib.parse import quote

from tests.kit.client import tool

KEY, OTHER_KEY = "dummy-key-one", "dummy-key-two"
ROOT = "/llm"
WEATHER = tool("get_weather", city="string")
RULES = "Answer in few words, and use the tools where they help. " * 30


def call(name="get_weather", **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


def get(server, path, key=None, **headers):
    """The status and the JSON."""
    response = server.send("GET", path, None, bearer(key) | headers)
    return response.status, json.load(response)


def recorded(server, body, path="/v1/chat/completions", key=None):
    """Send a request, and fetch its record as soon as the reply is in."""
    response = server.send("POST", path, body, bearer(key))
    response.read()
    request_id = quote(response.headers["x-request-id"], safe="")
    status, record = get(server, f"/console/requests/{request_id}", key)
    assert status == 200, record
    return record


def listed(server, query="", key=None):
    return get(server, f"/console/requests?{query}", key)[1]["requests"]


def marked(pieces, flag):
    return [piece["text"] for piece in pieces if piece.get(flag)]
