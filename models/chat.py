"""A model that generates: it turns requests into events."""

import copy
import logging
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, cast

from toolwire.models.constraints.cache import ConstraintCache
from toolwire.models.constraints.demands import Constraints
from toolwire.models.detection.detect import detect
from toolwire.models.encoding.counts import TokenCounts
from toolwire.models.encoding.index import PrefixIndex
from toolwire.models.engines.base import Adapting, Engine, EngineFacts, Task
from toolwire.models.ids import Ids
from toolwire.models.options import ModelOptions
from toolwire.models.output.events import Batch, Start
from toolwire.models.output.generation import generate
from toolwire.models.output.job import Job, Site
from toolwire.models.output.parsing import Parsers
from toolwire.models.output.thinking_budget import ThinkingBudget
from toolwire.models.peers import ALONE, Peers
from toolwire.models.prompt import reasoning
from toolwire.models.prompt.images.expansion import Processor
from toolwire.models.rendering import Prompt, Prompts
from toolwire.models.request.conversation import Conversation, Message
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Adapter, Request, Scope
from toolwire.models.request.tool_changes import settled
from toolwire.models.request.trace import CacheUse, Trace
from toolwire.models.scheduling.scheduler import Scheduler
from toolwire.models.served import Ability
from toolwire.models.tasks import Tasks
from toolwire.parsers import Format

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint

logger = logging.getLogger(__name__)


class Run(NamedTuple):
    starts: Sequence[Start]
    """One for each request."""
    batches: AsyncGenerator[Batch]
    """Nothing reaches the engine until these are read. Closing them aborts what still runs."""


