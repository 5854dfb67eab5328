"""One task's way through the model: its prompt in pieces, then a token at a time."""

from collections.abc import Generator, Iterator
from typing import Literal

from toolwire.models.engines.base import Step, Task
from toolwire.models.engines.transformers.cache_pool import CachePool
from toolwire.models.engines.transformers.processor import HfProcessor
from toolwire.models.engines.transformers.sampler import Sampler, top_logprobs
from toolwire.models.prompt.images.expansion import Placed

PREFILL_CHUNK = 256
"""A prompt is computed in pieces, so that neither an abort nor another task waits for all of it."""


def decode(
    task: Task, sampler: Sampler, caches: CachePool, processor: HfProcessor | None
) -> Generator[Step | None]:
    """Each item is one pass through the model, or a piece of a mask. Only a token's is not None."""
    options, model, is_sound = task.sampling, caches.best_for(task), True
    cached = model.length
    try:
        while True:
            start, end, placed = next(chunks(task, model.length))
            ids = task.prompt[start:end].tolist()
            if placed and processor:
                inputs = processor.images.get(placed.picture).tensors
                logits = model.extend_with_image(ids, placed.picture.id, inputs)
            else:
                logits = model.extend(ids)
            if end == len(task.prompt):
                break
            yield None
            model = caches.best_for(task, model)
        for count in range(1, (options.max_tokens or 1) + 1):
            token = yield from sampler.choose(logits)
            finish: Literal["stop", "length"] | None = None
            if token in options.stop_token_ids or count == options.max_tokens:
                finish = "stop" if token in options.stop_token_ids else "length"
            wanted = options.logprobs
            logprobs = None if wanted is None else [top_logprobs(logits, token, wanted)]
            yield Step([token], finish, cached, logprobs)
            if finish:
                return
            logits = model.extend([token])
    except Exception:
        is_sound = False  # Its layers may have stopped at different tokens.
        raise
    finally:
        caches.give_back(model, is_sound)


def chunks(task: Task, start: int) -> Iterator[tuple[int, int, Placed | None]]:
    """The stretches of a prompt from `start` on. An image is one of its own."""
    for placed in [*(one for one in task.images if one.offset >= start), None]:
        end = placed.offset if placed else len(task.prompt)
        for first in range(start, end, PREFILL_CHUNK):
            yield first, min(first + PREFILL_CHUNK, end), None
        if placed:
            yield end, (start := placed.end), placed
