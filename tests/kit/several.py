"""Serve a `models` list on a thread of this process, with a scripted engine behind each entry."""

import signal
import socket
import tempfile
import threading
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import fields
from functools import partial
from pathlib import Path

from tests.kit.client import Client
from tests.kit.in_process import _checkpoint, _logged
from tests.kit.scripted import ScriptedEngine
from toolwire.cli.serve.command import model_options, settings_of
from toolwire.cli.serve.config.file import take_config
from toolwire.cli.serve.config.models import ModelList
from toolwire.models.catalog import Catalog
from toolwire.models.chat import Model
from toolwire.models.engines.launcher.runs import Runs
from toolwire.models.entry import Entry
from toolwire.models.lists.keeper import Keeper
from toolwire.models.request.errors import EngineUnavailableError, LoadError
from toolwire.server.app import app_of
from toolwire.server.runtime.run import HttpServer, RunOptions


class Fate:
    """What a test decides for one model's engine."""

    def __init__(self):
        self.may_load, self.failure, self.is_dead = threading.Event(), None, False
        self.may_load.set()
        self.opening = None
        """Takes the listed model and the scripts' folder, and gives what is served instead."""


class Mortal(ScriptedEngine):
    def __init__(self, fate, *arguments):
        super().__init__(*arguments)
        self._fate = fate

    def load(self):
        self.reconnect()
        return super().load()

    def reconnect(self):
        self._fate.may_load.wait()
        if self._fate.failure:
            raise LoadError(self._fate.failure)
        self._fate.is_dead = False

    def health(self):
        return "dead" if self._fate.is_dead else "ready"

    async def generate(self, task):
        if self._fate.is_dead:
            raise EngineUnavailableError("it has stopped")
        async for step in super().generate(task):
            yield step


def read_list(folder, text, *words):
    (path := Path(folder, "serve.yaml")).write_bytes(text.encode())
    return ModelList(*take_config(["--config", str(path), *words]), model_options)


@contextmanager
def serving_list(text, fates=None, scripted=Mortal):
    """`fates` are by the models' names. It does not wait for them to load."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        listed, entries, fates = read_list(folder, text), [], dict(fates or {})
        written = stack.enter_context(_logged(listed.flags))

        def opening(model):
            if own := fates[model.name].opening:
                return own(model, folder)
            checkpoint, fate = _checkpoint(model.source, None, ()), fates[model.name]
            return Model(checkpoint, scripted(fate, checkpoint, folder, 4096), model.options)

        for index, model in enumerate(listed.models):
            fates.setdefault(model.name, Fate())
            (own := folder / str(index)).mkdir()
            keeper = Keeper(model.name, nullcontext, Runs(own), [])
            stack.callback(keeper.wait)
            stack.callback(keeper.stop)
            entries.append(Entry(partial(opening, model), model.options, model.source, Runs(own)))
        app = app_of(Catalog(*entries), settings_of(listed.flags))
        given = {field.name: getattr(listed.flags, field.name) for field in fields(RunOptions)}
        server = HttpServer(app, None, RunOptions(**given | {"shutdown_timeout": 0}))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        stack.callback(thread.join)
        stack.callback(server.handle_exit, signal.SIGTERM, None)
        client = Client(listener.getsockname()[1], folder)
        client.fates, client.log, client.http_server = fates, written.getvalue, server
        yield client
