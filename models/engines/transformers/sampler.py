"""Choose the next token from logits, with the meaning that vLLM gives each option."""

from collections import Counter
from typing import Any

import torch
import xgrammar
from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from toolwire.models.engines.base import Task
from toolwire.parsers.masks.work import AnyMatcher, Work

_GREEDY_BELOW = 1e-5


class Sampler:
    def __init__(self, task: Task, matcher: AnyMatcher | None) -> None:
        self._options = options = task.sampling
        self._matcher = matcher
        self._in_prompt = set(task.prompt)
        self._counts: Counter[int] = Counter()
        self._random = torch.Generator()
        if options.seed is None:
            self._random.seed()
        else:
            self._random.manual_seed(options.seed)
        self._filters: list[Any] = [
            warper(value)
            for warper, value in [
                (MinPLogitsWarper, options.min_p),
                (TopKLogitsWarper, options.top_k),
                (TopPLogitsWarper, options.top_p != 1 and options.top_p),
            ]
            if value
        ]

    def choose(self, logits: torch.Tensor) -> Work[int]:
        """Other tasks have their turns while a new mask is made."""
        scores = self._penalised(logits.clone())
        matcher = self._matcher if self._matcher and not self._matcher.is_terminated() else None
        if matcher:
            mask = (yield from matcher.masks())[0] if matcher.mask is None else matcher.mask
            xgrammar.apply_token_bitmask_inplace(scores, torch.tensor(mask[None]))
        if self._counts.total() < self._options.min_tokens:
            going_on = scores.clone()
            going_on[list(self._options.stop_token_ids)] = -torch.inf
            scores = going_on if going_on.isfinite().any() else scores
        token = self._draw(scores)
        if matcher and not matcher.accept_token(token):
            raise RuntimeError("the grammar allows no token here")
        self._counts[token] += 1
        return token

    def _penalised(self, scores: torch.Tensor) -> torch.Tensor:
        options = self._options
        if bias := options.logit_bias:
            scores[list(bias)] += torch.tensor(list(bias.values()))
        if (penalty := options.repetition_penalty or 1) != 1:
            seen = list(self._in_prompt.union(self._counts))
            own = scores[seen]
            scores[seen] = torch.where(own > 0, own / penalty, own * penalty)
        counts = torch.tensor(list(self._counts.values()), dtype=torch.float)
        presence, frequency = options.presence_penalty or 0, options.frequency_penalty or 0
        scores[list(self._counts)] -= presence + frequency * counts
        return scores

    def _draw(self, scores: torch.Tensor) -> int:
        temperature = self._options.temperature or 0
        if temperature < _GREEDY_BELOW:
            return int(scores.argmax())
        row = scores[None] / temperature
        for keep in self._filters:
            row = keep(None, row)
        return int(torch.multinomial(row.softmax(-1), 1, generator=self._random))


def top_logprobs(logits: torch.Tensor, token: int, alternatives: int) -> dict[int, float]:
    logprobs = logits.log_softmax(-1)
    return {i: float(logprobs[i]) for i in [token, *logprobs.topk(alternatives).indices.tolist()]}
