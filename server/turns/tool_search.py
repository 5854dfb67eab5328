"""Search the deferred tools by words or by a regular expression."""

import json
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, islice, pairwise

import re2

from toolwire.models.request.conversation import Json, OfferedTool, ToolChange
from toolwire.models.request.request import Request
from toolwire.models.request.tool_changes import Walk
from toolwire.server.hosted.tool_search import TOOL_SEARCH, ToolSearch, failed, found
from toolwire.server.hosted.tools import Outcome, ServerTool
from toolwire.server.turns.loop import Offer
from toolwire.server.turns.turn import Turn

_MOST_TOOLS, _MOST_WORDS, _MOST_TEXT = 5, 100, 20_000
_PATTERN_BYTES, _PATTERN_SECONDS = 1 << 18, 1.0
_WEIGHTS = "4, 2, 1"
"""Of a tool's name, its description, and its parameters and group."""
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z])")
# Thai, Japanese and Chinese put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class ToolSearcher:
    def __init__(self, wanted: ToolSearch, turn: Turn) -> None:
        self._wanted, self._turn = wanted, turn

    async def offer(self, request: Request) -> Offer:
        """It must come after the sources that bring tools."""
        search = partial(self._search, request)
        return Offer(request, [ServerTool(self._wanted.name, TOOL_SEARCH, search)])

    async def _search(self, request: Request, arguments: Json) -> Outcome:
        asked = arguments.get(self._wanted.argument)
        if not isinstance(asked, str):
            return failed("invalid_tool_input", f"{self._wanted.argument} must be a string")
        text = asked.encode(errors="replace").decode()
        return await self._turn.off_loop(partial(self._outcome, request, text))

    def _outcome(self, request: Request, asked: str) -> Outcome:
        pool = Walk(request.conversation).findable(request.tool_choice)
        search = _matching if self._wanted.is_regex else _ranked
        try:
            best = list(islice(search(pool, asked), _MOST_TOOLS))
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            return failed("invalid_tool_input", f"the pattern cannot be used: {cause:.200}")
        except TimeoutError:
            return failed("execution_time_exceeded", "the pattern took too long; use a simpler one")
        sizes = accumulate(len(json.dumps(tool.definition(), ensure_ascii=False)) for tool in best)
        best = best[: max(sum(size <= self._turn.most_result_characters for size in sizes), 1)]
        return found([ToolChange(tool.name) for tool in best], best)


def _ranked(tools: Sequence[OfferedTool], query: str) -> Iterator[OfferedTool]:
    """By BM25, after those that the query names."""
    written = set(re.findall(r"[\w./-]+", query))
    named = [at for at, tool in enumerate(tools) if tool.name in written]
    words = list(dict.fromkeys(_words(query)))[:_MOST_WORDS]
    # A longer word also finds those that it begins, as repo does repository.
    terms = " OR ".join(f'"{word}"{"*" * (len(word) > 3)}' for word in words)
    rows = ([at, *(" ".join(_words(text)) for text in _texts(t))] for at, t in enumerate(tools))
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE t USING fts5(a, b, c, tokenize=porter, content='')")
        index.executemany("INSERT INTO t(rowid, a, b, c) VALUES (?, ?, ?, ?)", rows)
        select = f"SELECT rowid FROM t WHERE t MATCH ? ORDER BY bm25(t, {_WEIGHTS}), rowid"
        matches = [at for (at,) in index.execute(select, [terms or '""'])]
    return (tools[at] for at in dict.fromkeys([*named, *matches]))


def _words(text: str) -> Iterator[str]:
    """A word in camelCase also gives its parts, and their pairs: GitHub is one."""
    for word in _WORD.findall(text):
        yield word
        if not word.islower() and len(parts := _HUMP.split(word)) > 1:
            yield from parts
            yield from map("".join, pairwise(parts)) if parts[2:] else ()


def _matching(tools: Sequence[OfferedTool], pattern: str) -> Iterator[OfferedTool]:
    """Those whose name matches come first. RE2's time grows only in step with the text."""
    options = re2.Options()
    options.case_sensitive, options.log_errors, options.never_capture = False, False, True
    options.max_mem = _PATTERN_BYTES
    search = re2.compile(f"(?m){pattern}", options).search
    end = time.thread_time() + _PATTERN_SECONDS
    left = {tool.name: (tool, _texts(tool)) for tool in tools}
    for field in range(3):
        for tool, texts in list(left.values()):
            if time.thread_time() > end:
                raise TimeoutError
            if search(texts[field].encode(errors="replace").decode()):
                yield left.pop(tool.name)[0]


def _texts(tool: OfferedTool) -> list[str]:
    more = [*(tool.group or ()), *_schema_texts(tool.parameters or {})]
    return [text[:_MOST_TEXT] for text in (tool.name, tool.description or "", "\n".join(more))]


def _schema_texts(schema: Json) -> Iterator[str]:
    """The names and descriptions of its properties, at any depth."""
    waiting: list[object] = [schema]
    for value in waiting:
        if isinstance(value, list):
            waiting += value
        elif isinstance(value, dict):
            waiting += value.values()
            if isinstance(properties := value.get("properties"), dict):
                yield from properties
            if isinstance(description := value.get("description"), str):
                yield description
