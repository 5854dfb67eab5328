"""A model that pools: it gives a vector for a text, or a score for a query and a document."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy

from toolwire.models.checkpoint.recipe import Recipe, take_runner
from toolwire.models.encoding.pooled import PooledEncoder
from toolwire.models.engines.launcher.link import Link
from toolwire.models.engines.pooling.base import Pooler, Rows
from toolwire.models.engines.pooling.batches import Batches
from toolwire.models.engines.pooling.defaults import pooling_flags
from toolwire.models.engines.pooling.launched import LaunchedPooler
from toolwire.models.engines.pooling.served import ServedPooler
from toolwire.models.engines.remote.child import has_ended
from toolwire.models.engines.remote.flags import refuse_local_flags, refuse_remote_flags
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import EngineError, LoadError, RequestError
from toolwire.models.request.pooling import Input
from toolwire.models.request.trace import Trace

logger = logging.getLogger(__name__)

_ACTIVATIONS: dict[str, Callable[[Rows], Rows]] = {
    "Identity": lambda logits: logits,
    "Sigmoid": lambda logits: numpy.exp(-numpy.logaddexp(0, -logits)),
    "Tanh": numpy.tanh,
}


class Embedder:
    def __init__(
        self, recipe: Recipe, encoder: PooledEncoder, engine: Pooler, options: ModelOptions
    ) -> None:
        self.name = next(iter(options.served_model_names), recipe.name)
        self.options, self.abilities, self._recipe = options, (recipe.ability,), recipe
        self.encoder, self.engine = encoder, engine

    def load(self) -> None:
        """Load the weights. This blocks."""
        facts = self.engine.load()
        self.max_length = self.encoder.max_length = facts.max_length
        self._width = min(facts.width, self._recipe.settings.get("truncate_dim") or facts.width)
        self.batches = Batches(self.engine, facts.batch_tokens, facts.batches_at_once)

    def adapters(self) -> None:
        return None

    def prompt(self, name: str | None) -> str:
        """The text that the checkpoint wants before each input of that kind."""
        prompts = self._recipe.prompts
        if name is not None and name not in prompts:
            known = f"its prompts are {', '.join(prompts)}" if prompts else "it has none"
            raise RequestError(f"the model has no prompt {name!r:.100}; {known}", "prompt_name")
        return self._recipe.default_prompt if name is None else prompts[name]

    def check_dimensions(self, dimensions: int | None) -> None:
        if (dimensions or 0) > self._width:
            message = f"dimensions: the model's vectors have only {self._width}"
            raise RequestError(message, "dimensions")

    async def run(self, inputs: Sequence[Input], key: str, trace: Trace) -> list[Rows]:
        """Gives the engine's rows, for `vectors` or `scores`."""
        return await self.batches.run(inputs, key, trace.spent)

    def vectors(self, rows: list[Rows], dimensions: int | None, activates: bool | None) -> Rows:
        """A vector that a request has shortened is normalised afterwards, as OpenAI's are."""
        vectors = _finite(rows)[:, :dimensions]
        if self._activates(activates, self._recipe.normalizes):
            vectors = vectors / numpy.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return numpy.ascontiguousarray(vectors[:, : self._width])

    def scores(self, rows: list[Rows], activates: bool | None) -> Rows:
        activation = self._recipe.activation if self._activates(activates, True) else "Identity"
        return _ACTIVATIONS[activation](_finite(rows)[:, 0])

    def _activates(self, asked: bool | None, usual: bool) -> bool:
        return bool(self._recipe.pooler.get("use_activation", usual) if asked is None else asked)


def open_embedder(recipe: Recipe, options: ModelOptions, link: Link | None) -> Embedder:
    """Check all that can be checked without weights."""
    if options.adapters:
        raise LoadError(f"--lora-modules cannot be honoured: {recipe.name} generates no text")
    if recipe.ability == "rerank" and recipe.activation not in _ACTIVATIONS:
        raise LoadError(f"{recipe.name} ends with {recipe.activation}, which is not served")
    options = _without_chat_defaults(recipe, options)
    template = options.chat_template if recipe.ability == "rerank" else None
    encoder, child = PooledEncoder(recipe, options.engine_flags, template), options.engine_socket
    engine: Pooler
    if link:
        refuse_remote_flags(options)
        engine = launched = LaunchedPooler(link, options.engine_timeout)
        reason = launched.reason
    else:
        refuse_local_flags(replace(options, engine_flags=take_runner(options.engine_flags)[1]))
        if recipe.beyond_vllm:
            raise LoadError(
                f"vLLM would give wrong results for {recipe.name}, since it leaves out "
                f"{recipe.beyond_vllm}; serve it with --engine transformers"
            )
        engine = ServedPooler(recipe, encoder, options, lambda: bool(child and has_ended(child)))
        reason = "vLLM is not the pinned one" if child else "--engine-url was given"
    logger.info("Engine: %s, because %s", engine.name, reason)
    return Embedder(recipe, encoder, engine, options)


def _without_chat_defaults(recipe: Recipe, options: ModelOptions) -> ModelOptions:
    flags = pooling_flags(recipe, options.engine_flags, options.inherited, on_vllm=True)
    dropped = {word.partition("=")[0] for word in {*options.engine_flags} - {*flags}}
    if left := [flag for flag in options.inherited if flag in {*dropped, "--chat-template"}]:
        logger.info("Left to the models that generate: %s", ", ".join(left))
    template = None if "--chat-template" in left else options.chat_template
    return replace(options, engine_flags=flags, chat_template=template)


def _finite(rows: list[Rows]) -> Rows:
    if not numpy.isfinite(table := numpy.stack(rows)).all():
        raise EngineError("the model's numbers have overflowed; give it a wider --dtype")
    return table
