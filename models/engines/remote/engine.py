"""Send each task to the server that holds its cache, or to the next one that is up."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace

import aiohttp
import httpx

from toolwire.models.engines.base import EngineFacts, Step, Task
from toolwire.models.engines.remote import grammars, images
from toolwire.models.engines.remote.flags import refuse_local_flags, server_key, server_urls
from toolwire.models.engines.remote.generation_config import stops_and_defaults
from toolwire.models.engines.remote.probes import small_task
from toolwire.models.engines.remote.protocol import (
    COMPLETIONS,
    GENERATE,
    Endpoint,
    StepReader,
    refusal,
)
from toolwire.models.engines.remote.servers import RemoteServer, ServerPool
from toolwire.models.engines.sent_images import SentImages
from toolwire.models.images.expansion import Expansion, Picture
from toolwire.models.loading.checkpoint import Checkpoint
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import EngineUnavailableError, RequestError, first_line
from toolwire.models.request.request import Adapter

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30  # vLLM sends its headers before a request enters the queue.
_KEEP_ALIVE_SECONDS = 4  # vLLM closes an idle connection after 5.
_SILENCE_SECONDS = 15
_UNKNOWN_BATCH_SIZE = 1 << 30  # No route reports it, so only the load moves a conversation.
_ADAPTERS_ARE_THEIRS = "with --engine-url, load and unload adapters on the vLLM servers themselves"
_CHANGED = (401, 403, 404, 405)
"""The server is no longer the one that was checked."""


class RemoteEngine:
    name = "remote"
    dead = frozen = False  # A server that is down may return. A restart here would not help.
    to_ebnf = staticmethod(grammars.to_ebnf)

    def __init__(self, checkpoint: Checkpoint, options: ModelOptions) -> None:
        refuse_local_flags(options)
        urls, key = server_urls(options.engine_urls), server_key(options)
        self._checkpoint, self._flags = checkpoint, options.engine_flags
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._tls = ssl.create_default_context()
        # Checks block, on threads. Streams use aiohttp, whose parser costs less for each token.
        # Neither reads proxy variables or follows redirects: prompts go only where they are sent.
        self._client = httpx.Client(
            headers=self._headers,
            verify=self._tls,
            trust_env=False,
            timeout=httpx.Timeout(_ANSWER_SECONDS, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        )
        self._session: aiohttp.ClientSession | None = None
        self._sent = SentImages()
        names = [*options.served_model_names, checkpoint.name]
        self._pool = ServerPool(urls, self._client, checkpoint.vocabulary, names)

    @property
    def reachable(self) -> bool:
        return any(self._pool.in_order(0))

    def attach(self) -> None:
        pass

    def metrics(self) -> bytes:
        """The servers export their own."""
        return b""

    def load(self) -> EngineFacts:
        stops, defaults = stops_and_defaults(self._checkpoint, self._flags)
        length, count = self._pool.start(), len(self._pool.servers)
        return EngineFacts(length, stops, defaults, None, count, _UNKNOWN_BATCH_SIZE, True, None)

    def expand(self, picture: Picture) -> Expansion:
        failure: RequestError = _all_down()
        for server, endpoint in self._pool.in_order(0):
            if endpoint.path != GENERATE:
                failure = RequestError(images.NEEDS_SCALE_OUT)
                continue
            body = images.render_body(endpoint.model, picture)
            try:
                reply = self._client.post(server.url + images.RENDER, content=body)
            except httpx.HTTPError as error:
                server.mark_down(first_line(error))
                continue
            if reply.status_code != 200:
                raise refusal(reply.status_code, reply.content)
            return images.rendered_expansion(reply.content, picture.placeholder)
        raise failure

    def adapters(self) -> Mapping[str, Adapter] | None:
        listed = {n: one for server in self._pool.servers for n, one in server.adapters.items()}
        return listed if self._pool.has_had_adapters else None

    def load_adapter(self, name: str, path: str, replaces: bool, is_3d: bool) -> None:
        raise RequestError(_ADAPTERS_ARE_THEIRS)

    def unload_adapter(self, name: str) -> None:
        raise RequestError(_ADAPTERS_ARE_THEIRS)

    def check_grammar(self, grammar: str) -> None:
        """The completions route reads a grammar before it answers, so this waits in no queue."""
        grammar.encode()  # Raises ValueError for half a surrogate pair, which JSON cannot carry.
        for server, endpoint in self._pool.in_order(0):
            if not endpoint.reads_grammars:
                continue
            asking = replace(endpoint, path=COMPLETIONS, enforces_grammars=True)
            body = asking.body(small_task([0], grammar, 1))
            try:
                with self._client.stream("POST", server.url + COMPLETIONS, content=body) as reply:
                    if reply.status_code != 400:
                        return
                    said = refusal(400, reply.read()).message
            except httpx.HTTPError as error:
                server.mark_down(first_line(error))
                continue
            fault = grammars.likely_fault(grammars.as_sent(grammar))
            raise ValueError(f"vLLM refuses it: {fault or said}")
        if not any(self._pool.in_order(0)):  # Or it would be kept as one that has passed.
            raise _all_down()

    async def generate(self, task: Task) -> AsyncGenerator[Step]:
        failure = _all_down()
        for server, endpoint in self._pool.in_order(task.replica or 0):
            if task.adapter and task.adapter.name not in server.adapters:
                continue
            if task.images and endpoint.path != GENERATE:
                failure = EngineUnavailableError(f"for images, {images.NEEDS_SCALE_OUT}")
                continue
            reader, has_output = StepReader(), False
            try:
                # Leaving early closes the connection, and vLLM then aborts the request.
                async with await self._open(server, endpoint, task) as response:
                    with _SilenceWatch(server, response):
                        while not reader.error and (data := await response.content.readany()):
                            if step := reader.feed(data):
                                has_output = True
                                yield step
                last = reader.end()
            except (aiohttp.ClientError, TimeoutError) as error:
                server.mark_down(first_line(error))
                failure = EngineUnavailableError("the connection to vLLM failed")
            except EngineUnavailableError as error:
                failure = error
            else:
                yield last
                return
            if has_output:
                break
        raise failure

    async def _open(
        self, server: RemoteServer, endpoint: Endpoint, task: Task
    ) -> aiohttp.ClientResponse:
        """Images that the server has had are only named. If it then refuses, it is sent all."""
        if not task.images:
            return await self._ask(server, endpoint.path, endpoint.body(task), task)
        everything = {placed.picture.id for placed in task.images}
        whole = {picture.id for picture in self._sent.lacking(server, task.images, False)}
        while True:
            body = await asyncio.to_thread(endpoint.body, task, whole)
            try:
                response = await self._ask(server, endpoint.path, body, task)
            except RequestError:
                if whole == everything:
                    raise
                whole = everything
            else:
                self._sent.add(server, whole)
                return response

    async def _ask(
        self, server: RemoteServer, path: str, body: bytes, task: Task
    ) -> aiohttp.ClientResponse:
        url = server.url + path
        async with asyncio.timeout(_ANSWER_SECONDS):
            try:
                response = await self._post(url, body, task)
            except aiohttp.ClientConnectorError:
                raise
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                response = await self._post(url, body, task)  # It may just have closed an idle one.
            if response.status == 200:
                return response
            async with response:
                error = refusal(response.status, await response.read())
        if response.status == 404 and task.adapter:
            raise EngineUnavailableError("vLLM no longer has that adapter")
        if response.status in _CHANGED:
            server.mark_down(f"it answers {response.status}")
        # A dead engine answers 500. So may one odd request, which must not put a server out of use.
        if response.status in (*_CHANGED, 500):
            raise EngineUnavailableError(f"vLLM answers {response.status}")
        raise error

    async def _post(self, url: str, body: bytes, task: Task) -> aiohttp.ClientResponse:
        if not self._session:
            self._loop = asyncio.get_running_loop()
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS, ssl=self._tls
                ),
                headers=self._headers,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            )
        return await self._session.post(
            url, data=body, headers=task.trace_headers, allow_redirects=False
        )

    def close(self) -> None:
        self._pool.close()
        self._client.close()
        if self._session and not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._session.close(), self._loop)
        self._session = None


def _all_down() -> EngineUnavailableError:
    return EngineUnavailableError("no vLLM server is up")


class _SilenceWatch:
    """Ends a silent stream whose server is down: a lost host closes no connection.

    Either alone is normal. A request may wait in a queue, and a server that stops still drains.
    """

    def __init__(self, server: RemoteServer, response: aiohttp.ClientResponse) -> None:
        self._server, self._response, self._received = server, response, 0

    def __enter__(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._look)

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        before, self._received = self._received, self._response.content.total_bytes
        if before == self._received and not self._server.endpoint:
            self._response.close()
        else:
            self.__enter__()
