"""Check a request's sampling options and fill in the model's own defaults."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Sampling

NEUTRAL = {
    "temperature": 1.0,
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
_INT64 = 2**63 - 1
_RANGES = {
    "max_tokens": (1, math.inf),
    "min_tokens": (0, math.inf),
    "temperature": (0, 2),
    "top_p": (0, 1),
    "top_k": (-1, math.inf),
    "min_p": (0, 1),
    "repetition_penalty": (0.001, 1000),
    "presence_penalty": (-2, 2),
    "frequency_penalty": (-2, 2),
    "seed": (-_INT64 - 1, _INT64),
    "priority": (-_INT64 - 1, _INT64),
}
# vLLM's worker raises, and so ends the engine, above 1024 biases or 128 stops with the model's own.
_MOST_TOKENS = {"stop_token_ids": 100, "logit_bias": 1024}


def check_sampling(sampling: Sampling, vocabulary_size: int) -> None:
    for name, (low, high) in _RANGES.items():
        value = getattr(sampling, name)
        if value is not None and not low <= value <= high:
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise RequestError(f"{name} must be {allowed}", name)
    if sampling.max_tokens and sampling.min_tokens > sampling.max_tokens:
        raise RequestError("min_tokens must not be above max_tokens", "min_tokens")
    for name, most in _MOST_TOKENS.items():
        if len(getattr(sampling, name)) > most:
            raise RequestError(f"{name} takes at most {most} tokens", name, "limit_exceeded")
        if not all(0 <= token_id < vocabulary_size for token_id in getattr(sampling, name)):
            raise RequestError(f"{name} takes token ids from 0 to {vocabulary_size - 1}", name)
    if not all(-100 <= bias <= 100 for bias in sampling.logit_bias.values()):
        raise RequestError("logit_bias takes values between -100 and 100", "logit_bias")
    if "" in sampling.stop:
        raise RequestError("stop must not hold an empty string", "stop")


def with_defaults(
    sampling: Sampling, defaults: Mapping[str, Any], room: int, vocabulary_size: int
) -> Sampling:
    """Leave open only what has the default None. `max_tokens` is lowered to the `room` left."""
    values = {name: defaults.get(name, neutral) for name, neutral in NEUTRAL.items()}
    values |= {name: given for name in NEUTRAL if (given := getattr(sampling, name)) is not None}
    if values["top_p"] == 0:  # OpenAI takes this for the likeliest token; engines refuse it.
        values |= {"top_p": 1.0, "temperature": 0.0}
    if values["top_k"] is not None and not 0 < values["top_k"] < vocabulary_size:
        values["top_k"] = 0
    room = min(room, defaults.get("most_tokens") or room)  # The operator's cap.
    limit = min(room, sampling.max_tokens or defaults.get("max_tokens") or room)
    seed = None if sampling.seed == -1 else sampling.seed
    least = min(limit, sampling.min_tokens)
    return replace(sampling, max_tokens=limit, min_tokens=least, seed=seed, **values)


def for_choice(sampling: Sampling, index: int) -> Sampling:
    if sampling.seed is None or not index:
        return sampling
    return replace(sampling, seed=(sampling.seed + index) % _INT64)


def for_rewrite(sampling: Sampling, number: int) -> Sampling:
    """The first rewrite relies on its corrected prompt. Later ones must also differ by chance."""
    if number == 1:
        return sampling
    seed = None if sampling.seed is None and sampling.temperature else (sampling.seed or 0) ^ number
    temperature = max(sampling.temperature or 0, 0.35 * number)
    return replace(sampling, temperature=temperature, top_k=0, top_p=0.95, seed=seed)
