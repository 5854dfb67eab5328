"""What the launcher tells a front end of the engine cores that it has started."""

from dataclasses import dataclass

from toolwire.models.engines.base import EngineFacts
from toolwire.models.engines.vllm.protocol import Layout


@dataclass(frozen=True)
class CoreLimits:
    """A request beyond the first two would end the engine, or leave it deaf."""

    vocabulary_size: int
    max_logprobs: int
    max_queued_requests: int | None
    max_queued_tokens: int | None


@dataclass(frozen=True)
class Report:
    facts: EngineFacts
    layout: Layout
    limits: CoreLimits
    identities: list[bytes]
    addresses: list[tuple[str, str]]
    """For each front end, where its requests and its outputs are bound."""
    waves_address: str | None
    hashing: tuple[str, int, bytes, int] | None
    stream_interval: int
    wants_records: bool
    keeps_images: bool
    """Whether a request may only name an image that its core has had before."""
