"""The list of requests, as what has changed in it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from toolwire.server.console.recording.records import Records

_LOOK_SECONDS = 0.25


class Feed:
    def __init__(
        self, records: Records, owner: str, tags: Sequence[str], search: str, limit: int
    ) -> None:
        self._records, self._owner = records, owner
        self._tags, self._search, self._limit = tags, search, limit
        self._revision: object = None
        self._matches: dict[str, tuple[int, bool]] = {}
        """By record: the revision that was searched, and whether it holds the text."""
        self._shown: dict[str, int] = {}
        self._has_more: bool | None = None

    def news(self) -> bytes | None:
        """JSON. The first has the whole list, newest first. This blocks."""
        if (revision := self._records.revision()) == self._revision:
            return None
        known, self._matches, self._revision = self._matches, {}, revision
        shown, summaries, has_more = dict[str, int](), list[bytes](), False
        for number, name, version in self._records.listed(self._owner, self._tags):
            if known.get(name) == (version, False):
                self._matches[name] = version, False
                continue
            summary = None
            is_match = self._shown.get(name) == version
            if not is_match:
                summary = self._records.summary(number, self._search)
                self._matches[name] = version, (is_match := bool(summary))
            if has_more := is_match and len(shown) == self._limit:
                break
            if is_match:
                shown[name] = version
                summaries += filter(None, [summary])
        gone = [f'"{name}"'.encode() for name in self._shown if name not in shown]
        is_news = summaries or gone or has_more != self._has_more
        self._shown, self._has_more = shown, has_more
        fields = b",".join(summaries), b",".join(gone), b"true" if has_more else b"false"
        return b'{"requests":[%b],"gone":[%b],"has_more":%b}' % fields if is_news else None

    async def events(
        self, is_over: Callable[[], bool], run: Callable[..., Awaitable[bytes | None]]
    ) -> AsyncIterator[dict[str, str]]:
        """`run` does work off the event loop."""
        while not is_over():
            if news := await run(self.news):
                yield {"event": "requests", "data": news.decode()}
            await asyncio.sleep(_LOOK_SECONDS)
