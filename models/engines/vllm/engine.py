"""vLLM's AsyncLLM, in this process."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, NoReturn

import numpy
from vllm import envs, exceptions
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.inputs import tokens_input
from vllm.sampling_params import RequestOutputKind, SamplingParams, StructuredOutputsParams
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError, EngineGenerateError

from toolwire.models.engines.base import EngineFacts, Step, Task, eos_ids
from toolwire.models.engines.reading_grammars import to_ebnf
from toolwire.models.engines.vllm.borrowed import announced_hashing, take_prepared_prompts
from toolwire.models.engines.vllm.output_socket import receive_directly
from toolwire.models.options import ModelOptions, without_idle_negations
from toolwire.models.request import errors
from toolwire.models.request.errors import LoadError, RequestError, first_line
from toolwire.models.request.sampling import NEUTRAL

_PLAIN_OPTIONS = (*NEUTRAL, "max_tokens", "min_tokens", "seed", "ignore_eos", "logprobs")


class VllmEngine:
    name = "vllm"
    to_ebnf = staticmethod(to_ebnf)

    def __init__(self, model: str, options: ModelOptions) -> None:
        flags = [*options.vllm_flags, *options.engine_flags]
        self._arguments = _read_flags(model, flags, options.served_model_names)
        self._llm: Any = None
        self._reporting: asyncio.Task[None] | None = None

    @property
    def dead(self) -> bool:
        return bool(self._llm and self._llm.errored)

    def load(self) -> EngineFacts:
        # The default context would give every GPU the batch sizes of a small one.
        context = UsageContext.OPENAI_API_SERVER
        try:
            with announced_hashing() as hashing:
                self._llm = AsyncLLM.from_engine_args(self._arguments, usage_context=context)
        except Exception as error:
            raise LoadError(f"vLLM did not start: {_cause(error)}") from error
        take_prepared_prompts(self._llm)
        receive_directly(self._llm.engine_core.resources.output_socket)
        model, config = self._llm.model_config, self._llm.vllm_config
        configured = model.try_get_generation_config().get("eos_token_id")
        parallel = config.parallel_config
        local = parallel.local_engines_only
        replicas = parallel.data_parallel_size_local if local else parallel.data_parallel_size
        return EngineFacts(
            model.max_model_len,
            eos_ids(configured, self._llm.get_tokenizer().eos_token_id),
            model.get_diff_sampling_param(),
            # With a seed of its own for each replica, the hashes are left to them.
            hashing[0] if len(set(hashing)) == 1 else None,
            replicas if config.cache_config.enable_prefix_caching else 1,
            config.scheduler_config.max_num_seqs,
        )

    def check_grammar(self, grammar: str) -> None:
        llm, config = self._llm, self._llm.vllm_config
        try:
            SamplingParams(structured_outputs=_structured(grammar)).verify(
                llm.model_config,
                config.speculative_config,
                config.structured_outputs_config,
                llm.get_tokenizer(),
            )
        except exceptions.VLLMClientError as error:
            raise ValueError(str(error.__cause__ or error)) from error

    async def generate(self, task: Task) -> AsyncGenerator[Step]:
        self._reporting = self._reporting or asyncio.create_task(self._report())
        cached = 0
        try:
            async with aclosing(self._submit(task)) as outputs:
                async for output in outputs:
                    delta = output.outputs[0]
                    cached = cached or output.num_cached_tokens or 0
                    finish = delta.finish_reason and _finish(delta.finish_reason)
                    yield Step(delta.token_ids, finish, cached, delta.logprobs and _logprobs(delta))
        except exceptions.VLLMClientError as error:
            raise RequestError(first_line(error), getattr(error, "parameter", None)) from error
        except exceptions.GracefulHTTPError as error:  # Its queue is full.
            raise errors.UnavailableError(first_line(error)) from error
        except exceptions.RetryableRequestError as error:
            raise errors.EngineUnavailableError(first_line(error)) from error
        except EngineDeadError as error:
            raise errors.EngineUnavailableError("it has stopped") from error
        except (exceptions.GenerationError, EngineGenerateError) as error:
            raise errors.EngineError(first_line(error.__cause__ or error)) from error

    def _submit(self, task: Task) -> Any:
        ids: Any = numpy.frombuffer(task.prompt, numpy.int32).view(_PromptIds)
        return self._llm.generate(
            tokens_input(ids, cache_salt=task.cache_salt) | {"block_hashes": task.block_hashes},
            _sampling_params(task),
            uuid.uuid4().hex,
            priority=task.sampling.priority,
            data_parallel_rank=task.replica,
            reasoning_ended=True,  # Our grammars describe the reasoning too.
        )

    async def _report(self) -> None:
        """vLLM gathers figures for its throughput line until it is asked to write it."""
        while True:
            await asyncio.sleep(envs.VLLM_LOG_STATS_INTERVAL)
            await self._llm.do_log_stats()

    def close(self) -> None:
        if self._llm:
            self._llm.shutdown()


class _PromptIds(numpy.ndarray[Any, Any]):
    """The form in which vLLM sends ids to its engine. Packing a list is a tenth of a long turn."""

    def __bool__(self) -> bool:
        return self.size > 0  # vLLM tests the prompt as it would a list.


class _CheckedParams(SamplingParams):  # type: ignore[misc]
    """vLLM would parse the grammar again for each request, on the event loop."""

    def verify(self, model: Any, speculation: Any, structured_outputs: Any, tokenizer: Any) -> None:
        super().verify(model, speculation, None, tokenizer)


def _sampling_params(task: Task) -> Any:
    sampling = task.sampling
    return _CheckedParams(
        **{name: getattr(sampling, name) for name in _PLAIN_OPTIONS},
        stop_token_ids=list(sampling.stop_token_ids),
        logit_bias=dict(sampling.logit_bias) or None,
        structured_outputs=_structured(task.grammar) if task.grammar else None,
        output_kind=RequestOutputKind.DELTA,
        detokenize=False,
        skip_clone=True,
    )


def _structured(grammar: str) -> Any:
    params = StructuredOutputsParams(structural_tag=grammar)
    params._backend = "xgrammar"
    return params


def _finish(reason: str) -> Any:
    if reason not in ("stop", "length"):
        raise errors.EngineError(f"it ended the request with {reason!r}")
    return reason


def _logprobs(delta: Any) -> list[dict[int, float]]:
    return [{token: entry.logprob for token, entry in top.items()} for top in delta.logprobs]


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
    structured = arguments.structured_outputs_config
    if structured.backend not in ("auto", "xgrammar"):
        raise LoadError("--structured-outputs-config: only the xgrammar backend can be used")
    structured.backend = "xgrammar"
    return arguments


def _cause(error: Exception) -> str:
    """pydantic wraps what is wrong with a configuration in several lines."""
    listed = getattr(error, "errors", None)
    return " ".join(listed()[0]["msg"].split()) if callable(listed) else first_line(error)
