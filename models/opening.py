"""Open a model from its files, on the engine that suits this machine."""

import logging
from dataclasses import replace
from functools import partial

from toolwire.models.chat import Model
from toolwire.models.checkpoint.recipe import recipe_of
from toolwire.models.detection.detect import given_format
from toolwire.models.embedder import Embedder, open_embedder
from toolwire.models.engines.choice import choose_engine
from toolwire.models.engines.launcher.link import Launcher, Link
from toolwire.models.engines.launcher.sources import tokenizer_source
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE, Peers

logger = logging.getLogger(__name__)


def open_model(
    name: str, options: ModelOptions, peers: Peers = ALONE, link: Link | None = None
) -> Model | Embedder:
    """Takes a hub id or a folder. `link` leads to its launcher."""
    options = replace(options, format=given_format(options.format))  # A wrong one shows at once.
    if not (link or options.engine_urls):
        link = Launcher(name, options)
    try:
        if recipe := recipe_of(name, options.engine_flags):
            return open_embedder(recipe, options, link)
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
