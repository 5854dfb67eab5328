"""Watch the requests that are to be recorded, from outside the gate so that refusals count too."""

import asyncio
import logging
import sqlite3
from collections import Counter
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolwire.models.keyed_threads import KeyedThreads
from toolwire.server.console.explaining.document import state_of
from toolwire.server.console.recording.draft import RecordDraft
from toolwire.server.console.recording.records import Records
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.runtime.service import Service
from toolwire.server.settings import Settings

logger = logging.getLogger(__name__)

PLAYGROUND_HEADER = "x-toolwire-playground"
"""Its value is a secret of one browser's."""
_FIRST_SECONDS, _REFRESHES_PER_SECOND, _PATIENCE_SECONDS = 0.25, 20, 5
_UNWRITTEN_OVERHEAD = 20_000


def owner_of(key: str, headers: Headers, settings: Settings) -> str:
    """With recording off, a playground's requests are explained to its own browser alone."""
    return key if settings.record_requests else f"{key} {headers.get(PLAYGROUND_HEADER, ''):.100}"


class Recorder:
    def __init__(self, service: Service, records: Records) -> None:
        self._service, self._records = service, records
        self._threads = KeyedThreads(1, "record")
        self._watched, self._unwritten_bytes = 0, Counter[str]()
        self._is_failing = False

    async def watch(
        self, app: ASGIApp, dialect: str, scope: Scope, receive: Receive, send: Send
    ) -> None:
        headers, is_saved = Headers(scope=scope), False
        client, is_playground = headers.get("user-agent", ""), PLAYGROUND_HEADER in headers
        draft = RecordDraft(self._records, dialect, client, is_playground)
        scope.setdefault("state", {})["details"] = draft.details

        async def save_ended() -> None:
            nonlocal is_saved
            refreshing.cancel()
            if not is_saved:
                is_saved = True
                await self._save(draft, scope, has_ended=True)

        async def receive_and_keep() -> Message:
            message = await receive()
            if chunk := message.get("body"):
                draft.chunks.append(chunk)
            return message

        async def save_and_send(message: Message) -> None:
            draft.note_sent(message.get("body", b""))
            # A client that has its reply finds the record.
            is_last = message["type"] == "http.response.body" and not message.get("more_body")
            if is_last and not exchange_of(scope).outlives_reply:
                await save_ended()
            await send(message)

        refreshing = asyncio.create_task(self._refresh(draft, scope))
        self._watched += 1
        try:
            await app(scope, receive_and_keep, save_and_send)
        finally:
            self._watched -= 1
            await save_ended()

    async def _refresh(self, draft: RecordDraft, scope: Scope) -> None:
        await asyncio.sleep(_FIRST_SECONDS)
        while True:
            await self._save(draft, scope, has_ended=False)
            await asyncio.sleep(max(1, self._watched / _REFRESHES_PER_SECOND))

    async def _save(self, draft: RecordDraft, scope: Scope, has_ended: bool) -> None:
        service, exchange = self._service, exchange_of(scope)
        if service.settings.has_keys and not exchange.key:
            return  # No key could ever see it.
        owner = owner_of(exchange.key, Headers(scope=scope), service.settings)
        state, seconds = state_of(exchange) if has_ended else "running", exchange.trace.seconds

        def save() -> None:
            try:
                model = service.catalog.recorded(exchange.model)
                draft.save(exchange, owner, model, state, seconds)
                self._is_failing = False
            except sqlite3.OperationalError as error:  # Such as a full disk.
                if not self._is_failing:
                    logger.error("Requests cannot be recorded for now: %s", error)
                self._is_failing = True
            except Exception:
                logger.exception("Request %s could not be recorded", exchange.id)

        if has_ended:
            await self._finish(save, exchange)
        else:
            await self._threads.run(exchange.key, save)

    async def _finish(self, save: Callable[[], None], exchange: Exchange) -> None:
        """If writing stalls, replies go out without it, and what waits stays bounded."""
        share = self._records.max_bytes / (len(self._unwritten_bytes) or 1)
        if self._unwritten_bytes[exchange.key] > share:
            logger.warning("The end of request %s is not recorded: writing is behind", exchange.id)
            return
        size = Counter({exchange.key: exchange.body_size + _UNWRITTEN_OVERHEAD})

        def note_written(_: object) -> None:
            self._unwritten_bytes -= size

        self._unwritten_bytes += size
        saving = self._threads.run(exchange.key, save)
        saving.add_done_callback(note_written)
        await asyncio.wait([saving], timeout=_PATIENCE_SECONDS)
