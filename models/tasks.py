"""From a request and its prompt to what the engine is asked."""

import hashlib
import json
from dataclasses import dataclass, replace
from functools import partial

from toolwire.models.constraints.cache import ConstraintCache
from toolwire.models.constraints.demands import Constraints
from toolwire.models.encoding.index import Encoded, PrefixIndex
from toolwire.models.engines.base import EngineFacts, Task
from toolwire.models.engines.fitting import fitted
from toolwire.models.rendering import Prompt
from toolwire.models.request.errors import RequestError, prompt_too_long
from toolwire.models.request.request import Request, Sampling
from toolwire.models.request.sampling import check_sampling, with_defaults
from toolwire.models.request.trace import Trace


@dataclass(frozen=True)
class Tasks:
    facts: EngineFacts
    turn_stops: frozenset[int]
    vocabulary_size: int
    index: PrefixIndex
    grammars: ConstraintCache

    def task(self, request: Request, prompt: Prompt, wanted: Constraints, trace: Trace) -> Task:
        """Raises RequestError."""
        sampling, scope = self._sampling(request, len(prompt.ids)), request.scope
        salt = hashlib.sha256(json.dumps(scope).encode()).hexdigest() if any(scope) else None
        hashes = self._block_hashes(request, prompt, salt, trace)
        grammar = self.grammars.grammar(wanted, prompt.reasoning, trace)
        later = partial(self.grammars.grammar, wanted, "none", Trace())
        is_divisible = grammar and request.answer_kind != "structural_tag"
        task = Task(
            prompt.ids,
            sampling,
            grammar,
            salt,
            hashes,
            None,
            trace.propagated,
            scope.adapter,
            prompt.images,
            prompt.reasoning,
            later if is_divisible else None,
            wanted.is_checked and not wanted.grammar_only,
            scope.key,
            not (request.answer or request.tool_choice.mode == "required"),
        )
        return fitted(task, request, self.facts, trace)

    def _sampling(self, request: Request, length: int) -> Sampling:
        facts, sampling = self.facts, request.sampling
        if not length:
            raise RequestError("the prompt must not be empty", "prompt")
        check_sampling(sampling, self.vocabulary_size)
        if (room := facts.max_length - length) < 1:
            raise prompt_too_long(length, facts.max_length - 1)
        own_stops = facts.stop_ids if request.plain else self.turn_stops
        stops = {*sampling.stop_token_ids, *(() if sampling.ignore_eos else own_stops)}
        sampling = with_defaults(sampling, facts.defaults, room, self.vocabulary_size)
        return replace(sampling, stop_token_ids=sorted(stops))

    def _block_hashes(
        self, request: Request, prompt: Prompt, salt: str | None, trace: Trace
    ) -> list[bytes] | None:
        """The conversation's next turn goes on from these."""
        ids, earlier, adapter = prompt.ids, prompt.prefix.earlier, request.scope.adapter
        hashing, spans = self.facts.hashing, [placed.span for placed in prompt.images]
        hashes = hashing.hashes(ids, salt, earlier, trace, adapter, spans) if hashing else None
        self.index.keep(prompt.prefix, Encoded(ids, prompt.beginning, hashes or (), spans))
        return hashes
