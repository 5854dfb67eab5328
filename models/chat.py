"""A served model: prepare a request, then stream its events."""

import copy
import hashlib
import json
import logging
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from toolwire.models.constraints.cache import ConstraintCache
from toolwire.models.constraints.demands import Constraints
from toolwire.models.detection.detect import detect, given_format
from toolwire.models.encoding.index import Encoded, Prefix, PrefixIndex
from toolwire.models.encoding.raw_prompts import Unparsed
from toolwire.models.engines.base import Engine, EngineFacts, Task
from toolwire.models.engines.choice import choose_engine
from toolwire.models.engines.fitting import fitted
from toolwire.models.engines.launcher.link import Launcher, Link
from toolwire.models.engines.launcher.sources import tokenizer_source
from toolwire.models.ids import Ids
from toolwire.models.options import ModelOptions
from toolwire.models.output.continuation import Continuation
from toolwire.models.output.events import Batch
from toolwire.models.output.generation import Job, generate
from toolwire.models.output.thinking_budget import ThinkingBudget
from toolwire.models.peers import ALONE, Peers
from toolwire.models.prompt import reasoning
from toolwire.models.rendering import Prompt, Prompts
from toolwire.models.request.errors import RequestError, prompt_too_long
from toolwire.models.request.request import Adapter, PlainPrompt, Request
from toolwire.models.request.sampling import check_sampling, with_defaults
from toolwire.models.request.trace import Trace
from toolwire.models.scheduling.replicas import Replicas
from toolwire.parsers import Format, OutputParser, Parser
from toolwire.parsers.formats.patterns import write_pattern
from toolwire.parsers.formats.spec import Enclosure
from toolwire.parsers.reading.parser import AFTER_REASONING

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint

logger = logging.getLogger(__name__)


def open_model(
    name: str, options: ModelOptions, peers: Peers = ALONE, link: Link | None = None
) -> "Model":
    """A hub id or a folder, on the engine that suits this machine. `link` leads to its launcher."""
    options = replace(options, format=given_format(options.format))  # A wrong one shows at once.
    if not (link or options.engine_urls):
        link = Launcher(name, options)
    try:
        from toolwire.models.checkpoint.files import load_checkpoint  # This takes seconds.

        ask_vllm = partial(tokenizer_source, link)
        checkpoint = load_checkpoint(name, options.chat_template, options.engine_flags, ask_vllm)
        engine, reason = choose_engine(checkpoint, options, peers, link)
        logger.info("Engine: %s, because %s", engine.name, reason)
        return Model(checkpoint, engine, options, peers)
    except BaseException:
        if link:
            link.close()
        raise


