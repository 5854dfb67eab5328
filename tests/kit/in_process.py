"""Run the real HTTP server on a thread of this process, with the scripted engine behind it."""

import functools
import io
import json
import logging
import signal
import socket
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path

from tests.kit.client import Client
from tests.kit.scripted import ScriptedEngine
from toolwire.cli.serve.command import model_options, settings_of
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.logs import formatter
from toolwire.models.chat import Model
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.server.app import app_for
from toolwire.server.runtime.run import HttpServer, RunOptions

_checkpoint = functools.cache(load_checkpoint)


class InProcess(Client):
    """Its log and its metrics are the process's, which other servers in it write too."""

    def __init__(self, port, scripts, model, engine, written):
        super().__init__(port, scripts)
        self.model, self._engine, self.log = str(model), engine, written.getvalue

    def processed(self):
        """How often it has had an image processed."""
        return self._engine.processed_images

    def running_requests(self):
        return self._engine.running


@contextmanager
def serving(model, *words, max_length=None, wait=True, scripted=ScriptedEngine, **options):
    """Takes the flags of `toolwire serve`, and fields of `ModelOptions` that have none."""
    flags, engine_flags = read_flags([str(model), *map(str, words)])
    config = json.loads(Path(model, "config.json").read_text())
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
        _logged(flags) as written,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        own_code = tuple(engine_flags) if "--trust-remote-code" in engine_flags else ()
        checkpoint = _checkpoint(str(model), flags.chat_template, own_code)
        length = max_length or config["max_position_embeddings"]
        engine = scripted(checkpoint, Path(folder), length, engine_flags)
        served = Model(checkpoint, engine, replace(model_options(flags, engine_flags), **options))
        app = app_for(lambda: served, served.options, settings_of(flags))
        given = {field.name: getattr(flags, field.name) for field in fields(RunOptions)}
        given |= {} if "--shutdown-timeout" in words else {"shutdown_timeout": 0}
        server = HttpServer(app, None, RunOptions(**given))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        client = InProcess(listener.getsockname()[1], Path(folder), model, engine, written)
        thread.start()
        try:
            while wait and not app.state.service.loaded:
                assert thread.is_alive(), server.failure
                time.sleep(0.01)
            yield client
        finally:
            server.handle_exit(signal.SIGTERM, None)
            thread.join()


@contextmanager
def _logged(flags):
    logger, handler = logging.getLogger("toolwire"), logging.StreamHandler(io.StringIO())
    handler.setFormatter(formatter(flags))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield handler.stream
    finally:
        logger.removeHandler(handler)