class Model:
    abilities: tuple[Ability, ...] = ("generate",)
    facts: EngineFacts
    adapter: Adapter | None = None

    def __init__(
        self, checkpoint: "Checkpoint", engine: Engine, options: ModelOptions, peers: Peers = ALONE
    ) -> None:
        """Check all that can be checked without weights. `load` does the rest."""
        self.name = self.base_name = next(iter(options.served_model_names), checkpoint.name)
        self.engine, self.options, self.vocabulary = engine, options, checkpoint.vocabulary
        given, template_options = options.format, options.chat_template_kwargs
        self.detection = detect(checkpoint, template_options, given, options.reasoning_parser)
        self.detection.log(logger)
        self.format = self.detection.format
        self.template = checkpoint.template
        self._index = PrefixIndex(
            2 * options.history_cache_bytes, options.turn_cache_mb << 20, peers
        )
        self._peers = peers
        processor = cast(Processor, engine)  # Its facts will say whether it takes images.
        prompts = Prompts(checkpoint, self.detection, options, self._index, processor)
        self._prompts = prompts
        self.builder, self.plain_text = prompts.builder, prompts.plain_text
        self.token_counts = TokenCounts(self.plain_text)
        level = options.tool_strict_level if given or not options.parser else None
        self._constraints = ConstraintCache(self._own_format, level, engine)
        self._can_narrow = level is not None
        self._parsers = Parsers(self.format, options.parser)

    def load(self) -> None:
        """Load the weights. This blocks, often for minutes."""
        self.facts = facts = self.engine.load()
        stops = facts.stop_ids | self.vocabulary.ids_of(self.format.stops)
        self._tasks = Tasks(facts, stops, self.vocabulary.size, self._index, self._constraints)
        self._prompts.end_turns_at(stops)
        self._prompts.learn_sight(facts.max_images, facts.blindness)
        self._scheduler = Scheduler(self._index, facts, self.options.max_hold, self._peers)
        self.vocabulary.decode([0])  # Builds the table now, and not during the first reply.

    @property
    def max_length(self) -> int:
        return self.facts.max_length

    @property
    def sees_images(self) -> bool:
        return not self.blindness

    @property
    def blindness(self) -> str:
        """Once it has loaded: why it sees no images. Empty if it does."""
        return self._prompts.viewer.blindness

    def adapters(self) -> Mapping[str, Adapter] | None:
        """By name. None until there has been one. This blocks."""
        return self.adapting().adapters() if self.facts.takes_adapters else None

    def adapting(self) -> Adapting:
        if not isinstance(self.engine, Adapting):
            raise RequestError(f"the {self.engine.name} engine takes no adapters")
        return self.engine

    def cache_use(self, key: str) -> list[CacheUse]:
        return self._scheduler.use(key)

    def with_adapter(self, adapter: Adapter) -> "Model":
        adapted = copy.copy(self)
        adapted.name, adapted.adapter = adapter.name, adapter
        return adapted

    def run(self, requests: Sequence[Request], trace: Trace, is_streamed: bool = True) -> Run:
        """Raises RequestError for all that is wrong, before anything is sent. This blocks."""
        jobs = [self._prepare(request, trace, is_streamed) for request in requests]
        starts = [Start(job.task.prompt, job.task.sampling) for job in jobs]
        longest = [s.sampling.max_tokens or 0 for s in starts for _ in range(s.sampling.choices)]
        trace.reserve(sum(len(job.task.prompt) for job in jobs), longest)
        return Run(starts, generate(jobs, self.vocabulary))

    def prompt_ids(self, request: Request, trace: Trace) -> Ids:
        """Clients count prompts to see whether they fit, so this goes well past the context."""
        request = self._settled(request)
        self._constraints.constraints(request)
        return self._prompt(request, 10 * self.facts.max_length, trace).ids

    def with_files_read(self, message: Message, scope: Scope, trace: Trace) -> Message:
        """With their text and pictures in their places. This blocks."""
        conversation = Conversation([message])
        return self._prompts.files.read(conversation, scope, self.sees_images, trace).messages[0]

    def prompt_text(self, request: Request) -> str:
        return self._prompts.text(self._settled(request), 10 * self.facts.max_length)

    def _settled(self, request: Request) -> Request:
        return self.options.applied_to(settled(request, self._can_narrow))

    def _prepare(self, request: Request, trace: Trace, is_streamed: bool) -> Job:
        request, limits = self._settled(request), self.facts.grammar_limits
        if self.adapter:
            request = replace(request, scope=request.scope._replace(adapter=self.adapter))
        wanted = self._constraints.constraints(request)
        wanted = limits.loosened(wanted, trace) if limits else wanted
        trace.check_wanted()
        prompt = self._prompt(request, self.facts.max_length, trace)
        trace.check_wanted()
        task = self._tasks.task(request, prompt, wanted, trace)
        if limits:
            limits.admit(task, trace)
        plain, start, stops = request.plain, prompt.turn_start, request.sampling.stop
        hides_special = plain and plain.skip_special_tokens
        return Job(
            task,
            trace,
            Site(self.engine, self.facts, self.options),
            self._scheduler.placing(task, prompt.prefix, trace),
            self._parsers.for_output(request),
            wanted,
            several_calls=request.tool_choice.several,
            remember=partial(self._index.keep_turn, prompt.prefix.key, start) if start else None,
            content_stops=[s for s in stops if not (plain or s.strip() in self.format.markers)],
            trims=not (plain or request.is_exact),
            token_bytes=self.plain_text.bytes_without_special if hides_special else None,
            budget=ThinkingBudget.of(request, task, self._own_format, self.plain_text, trace),
            is_streamed=is_streamed,
            server_tools=request.server_tools,
            corrected=partial(self._corrected, request, wanted),
            call_openers=self.format.call_openers,
        )

    def _prompt(self, request: Request, max_length: int, trace: Trace) -> Prompt:
        if request.plain:
            return self._prompts.plain(request, max_length)
        return self._prompts.chat(request, max_length, self._parsers.for_history(request), trace)

    def _corrected(self, request: Request, wanted: Constraints, fault: str) -> Task:
        request, trace = replace(request, correction=fault), Trace()
        prompt = self._prompt(request, self.facts.max_length, trace)
        return self._tasks.task(request, prompt, wanted, trace)

    @cached_property
    def _own_format(self) -> Format:
        """Of a family's ways to mark reasoning, a grammar offers those that this model has."""
        blocks = zip(self.format.reasoning, reasoning.markers(self.format), strict=True)
        own = tuple(block for block, pair in blocks if pair in self.builder.reasoning_markers)
        return replace(self.format, reasoning=own or self.format.reasoning)
