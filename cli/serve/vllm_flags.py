"""The flags of vLLM's HTTP server that change nothing here, or that cannot be honoured."""

import argparse
import re
from collections.abc import Iterator
from typing import Any

from toolwire.cli import UsageError

ALWAYS_TRUE = (
    "enable-auto-tool-choice",
    "enable-prompt-tokens-details",
    "enable-request-id-headers",
)

NEEDLESS = {
    "chat-template-content-format": "the form of the content is worked out from the template",
    "cohere-is-reasoning-model": "Cohere's own API is not served",
    "enable-flash-late-interaction": "scoring models are not served",
    "enable-log-deltas": "outputs are not logged",
    "enable-offline-docs": "there is no documentation page, only /openapi.json",
    "endpoint-plugin-stop-timeout": "vLLM's endpoint plugins are not loaded",
    "log-error-stack": "the server's own faults are always logged with their stack",
}
_NEEDLESS_VALUES = "chat-template-content-format", "endpoint-plugin-stop-timeout"

_TOKEN_ROUTES = "send token ids to /v1/completions, or keep `vllm serve` behind --engine-url"
_NO_GRPC = "only HTTP is served; use --port"
_NO_SUPERVISOR = "one server balances all replicas; use --data-parallel-size alone"
_OWN_FORMAT = "describe the model's syntax in a file, and pass that to --format"
_NO_FINGERPRINT = "replies carry no fingerprint; tell deployments apart by --served-model-name"

REFUSED_SWITCHES = {
    "data-parallel-multi-port-external-lb": _NO_SUPERVISOR,
    "enable-log-outputs": "outputs are not logged; --record-requests N shows them in the console",
    "enable-per-request-metrics": "timings are in the log and in /metrics",
    "enable-prompt-token-ids": _TOKEN_ROUTES,
    "enable-scale-out": _TOKEN_ROUTES,
    "grpc": _NO_GRPC,
    "tokens-only": _TOKEN_ROUTES,
    "trust-request-chat-template": "a request can never supply a template; use --chat-template",
    "trust-request-mm-kwargs": "set them for all requests with --mm-processor-kwargs",
}

REFUSED_VALUES: dict[str, tuple[str | None, str]] = {
    "anthropic-disabled-thinking-effort": (
        "auto",
        """disabled thinking is the effort none; use --reasoning-effort-map '{"none": "low"}'""",
    ),
    "cohere-format": ("cmd4", "Cohere's renderer is not used; choose one with --chat-template"),
    "data-parallel-supervisor-port": (None, _NO_SUPERVISOR),
    "dp-supervisor-probe-failure-threshold": (None, _NO_SUPERVISOR),
    "dp-supervisor-probe-interval-s": (None, _NO_SUPERVISOR),
    "dp-supervisor-probe-timeout-s": (None, _NO_SUPERVISOR),
    "fingerprint-mode": ("none", _NO_FINGERPRINT),
    "fingerprint-value": (None, _NO_FINGERPRINT),
    "grpc-port": (None, _NO_GRPC),
    "headless-client-handshake-address": (None, "keep `vllm serve --headless` for that"),
    "max-tokenize-tokens": (None, "bound what is counted with --max-body-mb"),
    "mm-tensor-refs-config": (None, _TOKEN_ROUTES),
    "reasoning-parser-plugin": ("", _OWN_FORMAT),
    "response-role": ("assistant", "replies are the assistant's; rename that in --chat-template"),
    "tool-parser-plugin": ("", _OWN_FORMAT),
    "tool-server": (None, "the server runs no tools; `toolwire run` does"),
}
"""Each with the one value that asks for what toolwire does anyway, and what to use instead."""

# vLLM's own parser knows these, but takes ten seconds to import.
_ENGINE_SWITCHES = re.compile(
    r"""--(no|enable|disable)-.* | -(dph|dpe|dpm|ep) | --(
    aggregate-engine-logging | allow-deprecated-quantization | async-scheduling
    | checkpoint-prepare-on-startup | cudagraph-metrics | data-parallel-.*-lb | dcp-q-replicate
    | enforce-eager | fail-on-environ-validation | fully-sharded-loras | interleave-mm-strings
    | jit-monitor-verbose | kv-cache-metrics | kv-sharing-fast-prefill | language-model-only
    | long-prefill-token-threshold-adaptive | mm-device-do-normalize | mm-encoder-only | monokernel
    | mm-encoder-fp8-scale-save-every-wrap | release-weight-page-cache
    | numa-bind | ray-workers-use-nsight | return-sampling-mask | scheduler-reserve-full-isl
    | shuffle-safetensors-files | skip-mm-profiling | skip-tokenizer-init
    | sleep-mode-offload-cudagraph | specialize-active-lora | swa-bounded-replay | trust-remote-code
    | use-fp64-gumbel | use-replayssm | use-tqdm-on-load)""",
    re.VERBOSE,
)
_ENGINE_LISTS = re.compile(
    r"""--(collect-detailed-traces | (cpu-)?offload-params | ignore-patterns
    | cudagraph-capture-sizes | kv-cache-dtype-skip-layers | logits-processors | lora-target-modules
    | masked-token-ids | numa-bind-(cpus|nodes) | sleep-preserve-parameter-names)""",
    re.VERBOSE,
)


def takes_list(word: str) -> bool:
    return bool(_ENGINE_LISTS.fullmatch(word))


def takes_value(word: str) -> bool:
    """Whether the word after this one of the engine's may belong to it."""
    return "=" not in word and not _ENGINE_SWITCHES.fullmatch(word)


class Switch(argparse.Action):
    """As in vLLM, --enable-x is undone by --no-enable-x or --disable-x, and the other way round."""

    def __init__(self, option_strings: list[str], dest: str, **options: Any) -> None:
        [flag] = option_strings
        verb, _, rest = flag[2:].partition("-")
        opposite = {"enable": "disable", "disable": "enable"}.get(verb)
        spellings = [flag, f"--no-{flag[2:]}", *([f"--{opposite}-{rest}"] if opposite else [])]
        super().__init__(spellings, dest, nargs=0, **options)

    def __call__(self, parser: Any, flags: Any, words: Any, flag: str | None = None) -> None:
        setattr(flags, self.dest, flag == self.option_strings[0])


def add_vllm_flags(parser: argparse.ArgumentParser) -> None:
    for name in [*ALWAYS_TRUE, *NEEDLESS, *REFUSED_SWITCHES, *REFUSED_VALUES]:
        if name in REFUSED_VALUES or name in _NEEDLESS_VALUES:
            parser.add_argument(f"--{name}", dest=name, help=argparse.SUPPRESS)
        else:
            parser.add_argument(f"--{name}", dest=name, action=Switch, help=argparse.SUPPRESS)


def refuse_vllm_flags(flags: argparse.Namespace) -> None:
    switches = {name: (False, reason) for name, reason in REFUSED_SWITCHES.items()}
    for name, (harmless, reason) in (switches | REFUSED_VALUES).items():
        if getattr(flags, name) not in (None, harmless):
            raise UsageError(f"--{name} cannot be honoured: {reason}")


def notices(flags: argparse.Namespace) -> Iterator[str]:
    for name in ALWAYS_TRUE:
        if getattr(flags, name) is False:
            yield f"--{name} is always true"
    for name, reason in NEEDLESS.items():
        if getattr(flags, name):
            yield f"--{name} changes nothing: {reason}"
