import http.client
import json
import time
from contextlib import contextmanager

import psutil

USER = [{"role": "user", "content": "Hi"}]
GENERATING = {
    "chat": ("/v1/chat/completions", {"messages": USER}),
    "responses": ("/v1/responses", {"input": USER}),
    "messages": ("/v1/messages", {"messages": USER, "max_tokens": 100_000}),
    "completions": ("/v1/completions", {"prompt": "Hi", "max_tokens": 100_000}),
}
FINISHES = ('"finish_reason":"', '"response.completed"', '"response.incomplete"', '"message_stop"')


def asking(dialect, text, **fields):
    """The path and the body that put `text` to the model."""
    path, body = GENERATING[dialect]
    return path, json.loads(json.dumps(body).replace('"Hi"', json.dumps(text))) | fields


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


@contextmanager
def logging_of(server, *texts):
    """The block must have each text logged. What earlier tests logged does not count."""
    start = len(server.log())
    yield
    wait_until(lambda: all(text in server.log()[start:] for text in texts))


def started(server, path, body, headers=None):
    """A connection on which a request was sent, and nothing was read."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=300)
    connection.request("POST", path, json.dumps(body), headers or {})
    return connection


def error_of(response):
    """Checks that the error has the shape of the dialect that is named in the result."""
    body = json.load(response)
    assert body["error"]["message"]
    if body.get("type") == "error":
        assert body["request_id"] == response.headers["request-id"]
        return "anthropic", body["error"]["type"]
    assert body["error"].keys() == {"message", "type", "param", "code"}
    return "openai", body["error"]["code"]


def family_of(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
