"""Which GPUs each listed model takes, and whether they fit. The flags decide; no GPU is asked."""

import math
from collections.abc import Sequence
from dataclasses import replace
from glob import glob
from importlib.util import find_spec
from typing import NamedTuple

from toolwire.models.engines.remote.flags import given_flags
from toolwire.models.engines.spawning import devices, visible_devices
from toolwire.models.lists.checks import Listed, ListError
from toolwire.models.request.errors import LoadError

_SHARE = "--gpu-memory-utilization", "--device-memory-utilization"
_SIZES = [
    ("--tensor-parallel-size", "-tp"),
    ("--pipeline-parallel-size", "-pp"),
    ("--prefill-context-parallel-size", "-pcp"),
]
_DEVICE_FILES = "/dev/nvidia[0-9]*", "/dev/kfd"


class Need(NamedTuple):
    gpus: Sequence[str] = ()
    share: float | None = None
    """Of each one's memory. None for transformers, which takes what it needs."""
    is_stated: bool = False
    """Whether the share is the operator's."""


def placed(models: Sequence[Listed]) -> list[Listed]:
    """Raises ListError for two that do not fit. transformers keeps off the GPUs that vLLM has."""
    needs = needs_of(models)
    has_vllm = any(need.share for need in needs)
    result = [
        model._replace(options=replace(model.options, gpus=()))
        if has_vllm and need.gpus and not need.share and model.options.gpus is None
        else model
        for model, need in zip(models, needs, strict=True)
    ]
    tenants: dict[str, list[tuple[Listed, Need]]] = {}
    for index, (model, need) in enumerate(zip(result, needs_of(result), strict=True)):
        for gpu in need.gpus:
            (sharing := tenants.setdefault(gpu, [])).append((model, need))
            # transformers needs something, however little.
            shares = [each.share or 1e-6 for _, each in sharing]
            if round(sum(shares), 9) > 1:
                raise ListError(index, _crowded(gpu, sharing))
    return result


def needs_of(models: Sequence[Listed]) -> list[Need]:
    """Without a sign that the machine has a GPU, a model that names none needs none."""
    visible = visible_devices()
    has_gpus = any(map(glob, _DEVICE_FILES)) if visible is None else bool(visible)
    has_gpus = has_gpus or any(map(_names_gpus, models))
    needs = []
    for index, model in enumerate(models):
        try:
            needs.append(_need(model, has_gpus))
        except (LoadError, ValueError) as error:
            raise ListError(index, str(error)) from None
    return needs


def _need(model: Listed, has_gpus: bool) -> Need:
    options, ids = model.options, _value(model, "--device-ids")
    if options.engine_urls:
        return Need()
    is_ray = "ray" in (
        _value(model, "--distributed-executor-backend"),
        _value(model, "--data-parallel-backend", "-dpb"),
    )
    if not has_gpus or options.gpus == () or (is_ray and not options.gpus):  # Ray places them.
        return Need()
    if ids and options.gpus:
        raise LoadError("--gpus and --device-ids set the same thing; give one")
    is_vllm = options.engine == "vllm" or (options.engine == "auto" and bool(find_spec("vllm")))
    count, flag = _count(model) if is_vllm else 1, "--device-ids" if ids else "--gpus"
    if ids and not ids.replace(",", "").replace(" ", "").isdecimal():
        gpus = ids.replace(",", " ").split()  # UUIDs
    else:
        named = [int(gpu) for gpu in ids.split(",")] if ids else options.gpus
        if not named and count > len(visible_devices() or range(count)):
            raise LoadError(f"it runs on {count} GPUs, more than CUDA_VISIBLE_DEVICES shows")
        gpus = devices(named or range(count))
    if len(set(gpus)) < len(gpus):
        raise LoadError(f"{flag} names a GPU twice")
    if len(gpus) != count and not is_ray:
        raise LoadError(
            f"{flag} names {len(gpus)}, but the model runs on {count}"
            + ": the product of its tensor, pipeline and data parallel sizes" * is_vllm
        )
    share = _value(model, *_SHARE)
    return Need(gpus, float(share or 1) if is_vllm else None, bool(share))


def _count(model: Listed) -> int:
    """On this machine."""
    replica = math.prod(int(_value(model, *flags) or 1) for flags in _SIZES)
    replicas = int(_value(model, "--data-parallel-size", "-dp") or 1)
    if (nodes := int(_value(model, "--nnodes", "-n") or 1)) > 1:
        return max(1, replica * replicas // nodes)
    if _value(model, "--data-parallel-rank", "-dpn"):
        return replica
    return replica * int(_value(model, "--data-parallel-size-local", "-dpl") or replicas)


def _names_gpus(model: Listed) -> bool:
    return bool(model.options.gpus or _value(model, "--device-ids"))


def _value(model: Listed, *spellings: str) -> str:
    values = [value for _, value in given_flags(model.options.engine_flags, *spellings)]
    return "" if values[-1:] in ([], ["None"]) else values[-1]


def _crowded(gpu: str, sharing: Sequence[tuple[Listed, Need]]) -> str:
    def takes(model: Listed, need: Need) -> str:
        share = f"{need.share:g} of it" if need.is_stated else "all of it, as vLLM does by default"
        first = "" if _names_gpus(model) else " names no GPUs, so it starts at the first, and"
        return f"{model.name}{first} takes {share if need.share else 'what it needs'}"

    return (
        f"GPU {gpu} cannot hold {' and '.join(model.name for model, _ in sharing)}: "
        f"{'; '.join(takes(*each) for each in sharing)}. Give them other `gpus`, "
        "or each a `gpu-memory-utilization`, so that together they take less than 1"
    )
