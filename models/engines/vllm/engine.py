"""The front end's side of vLLM: it speaks to the engine cores itself, and imports nothing of it."""

import asyncio
import threading
import time
import uuid
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from toolwire.models.encoding.block_hashes import BlockHashing
from toolwire.models.engines.base import EngineFacts, Health, Step, Task
from toolwire.models.engines.launcher.link import LaunchedEngine, Link, received, while_loading
from toolwire.models.engines.launcher.sent_images import SentImages
from toolwire.models.engines.presence import presence
from toolwire.models.engines.vllm.protocol import Codec, hash_function
from toolwire.models.engines.vllm.report import Report
from toolwire.models.engines.vllm.sockets import CoreSockets
from toolwire.models.keyed_threads import in_background
from toolwire.models.peers import Peers, Tally
from toolwire.models.request import errors
from toolwire.models.request.errors import RequestError
from toolwire.models.request.sampling import check_sampling

_RECORD_SECONDS, _RECORD_TIMEOUT = 0.5, 5
_REQUESTS, _PREFILLING_TOKENS = range(2)


class _Running:
    """Collects a task's ids until its reader comes for them."""

    __slots__ = (
        "cached",
        "failure",
        "is_over",
        "lacked_images",
        "patience",
        "step",
        "task",
        "waiter",
    )

    def __init__(self, task: Task) -> None:
        self.task, self.is_over, self.lacked_images = task, False, False
        self.patience = 0
        self.cached: int | None = None
        self.step: Step | None = None
        self.failure: RequestError | None = None
        self.waiter: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self.waiter and not self.waiter.done():
            self.waiter.set_result(None)


