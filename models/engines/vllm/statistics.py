"""vLLM's metrics, throughput line and spans, made in the launcher from the front ends' records.

A front end sends its records in batches: the requests that it has added or aborted, and the
cores' messages as they came.
"""

import logging
import threading
import time
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from prometheus_client import REGISTRY, generate_latest
from vllm import envs
from vllm.v1.engine import EngineCoreOutputs
from vllm.v1.engine.output_processor import OutputProcessor
from vllm.v1.engine.parallel_sampling import ParentRequest
from vllm.v1.metrics.loggers import StatLoggerManager, load_stat_logger_plugin_factories
from vllm.v1.metrics.stats import (
    IterationStats,
    LoRARequestStates,
    RequestStateStats,
    SchedulerStats,
)
from vllm.v1.serial_utils import MsgpackDecoder

logger = logging.getLogger(__name__)

_GAUGES = ("num_running_reqs", "num_waiting_reqs", "num_skipped_waiting_reqs", "kv_cache_usage")


class Statistics:
    def __init__(self, config: Any, ranks: list[int], arguments: Any) -> None:
        self._traces = bool(config.observability_config.otlp_traces_endpoint)
        self._decoder, self._adapters = MsgpackDecoder(EngineCoreOutputs), LoRARequestStates(True)
        self._requests: dict[str, SimpleNamespace] = {}
        self._latest: dict[int, Any] = {}
        self._lock, self._loggers = threading.Lock(), None
        plugins, is_wanted = load_stat_logger_plugin_factories(), not arguments.disable_log_stats
        if is_wanted or plugins:
            self._loggers = StatLoggerManager(
                config, ranks, plugins, is_wanted, arguments.aggregate_engine_logging
            )
            self._loggers.log_engine_initialized()
            threading.Thread(target=self._log, args=(self._loggers,), daemon=True).start()

    def record(self, records: Sequence[tuple[Any, ...]]) -> None:
        with self._lock:
            for kind, *facts in records:
                try:
                    getattr(self, f"_{kind}")(*facts)
                except Exception:  # A logger of a plugin's, say. The other records still count.
                    logger.exception("vLLM's statistics have lost a record")

    def note_death(self, rank: int) -> None:
        """Or its gauges would count its last requests until its successor takes a step."""
        self.record([("emptied", rank)])

    def exposition(self) -> bytes:
        families = [family for family in REGISTRY.collect() if family.name.startswith("vllm")]
        return generate_latest(SimpleNamespace(collect=lambda: families))

    def _added(
        self, request_id: str, arrival: float, length: int, adapter: str | None, options: Any
    ) -> None:
        """With the names under which vLLM's `do_tracing` looks for them."""
        self._requests[request_id] = SimpleNamespace(
            stats=RequestStateStats(arrival_time=arrival),
            external_req_id=request_id,
            prompt_token_ids=range(length),
            prompt_embeds=None,
            adapter=adapter,
            cached=None,
            n=1,
            **options,
        )

    def _emptied(self, rank: int) -> None:
        empty = SimpleNamespace(timestamp=time.monotonic(), scheduler_stats=SchedulerStats())
        self._latest[rank] = empty
        if self._loggers:
            self._loggers.record(empty.scheduler_stats, None, engine_idx=rank)

    def _forget(self, request_id: str) -> None:
        if request := self._requests.pop(request_id, None):
            self._adapters.request_finished(request_id, request.adapter)

    def _stepped(self, received: float, frames: list[bytes]) -> None:
        step = self._decoder.decode(frames)
        stats = IterationStats()
        stats.iteration_timestamp = received
        for output in step.outputs:
            if output.error or output.mm_cache_miss_hashes:
                self._forget(output.request_id)
            elif request := self._requests.get(output.request_id):
                is_first = request.cached is None
                if is_first:
                    request.cached = (
                        output.prefill_stats.num_cached_tokens if output.prefill_stats else 0
                    )
                stats.update_from_output(
                    output, step.timestamp, is_first, request.stats, self._adapters, request.adapter
                )
                if output.finished:
                    self._finished(output, request, stats)
                    self._forget(output.request_id)
        if step.scheduler_stats:
            self._keep_gauges_current(step)
            self._adapters.update_scheduler_stats(step.scheduler_stats)
        if self._loggers:
            self._loggers.record(
                step.scheduler_stats, stats if step.outputs else None, engine_idx=step.engine_index
            )

    def _keep_gauges_current(self, step: Any) -> None:
        """One front end's batch may hold steps that are older than those of another's."""
        latest = self._latest.setdefault(step.engine_index, step)
        if step.timestamp >= latest.timestamp:
            self._latest[step.engine_index] = step
            return
        for name in _GAUGES:
            setattr(step.scheduler_stats, name, getattr(latest.scheduler_stats, name))

    def _finished(self, output: Any, request: SimpleNamespace, stats: Any) -> None:
        lengths = len(request.prompt_token_ids), request.max_tokens_param
        stats.update_from_finished_request(
            output.finish_reason, output.request_id, *lengths, request.stats, request.cached
        )
        ParentRequest.observe_finished_request(None, stats, request.stats.num_generation_tokens)
        if self._traces:
            OutputProcessor.do_tracing(None, output, request, stats)

    def _log(self, loggers: Any) -> None:
        while True:
            time.sleep(envs.VLLM_LOG_STATS_INTERVAL)
            with self._lock:
                loggers.log()
