"""The process behind the line. It chooses and loads the engine, and answers the front ends."""

import gc
import inspect
import json
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import compress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from toolwire.models.checkpoint.recipe import recipe_of
from toolwire.models.engines.launcher.adapters import AdapterShelf
from toolwire.models.keyed_threads import KeyedThreads, current_key
from toolwire.models.processes import kill_children
from toolwire.models.request.errors import LoadError, RequestError, first_line

logger = logging.getLogger(__name__)


class Switchboard:
    """Each runs on a thread of its own. What this class lacks, the engine's backend has."""

    def __init__(self) -> None:
        self.chosen: Future[tuple[Any, str]] = Future()
        self.loaded: Future[Any] = Future()
        self.may_load = threading.Event()
        self.shelf: Future[AdapterShelf] = Future()
        self._readers = KeyedThreads(per_key=4, name="grammar")  # Or one key could take every core.

    def pid(self) -> int:
        return os.getpid()

    def choice(self) -> tuple[str, str]:
        backend, reason = self.chosen.result()
        return backend.name, reason

    def load(self) -> Any:
        self.may_load.set()
        return self.loaded.result()

    def beats(self, interval: float) -> Iterator[list[bool]]:
        """Whether each replica has answered. Each is asked by itself, and once at a time."""
        backend = self.chosen.result()[0]
        asked = [backend.ask_for_answer(rank) for rank in range(backend.replicas)]
        while True:
            time.sleep(interval)
            yield (answered := [each.done() and not each.exception() for each in asked])
            for rank in compress(range(len(asked)), answered):
                asked[rank] = backend.ask_for_answer(rank)

    def to_ebnf(self, syntax: Any, source: str) -> str:
        from toolwire.models.engines.grammars.converting import to_ebnf

        return self._readers.submit(current_key.get(), partial(to_ebnf, syntax, source)).result()

    def check_grammar(self, grammar: str) -> None:
        check = partial(self.chosen.result()[0].check_grammar, grammar)
        self._readers.submit(current_key.get(), check).result()

    def load_adapter(self, name: str, path: str, replaces: bool, is_3d: bool) -> None:
        self.shelf.result().load(name, path, replaces, is_3d)

    def unload_adapter(self, name: str) -> None:
        self.shelf.result().unload(name)

    def answer(self, connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):
            name, arguments, key = connection.recv()
            current_key.set(key)
            try:
                method = getattr(self, name, None) or getattr(self.chosen.result()[0], name)
                # A method that streams, or that hands over sockets, may ask for the connection.
                more = [connection] * ("connection" in inspect.signature(method).parameters)
                result = method(*arguments, *more)
                for each in result if inspect.isgenerator(result) else [result]:
                    connection.send(each)
            except (LoadError, RequestError) as error:
                connection.send(error)
            except (RuntimeError, ValueError) as error:  # The front end lacks their libraries.
                connection.send(ValueError(str(error)))


def main() -> None:
    order, board = json.loads(sys.stdin.readline()), Switchboard()
    sys.path[:] = order["path"]
    # systemd signals every process, but open requests need this one until the front end is done.
    signal.signal(signal.SIGTERM, lambda *_: None)
    listener = socket.socket(fileno=order["listener"])
    listener.set_inheritable(False)
    threading.Thread(target=_accept, args=(listener, board), daemon=True).start()
    threading.Thread(target=_end_with_the_server, args=(board,), daemon=True).start()
    try:
        gc.disable()  # Importing torch and vLLM makes millions of objects that are no garbage.
        board.chosen.set_result(_choose(order))
        gc.freeze()
        gc.enable()
        board.may_load.wait()
        backend = board.chosen.result()[0]
        shelf, report = AdapterShelf(backend, Path(order["folder"])), backend.load()
        board.shelf.set_result(shelf)
        shelf.fill(order["adapters"])
        board.loaded.set_result(report)
    except Exception as error:
        if not isinstance(error, LoadError | RequestError):
            logger.exception("Loading failed")
        failure = error if isinstance(error, LoadError) else LoadError(first_line(error))
        (board.loaded if board.chosen.done() else board.chosen).set_exception(failure)
        threading.Event().wait()
    backend.run_until_dead()
    _end()


def _choose(order: dict[str, Any]) -> tuple[Any, str]:
    asked = order["engine"]
    # On a busy machine, threads that spin are several times slower. torch reads this on import.
    added = {} if "OMP_WAIT_POLICY" in os.environ else {"OMP_WAIT_POLICY": "passive"}
    os.environ.update(added)
    found, finding = (False, "") if asked == "transformers" else _find_vllm()
    if asked == "vllm" and not found:
        raise LoadError(f"--engine vllm cannot run here: {finding}")
    reason = finding if asked == "auto" else "it was asked for"
    recipe = recipe_of(order["model"], order["engine_flags"])
    if found and not (recipe and recipe.beyond_vllm):
        for name in added:  # vLLM's own processes are left as they are.
            del os.environ[name]
    elif not find_spec("torch"):
        raise LoadError("neither vLLM nor torch is installed; use --engine-url, or install them")
    if recipe:
        from toolwire.models.engines.pooling.backend import PoolingBackend

        backend = PoolingBackend(recipe, order, found, reason)
        return backend, backend.reason
    if found:
        from toolwire.models.engines.vllm.cores import Cores

        flags = [*order["vllm_flags"], *order["engine_flags"]]
        names, front_ends = order["names"], order["front_ends"]
        return Cores(order["model"], flags, names, front_ends, order["drafts"]), reason
    from toolwire.models.engines.transformers.worker import Worker

    return Worker(order["model"], order["engine_flags"], reason), reason


def _find_vllm() -> tuple[bool, str]:
    if not find_spec("vllm"):
        return False, "vLLM is not installed"
    os.environ["VLLM_NO_USAGE_STATS"] = "1"
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # It aborts 3 s after SIGTERM.
    from vllm.platforms import current_platform

    if current_platform.is_unspecified():
        return False, "vLLM finds no GPU or other platform"
    if current_platform.is_cuda():
        from toolwire.models.engines.vllm.driver import check_driver

        check_driver()
    return True, f"vLLM finds the platform {current_platform.device_name}"


def _accept(listener: socket.socket, board: Switchboard) -> None:
    while True:
        connection = Connection(listener.accept()[0].detach())
        threading.Thread(target=board.answer, args=(connection,), daemon=True).start()


def _end_with_the_server(board: Switchboard) -> None:
    os.read(sys.stdin.fileno(), 1)
    try:
        if board.loaded.done() and not board.loaded.exception():
            board.chosen.result()[0].close()
    finally:
        if board.shelf.done():
            board.shelf.result().close()
        _end()


def _end() -> None:
    kill_children()
    os._exit(0)  # Python would wait for the threads that still download or load.


if __name__ == "__main__":
    main()
