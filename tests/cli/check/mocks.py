"""A small server whose model is always right, and whose replies a test can spoil."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from toolwire.cli.check.trials import TRIALS


@dataclass
class Raw:
    """A reply as it is sent. Pieces that are not one text go out one by one."""

    status: int
    pieces: object
    type: str = "application/json"


def trial_of(body):
    question, has_past = body["messages"][0]["content"], len(body["messages"]) > 1
    fitting = (t for t in TRIALS if t.question == question and bool(t.past) == has_past)
    return next(fitting, None)


def right_reply(body):
    trial = trial_of(body)
    calls = [
        {"id": f"id{at}", "type": "function", "name": name, "arguments": json.dumps(arguments)}
        for at, (name, arguments) in enumerate(trial.calls if trial else ())
    ]
    return {
        "content": None if calls else f"Well: {' and '.join(trial.says) if trial else ''}",
        "calls": calls,
        "finish": "tool_calls" if calls else "stop",
        "usage": {"prompt_tokens": len(json.dumps([body["messages"], body.get("tools")]))},
    }


def _sent(call, **function):
    return {key: call[key] for key in ("id", "type")} | {
        "function": {"name": call["name"]} | function
    }


def whole(reply):
    calls = [_sent(call, arguments=call["arguments"]) for call in reply["calls"]]
    message = {
        "content": reply["content"],
        "reasoning": reply.get("reasoning"),
        "tool_calls": calls,
    }
    choice = {"message": message, "finish_reason": reply["finish"]}
    return Raw(200, json.dumps({"choices": [choice], "usage": reply["usage"]}))


def streamed(reply):
    deltas = [{"role": "assistant", "reasoning_content": reply.get("reasoning")}]
    deltas += ({"content": character} for character in reply["content"] or "")
    for index, call in enumerate(reply["calls"]):
        pieces = [_sent(call), *({"function": {"arguments": c}} for c in call["arguments"])]
        deltas += ({"tool_calls": [{"index": index} | piece]} for piece in pieces)
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": reply["finish"]}]
    return events(*({"choices": [choice]} for choice in choices), {"choices": []})


def events(*chunks):
    lines = [*(json.dumps(chunk, ensure_ascii=False) for chunk in chunks), "[DONE]"]
    text = ": alive\r\n\r\n" + "".join(f"data: {line}\r\n\r\n" for line in lines)
    return Raw(200, text, "text/event-stream")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        listing = Raw(200, json.dumps({"data": [{"id": name} for name in self.server.models]}))
        self._send(self._refusal("/models") or listing)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if refusal := self._refusal("/chat/completions"):
            return self._send(refusal)
        if not body:
            return self._send(Raw(400, "no messages"))
        self.server.requests.append(body)
        reply = right_reply(body)
        instead = self.server.spoil(reply, body)
        return self._send(instead or (streamed if body["stream"] else whole)(reply))

    def _refusal(self, route):
        if self.path != self.server.prefix + route:
            return Raw(404, "<html>Not here</html>", "text/html")
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            return Raw(401, '{"error": "Unauthorized"}')
        return None

    def _send(self, raw):
        with suppress(ConnectionError):
            if raw.status:
                self.send_response(raw.status)
                self.send_header("Content-Type", raw.type)
                self.send_header("Retry-After", "0")
                self.end_headers()
            for piece in [raw.pieces] if isinstance(raw.pieces, str) else raw.pieces:
                self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


@contextmanager
def mock_server(spoil=lambda reply, body: None, prefix="/v1", key=None, models=("one", "two")):
    """`spoil` changes the right reply in place, or returns a `Raw` to send instead."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(spoil=spoil, prefix=prefix, key=key, models=models, requests=[])
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
