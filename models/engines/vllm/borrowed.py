"""What we rely on in vLLM beyond imports. A rename would be silent, so it is checked at the start.

A message drops a field that it does not know, and an object takes any attribute.
"""

import inspect
import pkgutil
from collections.abc import Mapping
from typing import Any

from vllm import __version__
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange
from vllm.sampling_params import SamplingParams
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.core import kv_cache_utils
from vllm.v1.request import Request

from toolwire.models.encoding.block_hashes import BlockHashing
from toolwire.models.encoding.index import NOTHING_ENCODED
from toolwire.models.engines.vllm.protocol import hash_function
from toolwire.models.ids import packed
from toolwire.models.prompt.images.expansion import Span
from toolwire.models.request.errors import LoadError
from toolwire.models.request.request import Adapter
from toolwire.models.request.trace import Trace

NAMES = {
    # What a front end writes.
    "v1.engine:EngineCoreRequest": """request_id external_req_id prompt_token_ids mm_features
        sampling_params arrival_time lora_request cache_salt data_parallel_rank client_index
        current_wave priority trace_headers reasoning_ended block_hashes""",
    "sampling_params:SamplingParams": """temperature top_p top_k min_p repetition_penalty
        presence_penalty frequency_penalty max_tokens min_tokens seed ignore_eos logprobs logit_bias
        stop_token_ids _all_stop_token_ids structured_outputs extra_args output_kind detokenize
        watermarking _watermarking_skipped all_stop_token_ids""",
    "sampling_params:StructuredOutputsParams": "structural_tag _backend",
    "lora.request:LoRARequest": "lora_name lora_int_id lora_path is_3d_lora_weight",
    "multimodal.inputs:MultiModalFeatureSpec": "data modality identifier mm_hash mm_position",
    "multimodal.inputs:PlaceholderRange": "offset length is_embed get_num_embeds",
    # What it reads.
    "v1.engine:EngineCoreOutputs": "outputs packed_logprobs scheduler_stats timestamp engine_index",
    "v1.engine:EngineCoreOutput": """request_id new_token_ids finish_reason error prefill_stats
        mm_cache_miss_hashes finished spec_decode_metrics""",
    "v1.metrics.stats:RequestSpecDecodeMetrics": "histogram num_draft_tokens",
    "config:ObservabilityConfig": "per_request_spec_decode_metrics",
    "v1.engine:FinishReason": "STOP LENGTH",
    "outputs:RequestError": "code message retryable",
    "v1.metrics.stats:PrefillStats": "num_cached_tokens",
    "v1.outputs:LogprobsLists": "logprob_token_ids logprobs cu_num_generated_tokens",
    # The launcher.
    "config:VllmConfig": "_check_supports_watermarking num_spec_tokens_for_verification",
    "config:CacheConfig": "prefix_cache_retention_interval",
    "config:SpeculativeConfig": """suffix_decoding_corpus_tokens
        suffix_decoding_max_cached_requests num_speculative_tokens_per_batch_size""",
    "config:StructuredOutputsConfig": "backend",
    "v1.engine.core:EngineCore": "get_supported_tasks add_lora remove_lora",
    "v1.engine.core_client:AsyncMPClient": """_call_utility_async _apply_ready_response
        ensure_alive _ensure_output_queue_task input_socket resources""",
    "v1.engine.core_client:BackgroundResources": "engine_dead output_queue_task",
    "v1.engine.utils:CoreEngineProcManager": "processes",
    "v1.engine.utils:EngineZmqAddresses": "coordinator_input coordinator_output",
    "v1.engine.core_client:MPClient.__init__": "_apply_ready_response",
    "v1.metrics.stats:SchedulerStats": """num_running_reqs num_waiting_reqs
        num_skipped_waiting_reqs kv_cache_usage""",
    "v1.metrics.stats:IterationStats": """iteration_timestamp update_from_output
        update_from_finished_request""",
    "v1.metrics.stats:LoRARequestStates": "request_finished update_scheduler_stats",
    "v1.engine.output_processor:OutputProcessor.do_tracing": """stats external_req_id
        prompt_token_ids prompt_embeds max_tokens_param top_p temperature n""",
    # The plugin.
    "v1.engine.core:EngineCore.__init__": "StructuredOutputManager",
    "v1.structured_output:StructuredOutputManager": """grammar_init grammar_bitmask accept_tokens
        trim_spec_tokens backends _get_backend _use_async_grammar_compilation""",
    "config:SchedulerConfig": "get_scheduler_cls",
    "v1.core.sched.scheduler:Scheduler": """get_grammar_bitmask _preempt_request running
        structured_output_manager grammar_compile_error_reqs""",
    "v1.core.sched.scheduler:Scheduler.schedule": """current_step next_decode_eligible_step
        _handle_blocked_waiting_request spec_token_ids dynamic_sd_lookup""",
    "v1.core.sched.scheduler:Scheduler._preempt_request": "drop_stale_output num_in_flight_tokens",
    "v1.structured_output.request:StructuredOutputRequest": "grammar",
}
"""The members of a class, or the names that a function uses."""


def check_names(names: Mapping[str, str] = NAMES) -> None:
    lacking = []
    for place, wanted in names.items():
        try:
            present = _names_in(pkgutil.resolve_name(f"vllm.{place}"))
            lacking += [f"{place}.{name}" for name in wanted.split() if name not in present]
        except (ImportError, AttributeError):
            lacking.append(place)
    if lacking:
        raise _mismatch(f"it lacks {', '.join(lacking)}")


def check_hashes(algorithm: str, size: int, first_parent: bytes, lookahead: int) -> None:
    """Ours and vLLM's, of a prompt that has every kind of key."""
    if not (function := hash_function(algorithm)):
        return
    prompt, span, adapter = range(3 * size), Span("image", 1, size + 2), Adapter("a", 1, "path")
    ours = BlockHashing(function, size, first_parent, lookahead)
    kv_cache_utils.NONE_HASH = first_parent
    hasher = kv_cache_utils.get_request_block_hasher(
        size, get_hash_fn_by_name(algorithm), lookahead
    )
    place = PlaceholderRange(span.start, span.end - span.start)
    theirs = Request(
        "id",
        list(prompt),
        SamplingParams(),
        None,
        mm_features=[MultiModalFeatureSpec(None, "image", span.id, place)],
        lora_request=LoRARequest(adapter.name, adapter.id, adapter.path),
        cache_salt="salt",
        block_hasher=hasher,
    )
    hashes = ours.hashes(packed(prompt), "salt", NOTHING_ENCODED, Trace(), adapter, [span])
    if hashes != theirs.block_hashes:
        raise _mismatch("it hashes the blocks of a prompt in another way")


def _names_in(part: Any) -> set[str]:
    if not inspect.isclass(part):
        return set(inspect.unwrap(part).__code__.co_names)
    names = set(dir(part))
    for base in part.__mro__:
        names.update(inspect.get_annotations(base))
        if inspect.isfunction(start := vars(base).get("__init__")):
            names |= _names_in(start)
    return names


def _mismatch(cause: str) -> LoadError:
    return LoadError(f"vLLM {__version__} cannot be driven from here: {cause}; use --engine-url")
