"""Choose whether vLLM's `suffix` drafter is on when the operator has named no drafter."""

import copy
import pkgutil
from collections.abc import Sequence
from typing import Any

from vllm import envs
from vllm.platforms import current_platform

from toolwire.models.engines.vllm.configuration import cause, configure, logger
from toolwire.models.options import Drafts

LENGTHS = [(1, 8, 8), (9, 32, 3), (33, 64, 1), (65, 65, 0)]
"""From and to how many requests in a step, and the drafts for each. The last holds from there on.

Every draft is computed, right or wrong, and that is cheap only while reading the weights is the
larger part of a step.
"""
_DRAFTER = {
    "method": "suffix",
    "num_speculative_tokens": LENGTHS[0][2],
    "num_speculative_tokens_per_batch_size": LENGTHS,
    "suffix_decoding_corpus_tokens": 0,  # It would hold the replies to all keys.
}
_MOST_HISTORY_BYTES = 1 << 30


def with_drafts(choice: Drafts, arguments: Any, flags: Sequence[str], config: Any) -> Any:
    """`config` with our drafter, or None if it is to stay as it is. This says which, and why."""
    if given := config.speculative_config:
        logger.info("Drafts come from %s, as configured", given.method)
        return None
    if not (reason := _objection(choice, arguments, config)):
        arguments.speculative_config = copy.deepcopy(_DRAFTER)
        try:
            config = configure(arguments, flags)
        except Exception as error:
            reason = f"vLLM refuses them: {cause(error)}"
        else:
            why = "--drafts on was given" if choice == "on" else "this is a dense attention model"
            logger.info(
                "Drafts are on, as %s: suffix, from each request's own text (--drafts off)", why
            )
            return config
    logger.info("Drafts are off: %s", reason)
    return None


def _objection(choice: Drafts, arguments: Any, config: Any) -> str | None:
    """Why `config`, which is the one without our drafter, is to stay as it is."""
    model, parallel = config.model_config, config.parallel_config
    history = 4 * config.scheduler_config.max_num_seqs * model.max_model_len
    firm = {
        "--drafts off was given": choice == "off",
        "each node needs the same --speculative-config": not is_local(parallel),
    }
    # vLLM starts with these, but drafts may be slower with them, or fail only under way.
    doubts = {
        "the model is a mixture of experts": model.is_moe,
        "the model has other layers than attention": model.is_hybrid or model.is_attention_free,
        "the model has latent attention": model.use_mla,
        "the model is no plain decoder": model.is_encoder_decoder or model.is_diffusion,
        "LoRA is enabled": config.lora_config,
        "VLLM_BATCH_INVARIANT is set": envs.VLLM_BATCH_INVARIANT,
        "--logits-processors may not expect them": model.logits_processors,
        "--scheduler-cls may not expect them": arguments.scheduler_cls,
        "--kv-transfer-config may not expect them": arguments.kv_transfer_config,
        "the context is split over GPUs": parallel.decode_context_parallel_size > 1
        or parallel.prefill_context_parallel_size > 1,
        "--kv-cache-memory-bytes may leave them no room": arguments.kv_cache_memory_bytes,
        f"they would take {history / 2**30:.1f} GiB of the GPU": history > _MOST_HISTORY_BYTES,
        "this platform may not verify them": not _verifies(parallel.worker_cls),
    }
    if reason := next(filter(firm.get, firm), None):
        return reason
    reason = next(filter(doubts.get, doubts), None)
    return f"{reason} (--drafts on tries them)" if reason and choice == "auto" else None


def is_local(parallel: Any) -> bool:
    backends = parallel.distributed_executor_backend, parallel.data_parallel_backend
    has_all_replicas = parallel.data_parallel_size_local == parallel.data_parallel_size
    return "ray" not in backends and parallel.nnodes == 1 and has_all_replicas


def is_default(speculation: Any) -> bool:
    lengths = speculation and speculation.num_speculative_tokens_per_batch_size
    return bool(lengths) and speculation.method == "suffix" and [*map(tuple, lengths)] == LENGTHS


def _verifies(worker: str) -> bool:
    """Drafts are verified in sampling, and change the layout of its masks.

    So a plugin's worker that samples in a way of its own must also have drafts of its own.
    """
    if worker == "vllm.v1.worker.gpu_worker.Worker":
        return bool(current_platform.is_cuda_alike())
    if not current_platform.is_out_of_tree():
        return False
    try:
        classes = map(vars, pkgutil.resolve_name(worker).__mro__)
        return "take_draft_token_ids" in next(own for own in classes if "sample_tokens" in own)
    except Exception:  # It is meant to be imported in a worker's process.
        return False
