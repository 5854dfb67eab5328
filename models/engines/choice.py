"""Reach the servers that the operator has named, or the engine that the launcher has chosen."""

from typing import TYPE_CHECKING

from toolwire.models.engines.base import Engine
from toolwire.models.engines.launcher.link import Link, while_loading
from toolwire.models.engines.remote.flags import refuse_remote_flags
from toolwire.models.options import ModelOptions
from toolwire.models.peers import Peers
from toolwire.models.request.errors import LoadError

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint


def choose_engine(
    checkpoint: "Checkpoint", options: ModelOptions, peers: Peers, link: Link | None
) -> tuple[Engine, str]:
    """The engine, not yet loaded, and why it was chosen. Each is imported only if it is."""
    if link:
        refuse_remote_flags(options)
    name, reason = while_loading(link, "choice") if link else ("remote", "")
    if options.drafts == "on" and name != "vllm":
        raise LoadError(
            f"--drafts on needs the pinned vLLM, not the {name} engine; "
            "give any other vLLM a --speculative-config"
        )
    if not link:
        from toolwire.models.engines.remote.engine import RemoteEngine

        reason = "vLLM is not the pinned one" if options.engine_socket else "--engine-url was given"
        return RemoteEngine(checkpoint, options), reason
    if name == "vllm":
        from toolwire.models.engines.vllm.engine import VllmEngine

        return VllmEngine(link, options.engine_timeout, peers), reason
    from toolwire.models.engines.transformers.engine import TransformersEngine

    return TransformersEngine(link, options.engine_timeout), reason
