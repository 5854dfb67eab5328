"""What a dialect gives the pipeline: requests for the model, and a writer for the reply."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from toolwire.models.output.events import Event, Start
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
from toolwire.server.hosted.fitting import Fitting


class Writer(Protocol):
    """A stream's events are ready-made bytes. A whole reply is the fold of the same events."""

    def begin(self) -> bytes: ...

    def write(self, choice: int, events: list[Event]) -> bytes: ...

    def keep_alive(self) -> bytes: ...

    def end(self) -> bytes: ...

    def fail(self, error: RequestError) -> bytes: ...

    def whole(self, choices: list[list[Event]]) -> object: ...


class Keeper(ABC):
    """A writer whose reply is stored."""

    @abstractmethod
    async def keep(self, trace: Trace) -> None:
        """Comes after the last event, and before the client learns that the reply has ended."""


class Reading(NamedTuple):
    requests: Sequence[Request]
    writer: Callable[[Sequence[Start]], Writer]
    """Takes one for each of the requests."""
    overflow: Callable[[RequestError], bytes] | None = None
    """A whole stream that reports too long a prompt, where clients look for that in one."""
    hosted: Sequence[object] = ()
    """The values in `hosted` that name tools for the server to run."""
    max_tool_calls: int | None = None
    fitting: Fitting = Fitting()
    in_background: bool = False
