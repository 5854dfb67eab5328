"""Start vLLM's engine cores in the launcher.

The launcher is one more client of the cores, which sends them no request. So it learns what they
announce when they start, and can ask whether they still answer.
"""

import asyncio
import copy
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import msgspec
import zmq
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.exceptions import VLLMClientError
from vllm.logger import configure_logging_if_needed
from vllm.lora.dp_manager import resolve_dp_lora_mode
from vllm.lora.request import LoRARequest
from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.tracing import init_tracer
from vllm.transformers_utils.config import maybe_register_config_serialize_by_value
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1 import engine as messages
from vllm.v1.engine.core import EngineCoreProc
from vllm.v1.engine.core_client import AsyncMPClient
from vllm.v1.engine.utils import bind_engine_zmq_listeners, launch_core_engines
from vllm.v1.executor import Executor
from vllm.v1.outputs import LogprobsLists

from toolwire.models.engines.base import EngineFacts, eos_ids
from toolwire.models.engines.vllm import borrowed, configuration, drafting, plugin
from toolwire.models.engines.vllm.configuration import cause, logger
from toolwire.models.engines.vllm.processor import VllmProcessor
from toolwire.models.engines.vllm.protocol import Layout
from toolwire.models.engines.vllm.report import CoreLimits, Report
from toolwire.models.engines.vllm.restarts import ReplicaKeeper, are_independent
from toolwire.models.engines.vllm.statistics import Statistics
from toolwire.models.options import Drafts, without_idle_negations
from toolwire.models.prompt.images.expansion import Expansion, Picture
from toolwire.models.request.errors import LoadError
from toolwire.models.request.request import Adapter


