"""Start a data-parallel replica again when it dies, while the others go on."""

import copy
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace
from multiprocessing import connection
from typing import Any

import zmq
from vllm.utils.network_utils import get_open_zmq_ipc_path, zmq_socket_ctx
from vllm.v1.engine import utils
from vllm.v1.executor import Executor

from toolwire.models.engines.vllm.configuration import cause, logger
from toolwire.models.engines.vllm.drafting import is_local

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0


def are_independent(config: Any) -> bool:
    """Those of a mixture of experts take every step together."""
    parallel = config.parallel_config
    return parallel.data_parallel_size > 1 and is_local(parallel) and not config.model_config.is_moe


class ReplicaKeeper:
    def __init__(self, config: Any, collects_stats: bool) -> None:
        """Takes the configuration before the first start, which changes it."""
        self._config, self._collects = copy.deepcopy(config), collects_stats
        self.down: frozenset[int] = frozenset()
        self._asked: dict[Future[Any], int] = {}
        self._managers: dict[int, Any] = {}
        self._changed, self._is_over = threading.Condition(), threading.Event()

    def run(self, launch: Any, on_death: Callable[[int], None]) -> None:
        """Returns once all are down, and one has failed to start."""
        # The coordinator only balances load here, and greets no core that comes later.
        self._addresses = replace(launch.addresses, coordinator_input=None, coordinator_output=None)
        self._count = len(processes := launch.engine_manager.processes)
        for each in enumerate(processes):
            threading.Thread(target=self._keep, args=(*each, on_death), daemon=True).start()
        self._is_over.wait()

    def changes(self) -> Iterator[frozenset[int]]:
        """Those that are down: now, and after each change."""
        while True:
            yield (told := self.down)
            with self._changed:
                while self.down is told:
                    self._changed.wait()

    def answer(self, rank: int, ask: Callable[[], Future[Any]]) -> Future[Any]:
        """What a dead replica was asked is answered with None when the next one is up."""
        answer: Future[Any] = Future()

        def settle(asked: Future[Any]) -> None:
            if not isinstance(error := asked.exception(), zmq.ZMQError):
                self._asked.pop(answer, None)
                with suppress(InvalidStateError):
                    answer.set_exception(error) if error else answer.set_result(asked.result())

        with self._changed:
            self._asked[answer] = rank
            if rank not in self.down:
                ask().add_done_callback(settle)
        return answer

    def close(self) -> None:
        self._is_over.set()
        for manager in [*self._managers.values()]:
            manager.shutdown()

    def _keep(self, rank: int, process: Any, on_death: Callable[[int], None]) -> None:
        while True:
            connection.wait([process.sentinel])
            if self._is_over.is_set():
                return
            logger.error("Replica %d of the engine has died, and is started again", rank)
            self._note(rank, is_down=True)
            on_death(rank)
            process.join()
            if not (process := self._start_patiently(rank)):
                return
            logger.info("Replica %d of the engine is back", rank)
            self._note(rank, is_down=False)

    def _note(self, rank: int, is_down: bool) -> None:
        with self._changed:
            self.down = self.down | {rank} if is_down else self.down - {rank}
            self._changed.notify_all()
            for answer, asked in [] if is_down else [*self._asked.items()]:
                if asked == rank and self._asked.pop(answer, None) is not None:
                    with suppress(InvalidStateError):
                        answer.set_result(None)

    def _start_patiently(self, rank: int) -> Any:
        """The workers of the dead one may hold its GPUs a little longer."""
        pause = _FIRST_PAUSE
        while not self._is_over.is_set():
            try:
                return self._start(rank)
            except Exception as error:
                logger.error("Replica %d of the engine did not start: %s", rank, cause(error))
            if len(self.down) == self._count:
                self._is_over.set()
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        return None

    def _start(self, rank: int) -> Any:
        config, address = copy.deepcopy(self._config), get_open_zmq_ipc_path()
        if earlier := self._managers.pop(rank, None):
            earlier.shutdown()
        with zmq_socket_ctx(address, zmq.ROUTER, bind=True) as handshake:
            manager = self._managers[rank] = utils.CoreEngineProcManager(
                1, rank, rank, config, True, address, Executor.get_class(config), self._collects
            )
            config.parallel_config.data_parallel_size_local = 1  # How many are waited for.
            utils.wait_for_engine_startup(
                handshake,
                [utils.CoreEngine(rank)],
                config.parallel_config,
                False,
                config.cache_config,
                utils.CoreEngineLaunch(manager, None, self._addresses, None),
            )
        return manager.processes[0]
