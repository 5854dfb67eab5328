"""Where we reach into AsyncLLM, whose API has no place for packed ids and their block hashes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.engine import EngineCoreReadyResponse
from vllm.v1.engine.core_client import MPClient

from toolwire.models.prefixes.block_hashes import BlockHashing


@contextmanager
def announced_hashing() -> Iterator[list[BlockHashing | None]]:
    """How each engine that starts in this block hashes. vLLM's own client drops that part."""
    found: list[BlockHashing | None] = []
    apply = MPClient._apply_ready_response

    def note(client: MPClient, payload: bytes) -> None:
        ready = payload and msgspec.msgpack.decode(payload, type=EngineCoreReadyResponse)
        found.append(_hashing(ready.prefix_hash_config) if ready else None)
        apply(client, payload)

    MPClient._apply_ready_response = note
    try:
        yield found
    finally:
        MPClient._apply_ready_response = apply


def _hashing(own: Any) -> BlockHashing | None:
    if not own:
        return None
    function = get_hash_fn_by_name(own.hash_algo)
    return BlockHashing(function, own.hash_block_size, own.none_hash, own.num_lookahead_tokens)


def take_prepared_prompts(llm: Any) -> None:
    check, process = llm.renderer.validate_token_ids, llm.input_processor.process_inputs

    def with_hashes(request_id: str, prompt: Any, *more: Any, **options: Any) -> Any:
        request = process(request_id, prompt, *more, **options)
        request.block_hashes = prompt["block_hashes"]
        return request

    llm.input_processor.process_inputs = with_hashes
    # The range check needs only the extremes, and would look for them one id at a time.
    llm.renderer.validate_token_ids = lambda ids: check([int(ids.min()), int(ids.max())])