class Model:
    facts: EngineFacts
    adapter: Adapter | None = None

    def __init__(
        self, checkpoint: "Checkpoint", engine: Engine, options: ModelOptions, peers: Peers = ALONE
    ) -> None:
        """Check all that can be checked without weights. `load` does the rest."""
        self.name = next(iter(options.served_model_names), checkpoint.name)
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
        self._prompts = prompts = Prompts(checkpoint, self.detection, options, self._index, engine)
        self.builder, self.plain_text = prompts.builder, prompts.plain_text
        level = options.tool_strict_level if given or not options.parser else None
        self._constraints = ConstraintCache(self._own_format, level, engine)

    def load(self) -> None:
        """Load the weights. This blocks, often for minutes."""
        self.facts = facts = self.engine.load()
        self._stop_ids = facts.stop_ids | self.vocabulary.ids_of(self.format.stops)
        self._prompts.end_turns_at(self._stop_ids)
        self._prompts.learn_sight(facts.max_images, facts.blindness)
        self._replicas = Replicas(
            self._index, facts.replicas, facts.batch_size, self._peers, facts.silent_replicas
        )
        self.vocabulary.decode([0])  # Builds the table now, and not during the first reply.

    @property
    def sees_images(self) -> bool:
        return not self.blindness

    @property
    def blindness(self) -> str:
        """Once it has loaded: why it sees no images. Empty if it does."""
        return self._prompts.viewer.blindness

    def adapters(self) -> Mapping[str, Adapter] | None:
        """By name. None until there has been one. This blocks."""
        return self.engine.adapters() if self.facts.takes_adapters else None

    def with_adapter(self, adapter: Adapter) -> "Model":
        adapted = copy.copy(self)
        adapted.name, adapted.adapter = adapter.name, adapter
        return adapted

    def prepare(self, request: Request, trace: Trace) -> Job:
        """Raises RequestError for all that is wrong, before anything is sent. This blocks."""
        request = self.options.applied_to(request)
        constraints = self._constraints.constraints(request)
        if limits := self.facts.grammar_limits:
            constraints = limits.loosened(constraints, trace)
        if self.adapter:
            request = replace(request, scope=request.scope._replace(adapter=self.adapter))
        trace.check_wanted()
        prompt = self._prompt(request, self.facts.max_length, trace)
        trace.check_wanted()
        task = self._task(request, prompt, constraints, trace)
        if limits:
            limits.admit(task, trace)
        job = Job(
            task,
            trace,
            partial(self._place, prompt.prefix, trace),
            lambda _: Unparsed(),
            constraints,
            budget=self._thinking_budget(request, task, prompt, constraints, trace),
            corrected=partial(self._corrected, request, constraints),
        )
        if plain := request.plain:
            shown = self.plain_text.bytes_without_special if plain.skip_special_tokens else None
            return replace(job, token_bytes=shown)
        factory, start = self._parser_factory(request, _may_call(request)), prompt.turn_start
        if request.conversation.ending == "continue" and not _is_exact(request):
            factory = partial(Continuation, factory)
        stops = [stop for stop in request.sampling.stop if stop.strip() not in self.format.markers]
        return replace(
            job,
            new_parser=factory,
            several_calls=request.tool_choice.several,
            remember=partial(self._index.keep_turn, prompt.prefix.key, start) if start else None,
            content_stops=stops,
            trims=not _is_exact(request),
            call_openers=self.format.call_openers,
        )

    def prompt_ids(self, request: Request, trace: Trace) -> Ids:
        """Clients count prompts to see whether they fit, so this goes well past the context."""
        request = self.options.applied_to(request)
        self._constraints.constraints(request)
        return self._prompt(request, 10 * self.facts.max_length, trace).ids

    def prompt_text(self, request: Request) -> str:
        return self._prompts.text(self.options.applied_to(request), 10 * self.facts.max_length)

    def generate(self, *jobs: Job) -> AsyncGenerator[Batch]:
        return generate(jobs, self.engine, self.vocabulary)

    @cached_property
    def _own_format(self) -> Format:
        """Of a family's ways to mark reasoning, a grammar offers those that this model has."""
        blocks = zip(self.format.reasoning, reasoning.markers(self.format), strict=True)
        own = tuple(block for block, pair in blocks if pair in self.builder.reasoning_markers)
        return replace(self.format, reasoning=own or self.format.reasoning)

    def _prompt(self, request: Request, max_length: int, trace: Trace) -> Prompt:
        if request.plain:
            return self._prompts.plain(request, max_length)
        for_history = self._parser_factory(replace(request, answer=None), may_call=True)
        return self._prompts.chat(request, max_length, for_history, trace)

    def _corrected(self, request: Request, constraints: Constraints, fault: str) -> Task:
        request, trace = replace(request, correction=fault), Trace()
        prompt = self._prompt(request, self.facts.max_length, trace)
        return self._task(request, prompt, constraints, trace)

    def _task(
        self, request: Request, prompt: Prompt, constraints: Constraints, trace: Trace
    ) -> Task:
        facts, size, sampling, ids = self.facts, self.vocabulary.size, request.sampling, prompt.ids
        if not ids:
            raise RequestError("the prompt must not be empty", "prompt")
        check_sampling(sampling, size)
        room = facts.max_length - len(ids)
        if room < 1:
            raise prompt_too_long(len(ids), facts.max_length - 1)
        own_stops = facts.stop_ids if request.plain else self._stop_ids
        stops = {*sampling.stop_token_ids, *(() if sampling.ignore_eos else own_stops)}
        sampling = with_defaults(sampling, facts.defaults, room, size)
        scope, hashing = request.scope, facts.hashing
        salt = hashlib.sha256(json.dumps(scope).encode()).hexdigest() if any(scope) else None
        earlier, spans = prompt.prefix.earlier, [placed.span for placed in prompt.images]
        hashes = hashing.hashes(ids, salt, earlier, trace, self.adapter, spans) if hashing else None
        self._index.keep(prompt.prefix, Encoded(ids, prompt.beginning, hashes or (), spans))
        grammar = self._constraints.grammar(constraints, prompt.reasoning, trace)
        is_clients_own = request.answer and request.answer.kind == "structural_tag"
        later = partial(self._constraints.grammar, constraints, "none", Trace())
        task = Task(
            ids,
            replace(sampling, stop_token_ids=sorted(stops)),
            grammar,
            salt,
            hashes,
            None,
            trace.propagated,
            self.adapter,
            prompt.images,
            prompt.reasoning,
            later if grammar and not is_clients_own else None,
            constraints.is_checked and not constraints.grammar_only,
            scope.key,
            not (request.answer or request.tool_choice.mode == "required"),
        )
        return fitted(task, request, facts, trace)

    def _thinking_budget(
        self, request: Request, task: Task, prompt: Prompt, constraints: Constraints, trace: Trace
    ) -> ThinkingBudget | None:
        tokens, answer = request.sampling.thinking_budget, request.answer
        if tokens is None or tokens >= (task.sampling.max_tokens or 0) or not self.format.reasoning:
            return None
        if answer and (request.plain or answer.kind == "structural_tag"):
            message = "a thinking budget cannot be combined with this grammar; use max_tokens"
            raise RequestError(message, "thinking_token_budget", "unsupported_parameter")
        is_open = prompt.reasoning == "open"
        if request.plain:
            end = reasoning.opening(self.format, self.vocabulary.decode(prompt.ids[-64:]))
            is_open = reasoning.is_open(self.format, end)
        after = AFTER_REASONING if _is_exact(request) else ""

        def closing(block: Enclosure) -> Sequence[int]:
            text = PlainPrompt(f"\n{write_pattern(block.close)}{after}", add_special_tokens=False)
            return list(self.plain_text.encode(text, self.facts.max_length))

        tools = [tool.definition() for tool in request.conversation.tools]
        new_parser = partial(Parser, self._own_format, tools, is_open, calls=_may_call(request))
        grammar = self._constraints.grammar(constraints, "none", trace)
        grammar = grammar if self.facts.takes_grammars else None
        return ThinkingBudget(tokens, new_parser, closing, grammar)

    def _place(self, prefix: Prefix, trace: Trace) -> AbstractContextManager[int | None]:
        return self._replicas.place(prefix, trace) if self.facts.replicas > 1 else nullcontext()

    def _parser_factory(self, request: Request, may_call: bool) -> Callable[[bool], OutputParser]:
        tools: Sequence[dict[str, object]] = [t.definition() for t in request.conversation.tools]
        if self.options.parser and may_call:
            return partial(self.options.parser, tools)
        # A formatted answer may quote a marker, unless the client's own tag describes the calls.
        kind = request.answer and request.answer.kind
        return partial(
            Parser,
            self.format,
            tools,
            calls=may_call,
            calls_after_text=kind in (None, "structural_tag"),
            exact_text=_is_exact(request),
        )


def _may_call(request: Request) -> bool:
    choice = request.tool_choice
    return bool(request.conversation.tools) and choice.mode != "none" and choice.names != []


def _is_exact(request: Request) -> bool:
    return bool(request.answer and request.answer.kind in ("choice", "regex", "grammar"))
