"""A front end follows its engine from one launcher to the next."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from tests.server.helpers import wait_until
from toolwire.models.engines.launcher.link import SOCKET_NAME, LaunchedEngine, Launcher, Link
from toolwire.models.options import ModelOptions
from toolwire.models.peers import Peers


class Unloaded(LaunchedEngine):
    loads = 0

    def load(self):
        self.loads += 1
        self.watch(1, lambda: None)

    def ask(self):
        return self._call("pid")


@contextmanager
def launched(folder):
    launcher = Launcher(str(folder), ModelOptions(engine="transformers"), Peers(folder=folder))
    try:
        yield launcher.process
    finally:
        launcher.process.kill()
        launcher.close()


def test_the_old_launchers_death_is_not_taken_for_the_new_ones(tmp_path):
    engine = Unloaded(Link(tmp_path), timeout=0)
    with ThreadPoolExecutor() as threads, launched(tmp_path) as old:
        engine.load()
        engine.reconnect()
        assert engine.loads == 1
        with launched(tmp_path):
            relinking = threads.submit(engine.reconnect)
            wait_until(lambda: relinking.done() or engine.health() == "dead")
            old.kill()  # Only now does the front end hear of it.
            relinking.result()
            assert (engine.loads, engine.health()) == (2, "ready")


def test_a_call_waits_for_the_next_launcher_however_late_the_death_is_heard_of(tmp_path):
    engine = Unloaded(Link(tmp_path, patience=60), timeout=0)
    with ThreadPoolExecutor() as threads, launched(tmp_path) as old:
        engine.load()
        (tmp_path / SOCKET_NAME).unlink()  # Calls fail, while the line of the beats is still open.
        asked = threads.submit(engine.ask)
        assert not wait([asked], timeout=1.5).done
        old.kill()
        with launched(tmp_path) as new:
            engine.reconnect()
            assert asked.result() == new.pid