class Cores:
    name = "vllm"

    def __init__(
        self,
        model: str,
        flags: Sequence[str],
        names: Sequence[str],
        front_ends: int,
        drafts: Drafts,
    ) -> None:
        plugin.enable()
        borrowed.check_names()
        self._arguments, self._front_ends = _read_flags(model, flags, names), front_ends
        unread = copy.deepcopy(self._arguments)  # Configuring changes them.
        try:
            self._config = configuration.configure(self._arguments, flags)
        except Exception as error:
            raise LoadError(f"vLLM did not start: {cause(error)}") from error
        self._with_drafts = drafting.with_drafts(drafts, unread, flags, self._config)
        self._launch: Any = None
        self._listeners: Any = None
        self._loop = asyncio.new_event_loop()
        self._statistics: Statistics | None = None
        self._processor: VllmProcessor | None = None
        self._keeper: ReplicaKeeper | None = None

    def tokenizer_source(self) -> tuple[str, str | None]:
        try:
            return configuration.tokenizer_source(self._config.model_config)
        except Exception as error:
            raise LoadError(f"vLLM cannot fetch the tokenizer: {cause(error)}") from error

    def load(self) -> Report:
        try:
            if not (self._with_drafts and self._starts_with_drafts()):
                self._start(self._config)
        except Exception as error:
            raise LoadError(f"vLLM did not start: {cause(error)}") from error
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        if "generate" not in self._ask_now(0, "get_supported_tasks").result():
            raise LoadError("this model does not generate text")
        ranks = self._client.engine_ranks_managed
        self._statistics = Statistics(self._config, ranks, self._arguments)
        return self._report()

    def sockets(self, front_end: int, connection: Connection) -> None:
        """They stay open here, so that a front end that is replaced finds the engines again."""
        for listeners in self._listeners.inputs, self._listeners.outputs:
            reduction.send_handle(connection, listeners[front_end].socket.fileno(), os.getpid())

    def check_grammar(self, grammar: str) -> None:
        config, params = self._config, SamplingParams(structured_outputs=_structured(grammar))
        checks = config.model_config, config.speculative_config, config.structured_outputs_config
        try:
            params.verify(*checks, self._tokenizer)
        except VLLMClientError as error:
            raise ValueError(str(error.__cause__ or error)) from error

    def expand(self, picture: Picture) -> Expansion:
        assert self._processor
        return self._processor.images.get(picture).expansion

    def tensors(self, pictures: Sequence[Picture]) -> dict[str, bytes]:
        assert self._processor
        return {one.id: self._processor.images.get(one).tensors for one in pictures}

    def ask_for_answer(self, replica: int) -> Future[Any]:
        """This passes through the core's input thread and its step loop, but runs no model."""
        return self._ask(replica, "get_supported_tasks")

    def down_replicas(self) -> Iterator[frozenset[int]]:
        assert self._keeper
        return self._keeper.changes()

    @property
    def replicas(self) -> int:
        return len(self._client.core_engines)

    @property
    def takes_adapters(self) -> bool:
        return self._config.lora_config is not None

    @property
    def is_local(self) -> bool:
        return drafting.is_local(self._config.parallel_config)

    def add_adapter(self, adapter: Adapter) -> None:
        """Here a bad one is only an error. In the step that first needs it, it would be fatal."""
        lora = self._config.lora_config
        if resolve_dp_lora_mode(lora, self._config.parallel_config) and adapter.id > lora.max_loras:
            raise ValueError("replicas that step together hold only --max-loras adapters")
        fields = adapter.name, adapter.id, adapter.path
        self._ask_all("add_lora", LoRARequest(*fields, is_3d_lora_weight=adapter.is_3d))

    def remove_adapter(self, adapter: Adapter) -> None:
        self._ask_all("remove_lora", adapter.id)

    def record(self, records: list[Any]) -> None:
        assert self._statistics
        self._statistics.record(records)

    def metrics(self) -> bytes:
        return self._statistics.exposition() if self._statistics else b""

    def run_until_dead(self) -> None:
        if self._keeper and self._statistics:
            self._keeper.run(self._launch, self._statistics.note_death)
        elif manager := self._launch.engine_manager:
            manager.monitor_engine_liveness()
        else:  # Every core runs on another node.
            threading.Event().wait()

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
        if launch := self._launch:
            for part in filter(None, (launch.engine_manager, launch.coordinator)):
                part.shutdown()
        if listeners := self._listeners:
            for listener in [*listeners.inputs, *listeners.outputs]:
                listener.cleanup()

    def _ask_all(self, utility: str, *arguments: object) -> None:
        """A replica that starts later loads an adapter when a request first names it."""
        for replica in set(range(self.replicas)).difference(
            self._keeper.down if self._keeper else ()
        ):
            self._ask(replica, utility, *arguments).result()

    def _ask(self, replica: int, utility: str, *arguments: object) -> Future[Any]:
        ask = partial(self._ask_now, replica, utility, *arguments)
        return self._keeper.answer(replica, ask) if self._keeper else ask()

    def _ask_now(self, replica: int, utility: str, *arguments: object) -> Future[Any]:
        identity = self._client.core_engines[replica]
        asking = self._client._call_utility_async(utility, *arguments, engine=identity)
        return asyncio.run_coroutine_threadsafe(asking, self._loop)

    def _starts_with_drafts(self) -> bool:
        try:
            self._start(self._with_drafts)
        except Exception as error:
            logger.warning("Drafts are off: vLLM did not start with them: %s", cause(error))
            self.close()
            self._launch = self._listeners = None
            return False
        self._config = self._with_drafts
        return True

    def _start(self, config: Any) -> None:
        configure_logging_if_needed(config.logging_config)
        maybe_register_config_serialize_by_value()
        if endpoint := config.observability_config.otlp_traces_endpoint:
            init_tracer("vllm.llm_engine", endpoint)
        self._collects = bool(endpoint) or not self._arguments.disable_log_stats
        if config.speculative_config:
            config.observability_config.per_request_spec_decode_metrics = "summary"
        self._keeper = ReplicaKeeper(config, self._collects) if are_independent(config) else None
        executor, own = Executor.get_class(config), self._front_ends
        self._listeners = listeners = bind_engine_zmq_listeners(config, own + 1)
        with launch_core_engines(
            config, executor, self._collects, listeners.addresses
        ) as self._launch:
            self._tokenizer = cached_tokenizer_from_config(config.model_config)
            if config.model_config.supports_multimodal_inputs:
                self._processor = VllmProcessor(config)
        addresses: dict[str, Any] = {}
        for side, listener in ("input", listeners.inputs[own]), ("output", listeners.outputs[own]):
            addresses |= {f"{side}_address": listener.address, f"{side}_listener": listener.socket}
        self._client = _Client(config, executor, self._collects, addresses, own + 1, own)

    def _report(self) -> Report:
        config, model, scheduler = (
            self._config,
            self._config.model_config,
            self._config.scheduler_config,
        )
        size, coordinator = model.get_vocab_size(), self._launch.coordinator
        first, *others = self._client.hashings
        if first:
            borrowed.check_hashes(*first)
        pairs = zip(self._listeners.inputs, self._listeners.outputs, strict=True)
        own_stops = model.try_get_generation_config().get("eos_token_id")
        # Whoever limits the engine's queue wants a refusal, and no wait.
        queue_limit = scheduler.max_num_queued_reqs or scheduler.max_num_queued_tokens
        may_hold = config.cache_config.enable_prefix_caching and not queue_limit
        facts = EngineFacts(
            model.max_model_len,
            eos_ids(own_stops, self._tokenizer.eos_token_id),
            configuration.sampling_defaults(model),
            replicas=self.replicas,
            cache_tokens=[config.cache_config.kv_cache_size_tokens] * self.replicas * may_hold,
            offloads=config.kv_transfer_config is not None,
            batch_size=scheduler.max_num_seqs,
            takes_adapters=self.takes_adapters,
            max_images=self._processor.max_images if self._processor else 0,
            embedded_ids=size,
            takes_grammars=not model.is_diffusion,
            restarts_replicas=bool(self._keeper),
        )
        return Report(
            facts,
            _layout(config),
            CoreLimits(
                size,
                size if model.max_logprobs == -1 else model.max_logprobs,
                scheduler.max_num_queued_reqs,
                scheduler.max_num_queued_tokens,
            ),
            self._client.core_engines,
            [(requests.address, outputs.address) for requests, outputs in pairs],
            coordinator.get_stats_publish_address()
            if coordinator
            else self._client.stats_update_address,
            # With a seed of its own for each replica, the hashes are left to them.
            first if all(other == first for other in others) else None,
            scheduler.stream_interval,
            self._collects,
            bool(self._processor and self._processor.cores_keep_images),
        )


