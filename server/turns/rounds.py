"""Put together what wraps a generation: the tool loop outside, and fitting the context inside."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import Any

from toolwire.models.chat import Run
from toolwire.models.output.events import Batch
from toolwire.models.request.trace import Details, Finish, Notice
from toolwire.server.dialects.reading import Reading
from toolwire.server.hosted.mcp import McpServers
from toolwire.server.hosted.tool_search import ToolSearch
from toolwire.server.hosted.web_search import WebSearch
from toolwire.server.turns.fitting.fitter import Fitter
from toolwire.server.turns.loop import ToolLoop, ToolSource
from toolwire.server.turns.mcp.source import McpSource
from toolwire.server.turns.tool_search import ToolSearcher
from toolwire.server.turns.turn import Runner, Turn
from toolwire.server.turns.web_search import WebSearcher

_SOURCES: dict[type, Callable[[Any, Turn], ToolSource]] = {
    McpServers: McpSource,
    WebSearch: WebSearcher,
    ToolSearch: ToolSearcher,
}
"""By the type of a value in `Reading.hosted`. A tool search comes last there, to see all tools."""


def has_rounds(reading: Reading) -> bool:
    return bool(reading.hosted or reading.fitting)


def sources_of(hosted: Sequence[object], turn: Turn) -> list[ToolSource]:
    return [_SOURCES[type(wanted)](wanted, turn) for wanted in hosted]


async def run_rounds(turn: Turn, reading: Reading) -> Run:
    (request,), details = reading.requests, turn.trace.details
    if details:
        details.hosted = reading.hosted
    generate: Runner = Fitter(turn, reading.fitting).run if reading.fitting else turn.run
    if sources := sources_of(reading.hosted, turn):
        run = await ToolLoop(turn, generate, reading).start(request, sources)
    else:
        run = await generate(request)
    return Run(run.starts, _recorded(run.batches, details)) if details else run


async def _recorded(batches: AsyncGenerator[Batch], details: Details) -> AsyncGenerator[Batch]:
    async with aclosing(batches):
        async for batch in batches:
            for event in batch[1]:
                if isinstance(event, Notice):
                    details.notices.append((len(details.rounds), event))
                elif type(event) is Finish:
                    details.ending = event.reason
            yield batch
