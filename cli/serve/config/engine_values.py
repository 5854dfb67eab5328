"""The kinds of value that vLLM's flags take. Asking vLLM would take ten seconds."""

import json
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from importlib.metadata import entry_points

from toolwire.cli import UsageError
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS, is_known_vllm
from toolwire.cli.serve.vllm_flags import takes_value
from toolwire.models.options import token_count

COUNTS = """
block-size data-parallel-size decode-context-parallel-size max-cpu-loras max-lora-rank max-loras
max-num-seqs nnodes pipeline-parallel-size prefill-context-parallel-size stream-interval
tensor-parallel-size
"""
WHOLE = """
data-parallel-rank data-parallel-rpc-port data-parallel-size-local data-parallel-start-rank
long-prefill-token-threshold master-port max-cudagraph-capture-size max-logprobs max-num-queued-reqs
node-rank num-gpu-blocks-override prefix-cache-retention-interval seed spec-tokens
"""
SIZES = (
    "kv-cache-memory-bytes max-num-batched-tokens max-num-queued-tokens max-num-scheduled-tokens"
)
SHARES = "device-memory-utilization gpu-memory-utilization"
NUMBERS = "cpu-offload-gb kv-offloading-size mm-processor-cache-gb"
OBJECTS = """
attention-config compilation-config kv-events-config kv-transfer-config limit-mm-per-prompt
mm-processor-kwargs override-generation-config pooler-config speculative-config
structured-outputs-config
"""
CHOICES = {
    "convert": "auto classify embed none",
    "dtype": "auto bfloat16 float float16 float32 half",
    "kv-offloading-backend": "lmcache native",
    "logprobs-mode": "processed_logits processed_logprobs raw_logits raw_logprobs",
    "lora-dtype": "auto bfloat16 float16",
    "mm-encoder-tp-mode": "data weights",
    "performance-mode": "balanced interactivity throughput",
    "prefix-caching-hash-algo": "sha256 sha256_cbor xxhash xxhash_cbor",
    "runner": "auto draft generate pooling",
    "scheduling-policy": "fcfs priority",
}
REGISTERED = {
    "attention-backend": """amx_mla auto b12x cake cpu_attn cpu_mla custom cutlass_mla cutlass_msa
        flash_attn flash_attn_diffkv flash_attn_mla flash_attn_mla_sparse flash_attn_mla_sparse_fa4
        flashinfer flashinfer_mla flashinfer_mla_sparse flashinfer_mla_sparse_dsv4
        flashinfer_mla_sparse_dsv41 flashinfer_mla_sparse_sm120 flashinfer_mla_sparse_sm90
        flashinfer_ts flashmla flashmla_mega_attn_dsv41 flashmla_sparse flashmla_sparse_dsv4
        flashmla_sparse_dsv41 flex_attention hpc_attn kimi_k3_kv_balanced_mla minimax_m3_sparse
        nemotron_shortcut_sdsa no_attention rocm_aiter_fa rocm_aiter_mla rocm_aiter_mla_sparse
        rocm_aiter_triton_mla rocm_aiter_unified_attn rocm_attn rocm_flashmla_sparse_dsv4
        rocm_flashmla_sparse_dsv41 rocm_octave rocm_rdna_attn rocm_segmented_attn step5_dsa
        tokenspeed_mla torch_sdpa triton_attn triton_attn_diffkv triton_flash_attn triton_flashinfer
        triton_mla triton_msa turboquant ultraquant xpu_attn xpu_mla_sparse""",
    "config-format": "auto hf mistral",
    "distributed-executor-backend": "external_launcher mp ray uni",
    "kv-cache-dtype": """auto bfloat16 float16 fp8 fp8_ds_mla fp8_e4m3 fp8_e5m2 fp8_inc
        fp8_per_token_head int4_per_token_head int8_per_token_head mxfp4_mla nvfp4 nvfp4_4over6
        nvfp4_4over6_swa_fp8 nvfp4_ds_mla nvfp4_swa_fp8 octave_k3v3 octave_k3v3_compact octave_k3v4
        turboquant_3bit_nc turboquant_4bit_nc turboquant_k3v4_nc turboquant_k8v4 ultraquant_4bit""",
    "load-format": """auto dummy fastsafetensors hf instanttensor ipc_cache mistral model_share
        modelexpress npcache pt runai_streamer runai_streamer_sharded safetensors sharded_state
        tensorizer""",
    "model-impl": "auto terratorch transformers vllm",
    "quantization": """auto_awq auto_gptq awq awq_marlin compressed-tensors deepseek_v4_fp8
        experts_int8 fbgemm_fp8 fp8 fp8_per_block fp8_per_channel fp8_per_tensor gpt_oss_mxfp4 gptq
        gptq_marlin humming inc inkling2 int8_per_channel_weight_only lut_b_moe modelopt
        modelopt_fp4 modelopt_int8 modelopt_mixed modelopt_mxfp8 moe_wna16 mxfp4 mxfp4_hadamard32
        mxfp8 nvfp4_per_token nvfp4_weight_only online quark torchao w4afp8""",
}
"""A plugin, or another version of vLLM, may have more."""

_KINDS: list[tuple[str, str, Callable[[str], object]]] = [
    (COUNTS, "a whole number above 0", lambda text: int(text) > 0),
    (WHOLE, "a whole number", lambda text: str(int(text))),
    (SIZES, "a whole number, or one such as 32k", lambda text: text == "0" or token_count(text)),
    ("max-model-len", "a number such as 32768 or 32k, or auto", lambda t: str(token_count(t))),
    (SHARES, "a number above 0 and at most 1", lambda text: 0 < float(text) <= 1),
    (NUMBERS, "a number from 0", lambda text: float(text) >= 0),
    (f"{OBJECTS} hf-overrides", "a mapping", lambda text: isinstance(json.loads(text), dict)),
    *((name, f"one of {each}", each.split().__contains__) for name, each in CHOICES.items()),
]


def check_value(flag: str, words: Sequence[str]) -> None:
    """Takes a flag's words from the file. The rarer flags are left to the engine."""
    if flag not in ENGINE_FLAGS or not words:
        return
    given = [words[0].partition("=")[2]] if "=" in words[0] else words[1:]
    if given and not takes_value(flag):
        raise UsageError(f"{flag} takes true or false")
    if (known := REGISTERED.get(flag[2:], "").split()) and given != ["None"]:
        text = " ".join(given).lower()
        if (
            text not in known and "." not in text and _is_plain_vllm()
        ):  # A dot is in a class's path.
            close = " or ".join(get_close_matches(text, known, 2, 0.5))
            hint = f"did you mean {close}?" if close else f"it has {', '.join(known)}"
            raise UsageError(f"vLLM has no {flag} {text!r:.80}; {hint}")
    for names, kind, is_right in _KINDS:
        if flag[2:] in names.split() and given != ["None"]:
            try:
                if len(given) == 1 and is_right(given[0]):
                    return
            except ValueError:
                pass
            raise UsageError(
                f"{flag} takes {kind}" + f", not {' '.join(given)!r:.80}" * bool(given)
            )


def _is_plain_vllm() -> bool:
    plugins = entry_points(group="vllm.general_plugins")
    return is_known_vllm() and all(
        each.module.startswith(("vllm.", "toolwire.")) for each in plugins
    )
