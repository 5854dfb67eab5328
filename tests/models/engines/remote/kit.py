"""toolwire in this process in front of a vLLM, and a relay that makes one vLLM look like others."""

import functools
import http.client
import io
import json
import logging
import signal
import socket
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import fields
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.kit.client import Client
from tests.kit.server import free_port
from tests.server.helpers import wait_until
from toolwire.cli.serve.command import model_options, settings_of
from toolwire.cli.serve.flags import read_flags
from toolwire.models.chat import Model
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.engines.choice import choose_engine
from toolwire.models.engines.remote.engine import RemoteEngine
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE
from toolwire.server.app import app_for
from toolwire.server.runtime.run import HttpServer, RunOptions

# The parser holds grammars back on /v1/completions, and must not on the other route.
VLLM_FLAGS = ["--enable-scale-out", "--enable-prompt-tokens-details", "--reasoning-parser=qwen3"]
GENERATE, COMPLETIONS = "/inference/v1/generate", "/v1/completions"
_checkpoint = functools.cache(load_checkpoint)


class Front(Client):
    def __init__(self, port, vllm, log):
        super().__init__(port, vllm.scripts)
        self.vllm, self.model, self.log = vllm, vllm.model, log

    def metric(self, name, **labels):
        source = self.vllm if name.startswith("vllm:") else super()
        return source.metric(name, **labels)

    def running_requests(self):
        return self.vllm.running_requests()

    def wait_until_ready(self):
        wait_until(lambda: self.send("GET", "/health").status == 200)


@contextmanager
def in_front_of(vllm, *words, model=None, wait=True):
    """Takes the URLs, and then further flags."""
    flags, engine_flags = read_flags([str(model or vllm.model), "--engine-url", *words])
    logger, handler = logging.getLogger("toolwire"), logging.StreamHandler(io.StringIO())
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    options = model_options(flags, engine_flags)
    checkpoint = _checkpoint(flags.model, options.chat_template, tuple(engine_flags))
    opened = Model(checkpoint, choose_engine(checkpoint, options, ALONE, None)[0], options)
    app = app_for(lambda: opened, opened.options, settings_of(flags))
    given = {field.name: getattr(flags, field.name) for field in fields(RunOptions)}
    server = HttpServer(app, None, RunOptions(**given | {"shutdown_timeout": 0}))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        front = Front(listener.getsockname()[1], vllm, handler.stream.getvalue)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            if wait:
                wait_until(lambda: app.state.service.loaded or app.state.service.failure)
                assert not app.state.service.failure
            yield front
        finally:
            server.handle_exit(signal.SIGTERM, None)
            thread.join()
            logger.removeHandler(handler)


class Relay:
    """Passes requests on to one vLLM.

    `answer(path, body)` may give a status and a body in its place, or change the body it is given.
    `breaks_after(body)` may give a number of tokens. The stream then ends, with `last_words`.
    """

    def __init__(self, vllm, answer=lambda path, body: None, key=None, up=True):
        self.vllm, self.answer, self.key, self._is_up = vllm, answer, key, up
        self.port, self.tasks = free_port(), []
        self.breaks_after, self.last_words = lambda body: None, b""
        self.url, self._server = f"http://127.0.0.1:{self.port}", None

    def __enter__(self):
        if self._is_up:
            self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Relaying)
        self._server.relay = self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()


class _Relaying(BaseHTTPRequestHandler):
    def do_GET(self):
        relay, sent = self.server.relay, self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = json.loads(sent) if sent else None
        if relay.key and self.headers["Authorization"] != f"Bearer {relay.key}":
            return self.reply(401, {"error": {"message": f"not {self.headers['Authorization']}"}})
        if own := relay.answer(self.path, body):
            return self.reply(*own)
        if self.path in (GENERATE, COMPLETIONS):
            relay.tasks.append((self.path, body))
        with (
            closing(http.client.HTTPConnection("127.0.0.1", relay.vllm.port)) as onward,
            suppress(OSError),
        ):
            payload = body and json.dumps(body)
            onward.request(self.command, self.path, payload, {"Content-Type": "application/json"})
            response = onward.getresponse()
            self.send_response(response.status)
            self.end_headers()
            left = relay.breaks_after(body) if self.path in (GENERATE, COMPLETIONS) else None
            for line in response:
                if left is not None and b'"token_ids":[' in line:
                    line, left = _at_most(line, left)
                    if left < 0:
                        self.wfile.write(line + relay.last_words)
                        break
                self.wfile.write(line)
        return None

    do_POST = do_GET

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def log_message(self, *_):
        pass


def _at_most(line, left):
    """vLLM groups tokens as it likes."""
    (choice,) = (chunk := json.loads(line[5:]))["choices"]
    if (count := len(choice["token_ids"] or ())) > left:
        choice |= {"token_ids": choice["token_ids"][:left], "finish_reason": None}
        for rows in (choice.get("logprobs") or {}).values():
            del (rows or [])[left:]
        line = b"data: %s\n\n" % json.dumps(chunk).encode()
    return line, left - count


def events(*chunks):
    return b"".join(b"data: %s\n\n" % json.dumps(c).encode() for c in chunks) + b"data: [DONE]\n\n"


def without_scale_out(path, body):
    return (403, {"error": {"message": "disabled"}}) if path == GENERATE else None


def say(server, script="Hello.", **fields):
    return server.chat(messages=[{"role": "user", "content": server.cue(script)}], **fields)


def load(model, *urls, **options):
    options = ModelOptions(engine_urls=urls, **options)
    with closing(RemoteEngine(_checkpoint(str(model), None, ()), options)) as engine:
        return engine.load()
