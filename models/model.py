"""A served model: prepare a request, then stream its events."""

import asyncio
import functools
import hashlib
import json
import logging
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from toolwire.models.constraints.cache import ConstraintCache
from toolwire.models.engines import choose_engine
from toolwire.models.engines.base import Task
from toolwire.models.ids import Ids, packed
from toolwire.models.loading.checkpoint import load_checkpoint
from toolwire.models.loading.detection import detect, format_for_vllm_name
from toolwire.models.options import ModelOptions
from toolwire.models.output.continuation import Continuation
from toolwire.models.output.events import Batch
from toolwire.models.output.generation import Job, generate
from toolwire.models.prompt.builder import Prompt, PromptBuilder
from toolwire.models.prompt.plain_text import PlainText, Unparsed
from toolwire.models.prompt.thinking import ThinkingSwitch
from toolwire.models.request.errors import LoadError, RequestError, prompt_too_long
from toolwire.models.request.request import Request, Sampling, Scope
from toolwire.models.request.sampling import check_sampling, with_defaults
from toolwire.parsers import Format, FormatError, OutputParser, Parser, load_format

logger = logging.getLogger(__name__)

T = TypeVar("T")

# More threads than cores, so that a few huge prompts cannot keep a small one waiting.
_PREPARING_THREADS = 16


class Model:
    def __init__(self, name: str, options: ModelOptions) -> None:
        """Check all that can be checked without weights. `load` does the rest."""
        self.name = options.served_model_names[0] if options.served_model_names else name
        self.options = options
        given = _given_format(options)
        checkpoint = load_checkpoint(name, options.chat_template, options.engine_flags)
        self.vocabulary, self.template = checkpoint.vocabulary, checkpoint.template
        self.engine, reason = choose_engine(checkpoint, options)
        detection = detect(checkpoint, options.chat_template_kwargs, given)
        self.format = _with_reasoning(detection.format, options.reasoning_parser)
        logger.info("Engine: %s, because %s", self.engine.name, reason)
        logger.info("Tool format: %s, because %s", self.format.name, detection.evidence)
        self._prompts = PromptBuilder(
            checkpoint,
            replace(detection, format=self.format),
            options.chat_template_kwargs,
            options.history_cache_bytes,
            options.turn_cache_mb << 20,
        )
        self._thinking = ThinkingSwitch(self._prompts.text)
        self.plain_text = PlainText(self.vocabulary)
        level = options.tool_strict_level if given or not options.parser else None
        self._constraints = ConstraintCache(self.format, level, self.engine.check_grammar)
        self._threads = ThreadPoolExecutor(_PREPARING_THREADS, "prepare")
        self._stop_ids: frozenset[int] = frozenset()

    def load(self) -> None:
        """Load the weights. This blocks, often for minutes."""
        self.engine.load()
        self._stop_ids = self.engine.stop_ids | self.vocabulary.ids_of(self.format.stops)
        self.vocabulary.decode([0])  # Builds the table now, and not during the first reply.

    @property
    def countable_length(self) -> int:
        """Clients count prompts to see whether they fit, so counting goes well past the context."""
        return 10 * self.engine.max_length

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def prepare(self, request: Request) -> Job:
        """Raises RequestError for all that is wrong with a request, before anything is sent."""
        return await self.off_loop(lambda: self._prepare(request))

    async def prompt_ids(self, request: Request) -> list[int]:
        """The prompt that `prepare` would make, even if it does not fit the context."""

        def build() -> list[int]:
            self._constraints.constraints(request)
            return self._prompt(request, self.countable_length).ids.tolist()

        return await self.off_loop(build)

    def plain_job(self, prompt: list[int], request: Request, skip_special_tokens: bool) -> Job:
        """Go on from these ids, with no template and no parser. This blocks."""
        if not prompt:
            raise RequestError("the prompt must not be empty", "prompt")
        self.plain_text.check(prompt, "prompt")
        task = self._task(packed(prompt), request.sampling, request.scope, self.engine.stop_ids)
        grammar = self._constraints.grammar(self._constraints.constraints(request), "none")
        return Job(
            replace(task, grammar=grammar),
            Unparsed,
            wants_tokens=request.sampling.wants_tokens,
            token_bytes=self.plain_text.bytes_without_special if skip_special_tokens else None,
        )

    def generate(self, *jobs: Job) -> AsyncGenerator[Batch]:
        return generate(jobs, self.engine, self.vocabulary)

    def _task(
        self, prompt: Ids, sampling: Sampling, scope: Scope, stop_ids: frozenset[int]
    ) -> Task:
        engine, size = self.engine, self.vocabulary.size
        check_sampling(sampling, size)
        room = engine.max_length - len(prompt)
        if room < 1:
            raise prompt_too_long(len(prompt), engine.max_length - 1)
        own_stops = frozenset() if sampling.ignore_eos else stop_ids
        sampling = with_defaults(sampling, engine.defaults, room, size)
        sampling = replace(
            sampling, stop_token_ids=sorted(own_stops.union(sampling.stop_token_ids))
        )
        salt = hashlib.sha256(json.dumps(scope).encode()).hexdigest() if any(scope) else None
        return Task(prompt, sampling, None, salt, engine.block_hashes(prompt, salt))

    def _prepare(self, request: Request) -> Job:
        constraints = self._constraints.constraints(request)
        prompt = self._prompt(request, self.engine.max_length)
        task = self._task(prompt.ids, request.sampling, request.scope, self._stop_ids)
        choice, start = request.tool_choice, prompt.turn_start
        may_call = bool(request.conversation.tools) and choice.mode != "none" and choice.names != []
        new_parser = self._parser_factory(request, may_call)
        if request.conversation.ending == "continue":
            new_parser = functools.partial(Continuation, new_parser)
        return Job(
            replace(task, grammar=self._constraints.grammar(constraints, prompt.reasoning)),
            functools.partial(new_parser, prompt.reasoning == "open"),
            constraints,
            choice.several,
            request.sampling.wants_tokens,
            functools.partial(self._prompts.turns.remember, start) if start else None,
        )

    def _prompt(self, request: Request, max_length: int) -> Prompt:
        for_history = self._parser_factory(replace(request, answer=None), may_call=True)
        conversation, scope = self._thinking.apply(request.conversation), request.scope
        return self._prompts.build(conversation, scope, for_history, self._stop_ids, max_length)

    def _parser_factory(self, request: Request, may_call: bool) -> Callable[[bool], OutputParser]:
        tools: Sequence[dict[str, object]] = [t.definition() for t in request.conversation.tools]
        if self.options.parser and may_call:
            return functools.partial(self.options.parser, tools)
        # A formatted answer may quote a marker, unless the client's own tag describes the calls.
        after_text = not request.answer or request.answer.kind == "structural_tag"
        return functools.partial(
            Parser, self.format, tools, calls=may_call, calls_after_text=after_text
        )


def _given_format(options: ModelOptions) -> Format | None:
    try:
        return load_format(options.format) if isinstance(options.format, str) else options.format
    except FormatError as error:
        raise LoadError(str(error)) from None


def _with_reasoning(format: Format, vllm_name: str | None) -> Format:
    if not vllm_name or vllm_name in format.reasoning_parsers:
        return format
    other = format_for_vllm_name(vllm_name, "--reasoning-parser")
    return replace(format, reasoning=other.reasoning, reasoning_anywhere=other.reasoning_anywhere)