class _Client(AsyncMPClient):  # type: ignore[misc]
    """vLLM's own drops how each core hashes its blocks, and gives up all cores when one dies."""

    def __init__(self, *arguments: Any) -> None:
        self.hashings: list[Any] = []
        super().__init__(*arguments)
        self.input_socket.setsockopt(zmq.ROUTER_HANDOVER, 1)

    def ensure_alive(self) -> None:
        """The processes are watched instead."""

    def _ensure_output_queue_task(self) -> None:
        is_new = self.resources.output_queue_task is None
        super()._ensure_output_queue_task()
        if is_new:
            self.resources.output_queue_task.add_done_callback(self._listen_again)

    def _listen_again(self, _: object) -> None:
        if self.resources.engine_dead:
            self.resources.engine_dead, self.resources.output_queue_task = False, None
            self._ensure_output_queue_task()

    def _apply_ready_response(self, payload: bytes) -> None:
        ready = payload and msgspec.msgpack.decode(payload, type=messages.EngineCoreReadyResponse)
        own = ready.prefix_hash_config if ready else None
        self.hashings.append(
            own and (own.hash_algo, own.hash_block_size, own.none_hash, own.num_lookahead_tokens)
        )
        super()._apply_ready_response(payload)


def _layout(config: Any) -> Layout:
    def sampling(temperature: float) -> Any:
        params = SamplingParams(
            temperature=temperature, output_kind=RequestOutputKind.DELTA, detokenize=False
        )
        params.watermarking = config._check_supports_watermarking(params)
        params._watermarking_skipped = bool(config.watermark_config) and not params.watermarking
        return _as_sent(params)

    def defaults(struct: Any) -> dict[str, Any]:
        fields = msgspec.structs.fields(struct)
        return {f.name: None if f.default is msgspec.NODEFAULT else f.default for f in fields}

    return Layout(
        defaults(messages.EngineCoreRequest),
        defaults(LoRARequest),
        {True: sampling(0), False: sampling(1)},
        _as_sent(_structured("{}")),
        messages.EngineCoreOutputs.__struct_fields__,
        messages.EngineCoreOutput.__struct_fields__,
        LogprobsLists._fields,
        {reason.value: str(reason) for reason in messages.FinishReason},
        messages.EngineCoreRequestType.ADD.value,
        messages.EngineCoreRequestType.ABORT.value,
        EngineCoreProc.ENGINE_CORE_DEAD,
    )


def _as_sent(value: object) -> Any:
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value))


def _structured(grammar: str) -> Any:
    params = StructuredOutputsParams(structural_tag=grammar)
    params._backend = "xgrammar"
    return params


class _Flags(FlexibleArgumentParser):  # type: ignore[misc]
    def error(self, message: str) -> NoReturn:
        raise LoadError(" ".join(message.split()))


def _read_flags(model: str, flags: Sequence[str], names: Sequence[str]) -> Any:
    parser = AsyncEngineArgs.add_cli_args(_Flags())
    given = parser.parse_args([f"--model={model}", *without_idle_negations(flags, parser)])
    given.served_model_name = list(names) or None
    arguments = AsyncEngineArgs.from_cli_args(given)
    if arguments.skip_tokenizer_init:
        raise LoadError("--skip-tokenizer-init cannot be used: grammars need the tokenizer")
    configuration.adjust(arguments)
    return arguments