class VllmEngine(LaunchedEngine):
    name = "vllm"

    def __init__(self, link: Link, timeout: float, peers: Peers) -> None:
        super().__init__(link, timeout)
        self._index, self._queued = peers.index, Tally(peers, "queued", 2)
        self._running: dict[str, _Running] = {}
        self._records: deque[tuple[Any, ...]] = deque(maxlen=0)
        self._recording, self._sent = threading.Lock(), SentImages()
        self._fetches: dict[tuple[str, ...], asyncio.Future[dict[str, bytes]]] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._attached: CoreSockets | None = None
        self._down: frozenset[int] = frozenset()
        """The replicas that the launcher is starting again."""
        self._has_crashed = False

    def load(self) -> EngineFacts:
        report: Report = while_loading(self._link, "load")
        self._report, self._codec = report, Codec(report.layout, self._index, report.facts.stop_ids)
        self._sockets = CoreSockets(self._link, report, self._index)
        self._sockets.wait_for_cores(self._codec.abort([]))
        self.watch(len(report.identities), self._fail_soon)
        if report.wants_records:
            self._records = deque()
            in_background(self._keep_recording, self._records)
        hashing = None
        if report.hashing and (function := hash_function(report.hashing[0])):
            hashing = BlockHashing(function, *report.hashing[1:])
        return replace(report.facts, hashing=hashing, silent_replicas=self.silent_replicas)

    def attach(self) -> None:
        self._loop = asyncio.get_running_loop()
        if self._attached:
            self._attached.close(self._loop)
        self._attached = self._sockets
        self._sockets.listen(self._loop, self._take, self._give_up)
        if self._report.facts.restarts_replicas:
            in_background(self._hear_of_deaths, self._loop)

    def _load_again(self) -> None:
        async def attach() -> None:
            self._fail_tasks()  # Those of the dead engine, if any is left.
            self._down, self._sent = frozenset(), SentImages()
            self.attach()

        assert self._loop
        self.load()
        asyncio.run_coroutine_threadsafe(attach(), self._loop).result()

    def health(self) -> Health:
        health = super().health()
        is_empty = self._down and len(self._down) == len(self._report.identities)
        return "unreachable" if is_empty and health == "ready" else health

    def silent_replicas(self) -> list[int]:
        return sorted(self._down.union(super().silent_replicas()))

    def trouble(self, replica: int | None = None) -> errors.EngineUnavailableError | None:
        if replica in self._down:
            return errors.EngineUnavailableError("it has stopped")
        return super().trouble(replica)

    async def generate(self, task: Task) -> AsyncGenerator[Step]:
        self._admit(task)
        new_future = asyncio.get_running_loop().create_future
        # A core drops images as it likes. It is sent those that it asks for, and at last all.
        for sends_all in (not self._report.keeps_images,) * 2 + (True,):
            tensors = await self._tensors(task, sends_all) if task.images else {}
            request_id, running = uuid.uuid4().hex, _Running(task)
            self._add(request_id, running, tensors)
            try:
                while not running.lacked_images:
                    if step := running.step:
                        running.step = None
                        yield step
                        if step.finish:
                            return
                        running.patience = step.patience
                    elif running.failure:
                        raise running.failure
                    else:
                        running.waiter = new_future()
                        await running.waiter
            finally:
                self._remove(request_id, running)
        raise errors.EngineError("it asks for images that it has just been sent")

    def metrics(self) -> bytes:
        if self.health() != "dead":
            self._send_records()
        silent, ranks = self.silent_replicas(), range(len(self._report.identities))
        up = {str(rank): not (self.dead or rank in silent) for rank in ranks}
        return presence("engine", up) + super().metrics()

    def close(self) -> None:
        if self._loop:
            self._sockets.stop_listening(self._loop)
        self._send_records()
        super().close()

    def _admit(self, task: Task) -> None:
        self.check_running(task.replica)
        limits, queued = self._report.limits, self._queued.totals()
        # The model's own defaults and stops are in it now, and its vocabulary may be smaller.
        highest = sorted(task.sampling.stop_token_ids)[-1:]
        check_sampling(replace(task.sampling, stop_token_ids=highest), limits.vocabulary_size)
        if (task.sampling.logprobs or 0) > limits.max_logprobs:
            raise RequestError(
                f"at most {limits.max_logprobs} logprobs are served (--max-logprobs)", "logprobs"
            )
        for count, most, flag in [
            (queued[_REQUESTS], limits.max_queued_requests, "--max-num-queued-reqs"),
            (queued[_PREFILLING_TOKENS], limits.max_queued_tokens, "--max-num-queued-tokens"),
        ]:
            if most is not None and count >= most:
                raise errors.UnavailableError(f"the engine's queue is full ({flag}); try again")

    async def _tensors(self, task: Task, sends_all: bool) -> dict[str, bytes]:
        """A request's choices share one fetch, and the first sends the images for all of them."""
        lacking = partial(self._sent.lacking, task.replica or 0, task.images, sends_all)
        if not (names := tuple(picture.id for picture in lacking())):
            return {}
        if names not in self._fetches:
            fetch = partial(self._link.call, "tensors", lacking(), timeout=self._timeout)
            self._fetches[names] = self._threads.run(task.key, fetch)
            self._fetches[names].add_done_callback(lambda _: self._fetches.pop(names).exception())
        tensors = await asyncio.shield(self._fetches[names])
        self.check_running(task.replica)
        return {one.id: tensors[one.id] for one in lacking() if one.id in tensors}

    def _add(self, request_id: str, running: _Running, tensors: dict[str, bytes]) -> None:
        task, sampling = running.task, running.task.sampling
        frames = self._codec.request(request_id, task, self._sockets.wave, tensors)
        self._sockets.send(task.replica or 0, frames)
        self._sent.add(task.replica or 0, tensors)
        self._running[request_id] = running
        self._queued.add(_REQUESTS, 1)
        self._queued.add(_PREFILLING_TOKENS, len(task.prompt))
        options = {
            "max_tokens_param": sampling.max_tokens,
            "top_p": sampling.top_p,
            "temperature": sampling.temperature,
        }
        adapter = task.adapter and task.adapter.name
        self._records.append(("added", request_id, time.time(), len(task.prompt), adapter, options))

    def _remove(self, request_id: str, running: _Running) -> None:
        del self._running[request_id]
        self._queued.add(_REQUESTS, -1)
        if running.cached is None:
            self._queued.add(_PREFILLING_TOKENS, -len(running.task.prompt))
        if not running.is_over:
            self._abort(request_id, running.task.replica or 0)

    def _abort(self, request_id: str, replica: int) -> None:
        self._sockets.try_send(replica, self._codec.abort([request_id]))
        self._records.append(("forget", request_id))

    def _take(self, frames: list[bytes]) -> None:
        """One step's outputs. The loop in it runs for every token."""
        if frames[0] == self._report.layout.dead:
            self._has_crashed = True
            if not self._report.facts.restarts_replicas:  # It does not say which has died.
                self._give_up()
            return
        self._records.append(("stepped", time.time(), frames))
        interval = self._report.stream_interval
        outputs = self._codec.decode(frames[0])
        for index, output in enumerate(outputs.outputs or ()):
            if (running := self._running.get(output.request_id)) is None:
                # An abort is on its way, or this is the task of a front end that has died.
                for replica in range(len(self._report.identities)):
                    self._abort(output.request_id, replica)
                continue
            if output.mm_cache_miss_hashes:
                self._sent.discard(running.task.replica or 0, output.mm_cache_miss_hashes)
                running.is_over = running.lacked_images = True
                running.wake()
                continue
            is_first = running.cached is None
            if is_first:
                running.cached = (output.prefill_stats or {}).get("num_cached_tokens", 0)
                self._queued.add(_PREFILLING_TOKENS, -len(running.task.prompt))
            if (step := running.step) is None:
                running.step = step = Step(output.new_token_ids, None, running.cached or 0)
            else:
                step.ids += output.new_token_ids
            if outputs.packed_logprobs and (wanted := running.task.sampling.logprobs) is not None:
                rows = self._codec.logprobs(outputs.packed_logprobs, frames, index, wanted)
                step.logprobs = [*(step.logprobs or ()), *rows]
            if output.finish_reason is not None:
                self._finish(running, step, output)
            if is_first or running.is_over or interval <= len(step.ids) >= running.patience:
                running.wake()

    def _finish(self, running: _Running, step: Step, output: Any) -> None:
        running.is_over, error = True, output.error
        reason = self._report.layout.finish_reasons[output.finish_reason]
        if not error and (reason == "stop" or reason == "length"):
            step.finish = "stop" if reason == "stop" else "length"
            if drafts := output.spec_decode_metrics:
                accepted = sum(length * steps for length, steps in enumerate(drafts["histogram"]))
                step.drafts = drafts["num_draft_tokens"], accepted
            return
        # The ids that came with the failure are those that the grammar has refused.
        step.ids = step.ids[: len(step.ids) - len(output.new_token_ids)]
        running.step = step if step.ids else None
        if not error:
            running.failure = errors.EngineError(f"it ended the request with {reason!r}")
        elif error["code"] == "validation_error":
            running.failure = RequestError(error["message"])
        else:
            kind = errors.EngineUnavailableError if error.get("retryable") else errors.EngineError
            running.failure = kind(error["message"])

    def _hear_of_deaths(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(EOFError, OSError, RuntimeError), self._link.open("down_replicas") as changes:
            while True:
                loop.call_soon_threadsafe(self._note_down, received(changes))

    def _note_down(self, down: frozenset[int]) -> None:
        self._down = down
        self._fail_tasks()
        self._has_crashed = False

    def _fail_soon(self) -> None:
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self._fail_tasks)

    def _give_up(self) -> None:
        self.dead = True
        self._fail_tasks()

    def _fail_tasks(self) -> None:
        for running in self._running.values():
            if trouble := self.trouble(running.task.replica):
                rank = running.task.replica or 0
                is_suspect = self._has_crashed and running.cached is None
                running.failure = errors.TaskLostError(trouble.args[0], rank, is_suspect)
                running.wake()

    def _keep_recording(self, records: object) -> None:
        while records is self._records and not (self._closed or self.dead):
            time.sleep(_RECORD_SECONDS)
            self._send_records()

    def _send_records(self) -> None:
        with self._recording, suppress(errors.EngineUnavailableError):
            if batch := [self._records.popleft() for _ in range(len(self._records))]:
                self._link.call("record", batch, timeout=_RECORD_TIMEOUT)
