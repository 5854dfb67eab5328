"""The messages of vLLM's engine cores. The launcher reports their layouts; no order is assumed."""

import functools
import hashlib
import importlib
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy

from toolwire.models.engines.base import Task
from toolwire.models.engines.vllm.extra_args import KEY, OWN_TAG, WRITTEN
from toolwire.models.prompt.images.expansion import Placed
from toolwire.models.request.request import Adapter
from toolwire.models.request.sampling import NEUTRAL
from toolwire.parsers.grammar import OwnTag

_PLAIN_OPTIONS = (*NEUTRAL, "max_tokens", "min_tokens", "seed", "ignore_eos", "logprobs")
_RAW_VIEW = 3  # The extension type of an array that has no frame of its own.


@dataclass(frozen=True)
class Layout:
    """Only built-in types, so that reading it imports nothing of vLLM's."""

    request: dict[str, Any]
    """Each field of a request, in order, with its default."""
    adapter: dict[str, Any]
    sampling: dict[bool, dict[str, Any]]
    """The parameters that vLLM would make of a greedy request, and of any other."""
    grammar: dict[str, Any]
    outputs: Sequence[str]
    output: Sequence[str]
    logprobs: Sequence[str]
    finish_reasons: Mapping[int, str]
    add: bytes
    abort: bytes
    dead: bytes


class Codec:
    def __init__(self, layout: Layout, client_index: int, eos_ids: frozenset[int]) -> None:
        self._layout, self._client_index, self._eos_ids = layout, client_index, eos_ids
        output = _struct(layout.output, {})
        # The statistics are the launcher's business, and stay undecoded.
        kinds = {"outputs": list[output], "scheduler_stats": msgspec.Raw}  # type: ignore[valid-type]
        self.decode = msgspec.msgpack.Decoder(_struct(layout.outputs, kinds)).decode

    def request(
        self, request_id: str, task: Task, wave: int, tensors: Mapping[str, bytes] | None = None
    ) -> list[Any]:
        """The frames. The ids travel as they lie in memory, in a frame of their own.

        `tensors` has those of the images that the core lacks, as the launcher has encoded them.
        """
        given = {
            "request_id": request_id,
            "external_req_id": request_id,
            "prompt_token_ids": (numpy.dtype(numpy.int32).str, [len(task.prompt)], 1),
            "mm_features": [_feature(one, tensors or {}) for one in task.images] or None,
            "sampling_params": self._sampling(task),
            "arrival_time": time.time(),
            "lora_request": task.adapter and self._adapter(task.adapter),
            "cache_salt": task.cache_salt,
            "data_parallel_rank": task.replica,
            "client_index": self._client_index,
            "current_wave": wave,
            "priority": task.sampling.priority,
            "trace_headers": task.trace_headers or None,
            "reasoning_ended": True,  # Our grammars describe the reasoning too.
            "block_hashes": task.block_hashes,
        }
        fields = [given.get(name, default) for name, default in self._layout.request.items()]
        return [self._layout.add, msgspec.msgpack.encode(fields), task.prompt]

    def abort(self, request_ids: Sequence[str]) -> list[bytes]:
        return [self._layout.abort, msgspec.msgpack.encode(request_ids)]

    def logprobs(
        self, given: Sequence[Any], frames: Sequence[bytes], output: int, wanted: int
    ) -> list[dict[int, float]]:
        """A row for each token, whose first column is that token. Rows may be wider than asked."""
        arrays = dict(zip(self._layout.logprobs, given, strict=False))
        first, end = [*arrays["cu_num_generated_tokens"][output : output + 2], None][:2]
        ids, values = (
            _array(arrays[name], frames)[first:end, : wanted + 1].tolist()
            for name in ("logprob_token_ids", "logprobs")
        )
        return [dict(zip(*row, strict=True)) for row in zip(ids, values, strict=True)]

    def _adapter(self, adapter: Adapter) -> list[Any]:
        names = "lora_name", "lora_int_id", "lora_path", "is_3d_lora_weight"
        return [*(self._layout.adapter | dict(zip(names, adapter, strict=True))).values()]

    def _sampling(self, task: Task) -> dict[str, Any]:
        sampling = task.sampling
        given = {name: getattr(sampling, name) for name in _PLAIN_OPTIONS}
        given["top_k"] = int(sampling.top_k or 0)  # A model's configuration may write 20.0.
        given["stop_token_ids"] = sampling.stop_token_ids
        # The grammar and min_tokens read this, also where the stops are ignored.
        given["_all_stop_token_ids"] = [*self._eos_ids.union(sampling.stop_token_ids)]
        if sampling.logit_bias:
            given["logit_bias"] = dict(sampling.logit_bias)
        if task.grammar:
            tag = {"structural_tag": str(task.grammar)}
            given["structured_outputs"] = self._layout.grammar | tag
            given["extra_args"] = {OWN_TAG: isinstance(task.grammar, OwnTag), KEY: task.key}
            if task.written:
                given["extra_args"][WRITTEN] = task.written
        return self._layout.sampling[not sampling.temperature] | given


def _feature(placed: Placed, tensors: Mapping[str, bytes]) -> dict[str, Any]:
    span, embeds = placed.span, placed.expansion.embeds
    mask = ("bool", [len(embeds)], msgspec.msgpack.Ext(_RAW_VIEW, embeds)) if 0 in embeds else None
    return {
        "data": msgspec.Raw(tensors[span.id]) if span.id in tensors else None,
        "modality": "image",
        "identifier": span.id,
        "mm_hash": span.id,
        "mm_position": {"offset": span.start, "length": len(embeds), "is_embed": mask},
    }


def hash_function(algorithm: str) -> Callable[[object], bytes] | None:
    """None for an algorithm that is not known here. The engine then hashes prompts itself."""
    digest, _, encoding = algorithm.partition("_")
    serialise: Callable[[object], bytes] = functools.partial(
        pickle.dumps, protocol=pickle.HIGHEST_PROTOCOL
    )
    if encoding == "cbor":
        import cbor2

        serialise = functools.partial(cbor2.dumps, canonical=True)
    if encoding not in ("", "cbor") or digest not in ("sha256", "xxhash"):
        return None
    if digest == "sha256":
        return lambda block: hashlib.sha256(serialise(block)).digest()
    xxhash = importlib.import_module("xxhash")
    return lambda block: bytes(xxhash.xxh3_128_digest(serialise(block)))


def _struct(names: Sequence[str], kinds: Mapping[str, Any]) -> Any:
    fields = [(name, kinds.get(name, Any), None) for name in names]
    return msgspec.defstruct("Message", fields, array_like=True, gc=False)


def _array(encoded: Sequence[Any], frames: Sequence[bytes]) -> Any:
    kind, shape, data = encoded
    return numpy.frombuffer(frames[data] if isinstance(data, int) else data.data, kind).reshape(
        shape
    )
