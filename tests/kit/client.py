"""A plain HTTP client for a server that runs on the replay platform."""

import http.client
import json
import time
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

Json = dict[str, Any]


@dataclass
class Reply:
    status: int
    error: Any = None
    content: str = ""
    reasoning: str = ""
    calls: list[Json] = field(default_factory=list)
    finish: str | None = None
    usage: Json = field(default_factory=dict)
    first_output: float = 0.0  # Seconds until the first text, reasoning or call.


class Client:
    def __init__(self, port: int, scripts: Path) -> None:
        self.port, self.scripts = port, scripts
        self.url = f"http://127.0.0.1:{port}"
        self.base_url = f"{self.url}/v1"

    def cue(self, *turns: str, **options: Any) -> str:
        """Script replies. The model says the next one whenever a prompt ends near the returned cue.

        Options: `per_step` tokens at a time, `record` to keep the prompt, exact `tokens`, and
        `goes_on` to leave out the script's beginning if the prompt ends with it, as after a cut.
        """
        name = uuid.uuid4().hex[:12]
        script = {"turns": turns, **options} if turns else options
        (self.scripts / f"{name}.json").write_text(json.dumps(script))
        return f"replay#{name}#"

    def recorded_prompt(self, cue: str) -> list[int]:
        return json.loads((self.scripts / f"{cue.split('#')[1]}.prompt").read_text())

    def send(self, method: str, path: str, body: Any = None, headers: Json | None = None):
        """Send bytes as they are and anything else as JSON; return the open response."""
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        fixed = {"Content-Type": "application/json", "Connection": "close"}
        connection.request(method, path, payload, fixed | (headers or {}))
        return connection.getresponse()

    def metric(self, name: str, headers: Json | None = None, **labels: str) -> float:
        """The sum of the series that have this name and these labels."""
        text = self.send("GET", "/metrics", None, headers).read().decode()
        lines = text.splitlines(keepends=True)
        families = text_string_to_metric_families("".join(x for x in lines if x.startswith(name)))
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def chat(self, headers: Json | None = None, **body: Any) -> Reply:
        if body.get("stream"):
            body.setdefault("stream_options", {"include_usage": True})
        payload = json.dumps(body).encode()
        start = time.perf_counter()
        response = self.send("POST", "/v1/chat/completions", payload, headers)
        reply = Reply(response.status)
        if response.status != 200:
            reply.error = json.load(response).get("error")
        elif not body.get("stream"):
            absorb(reply, json.load(response), "message")
        else:
            for line in response:
                if line.startswith(b"data: {"):
                    absorb(reply, json.loads(line[6:]), "delta")
                    if not reply.first_output and (reply.content or reply.reasoning or reply.calls):
                        reply.first_output = time.perf_counter() - start
        for call in reply.calls:
            call["arguments"] = "".join(call["arguments"])
        return reply


def absorb(reply: Reply, chunk: Json, key: str) -> None:
    reply.error = chunk.get("error") or reply.error
    reply.usage = chunk.get("usage") or reply.usage
    for choice in chunk.get("choices", []):
        part = choice[key]
        reply.finish = choice.get("finish_reason") or reply.finish
        reply.content += part.get("content") or ""
        reply.reasoning += part.get("reasoning") or part.get("reasoning_content") or ""
        for position, call in enumerate(part.get("tool_calls") or []):
            index = call.get("index", position)
            while index >= len(reply.calls):
                reply.calls.append({"id": "", "name": "", "arguments": []})
            function = call.get("function") or {}
            reply.calls[index]["id"] += call.get("id") or ""
            reply.calls[index]["name"] += function.get("name") or ""
            reply.calls[index]["arguments"].append(function.get("arguments") or "")


def tool(name: str, /, **properties: str) -> Json:
    """A tool whose parameters, given as name=JSON type, are all required."""
    schema = {
        "type": "object",
        "properties": {key: {"type": kind} for key, kind in properties.items()},
        "required": list(properties),
    }
    return {
        "type": "function",
        "function": {"name": name, "description": name, "parameters": schema},
    }


def as_message(reply: Reply) -> Json:
    """The assistant turn as an agent sends it back: arguments re-serialised, reasoning kept."""
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {
                "name": call["name"],
                "arguments": json.dumps(json.loads(call["arguments"]), separators=(",", ":")),
            },
        }
        for call in reply.calls
    ]
    message = {"role": "assistant", "content": reply.content or None, "tool_calls": calls}
    return message | ({"reasoning": reply.reasoning} if reply.reasoning else {})
