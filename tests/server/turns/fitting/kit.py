import json
import re
from typing import NamedTuple

from tests.server.dialects.kit import post

SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}}
READ = {"type": "function", "name": "read", "parameters": SCHEMA}
MESSAGES_READ = {"name": "read", "input_schema": SCHEMA}


class Seen(NamedTuple):
    reply: dict
    prompt: str
    """The last that reached the engine."""
    tokens: int
    headers: dict


def seen(server, path, body, *turns):
    """The body holds CUE near its end."""
    cue = server.cue(*turns or ["Done."], record=True, per_step=64)
    response = server.send("POST", path, json.dumps(body).replace("CUE", cue).encode())
    reply = json.load(response)
    assert response.status == 200, reply
    ids = server.recorded_prompt(cue)
    prompt = post(server, "/detokenize", {"tokens": ids})["prompt"].replace(cue, "CUE")
    return Seen(reply, prompt, len(ids), dict(response.getheaders()))


def page(number, tokens=300):
    return f"<page {number}>" + " word" * tokens


def pages_in(prompt):
    return [int(number) for number in re.findall(r"<page (\d+)>", prompt)]


def user(text):
    return {"role": "user", "content": text}


def item_round(number, tokens=300, end=""):
    call = {"name": "read", "call_id": f"c{number}", "arguments": json.dumps({"page": number})}
    result = {"call_id": f"c{number}", "output": page(number, tokens) + end}
    return [call | {"type": "function_call"}, result | {"type": "function_call_output"}]


def items(count, tokens=300):
    """A task and its tool loop, which ends in CUE."""
    rounds = (item_round(n, tokens, " CUE" * (n == count - 1)) for n in range(count))
    return [user("The task."), *(item for one in rounds for item in one)]


def block_round(number, tokens=300, name="read", end=""):
    call = {"type": "tool_use", "id": f"c{number}", "name": name, "input": {"page": number}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": page(number, tokens)}
    more = [{"type": "text", "text": end}] if end else []
    return [{"role": "assistant", "content": [call]}, user([result, *more])]


def blocks(count, tokens=300):
    rounds = (block_round(n, tokens, end="CUE" * (n == count - 1)) for n in range(count))
    return [user("The task."), *(message for one in rounds for message in one)]
