"""Reach the engine that the launcher has chosen, or the servers that the operator has named."""

from toolwire.models.engines.base import Engine
from toolwire.models.engines.link import Link, while_loading
from toolwire.models.options import ModelOptions
from toolwire.models.peers import Peers


def launched_engine(link: Link, options: ModelOptions, peers: Peers) -> tuple[Engine, str]:
    """The engine, not yet loaded, and why it was chosen."""
    name, reason = while_loading(link, "choice")
    if name == "vllm":
        from toolwire.models.engines.vllm.engine import VllmEngine

        return VllmEngine(link, options.engine_timeout, peers), reason
    from toolwire.models.engines.transformers.engine import TransformersEngine

    return TransformersEngine(link, options.engine_timeout), reason
