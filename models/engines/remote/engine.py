"""Send each task to the server that holds its cache, or to the next one that is up."""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import partial

import aiohttp
import httpx2
import orjson

from toolwire.models.checkpoint.files import Checkpoint
from toolwire.models.engines.base import EngineFacts, Health, Step, Task
from toolwire.models.engines.launcher.sent_images import SentImages
from toolwire.models.engines.remote import images
from toolwire.models.engines.remote.admission import Admission, holds
from toolwire.models.engines.remote.flags import refuse_local_flags, server_key, server_urls
from toolwire.models.engines.remote.generation_config import (
    embedded_ids,
    left_to_servers,
    stops_and_defaults,
)
from toolwire.models.engines.remote.grammars.reading import likely_fault, to_ebnf
from toolwire.models.engines.remote.grammars.resuming import remaining_grammar, whole_characters
from toolwire.models.engines.remote.metrics import of_child, of_servers
from toolwire.models.engines.remote.probes import small_task
from toolwire.models.engines.remote.protocol import (
    COMPLETIONS,
    GENERATE,
    Endpoint,
    StepReader,
    refusal,
)
from toolwire.models.engines.remote.servers import RemoteServer, ServerPool, SilenceWatch
from toolwire.models.engines.remote.sharing import CompileTurns
from toolwire.models.keyed_threads import KeyedThreads, current_key, waiting
from toolwire.models.options import ModelOptions
from toolwire.models.prompt.images.expansion import Expansion, Picture
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import (
    EngineError,
    EngineUnavailableError,
    NotFoundError,
    RequestError,
    TaskLostError,
    first_line,
)
from toolwire.models.request.request import Adapter
from toolwire.parsers.grammar import OwnTag

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 30  # vLLM sends its headers before a request enters the queue.
_IMAGE_SECONDS = 120  # The largest take seconds each, and a server works through them in turn.
_KEEP_ALIVE_SECONDS = 4  # vLLM closes an idle connection after 5.
_NO_MODEL = "none: toolwire only has this grammar read"
_UNKNOWN_BATCH_SIZE = 1 << 30  # No route reports it, so only the load moves a conversation.
_ADAPTERS_ARE_THEIRS = "with --engine-url, load and unload adapters on the vLLM servers themselves"
_CHANGED = (401, 403, 404, 405)
"""The server is no longer the one that was checked."""


class RemoteEngine:
    name = "remote"
    to_ebnf = staticmethod(to_ebnf)

    def __init__(self, checkpoint: Checkpoint, options: ModelOptions) -> None:
        refuse_local_flags(options)
        urls, key = server_urls(options.engine_urls), server_key(options)
        self._checkpoint, self._options = checkpoint, options
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._tls = ssl.create_default_context()
        # Checks block, on threads. Streams use aiohttp, whose parser costs less for each token.
        # Neither reads proxy variables or follows redirects: prompts go only where they are sent.
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        self._client = httpx2.Client(
            headers=self._headers,
            trust_env=False,
            timeout=httpx2.Timeout(_ANSWER_SECONDS, connect=_CONNECT_SECONDS),
            transport=httpx2.HTTPTransport(self._tls, limits=limits, uds=options.engine_socket),
        )
        self._session: aiohttp.ClientSession | None = None
        self._sent, self._encoding = SentImages(), KeyedThreads(1, "images")
        self._deriving = KeyedThreads(1, "grammar")
        self._turns = CompileTurns() if options.engine_schema_limit else None
        self._pool = ServerPool(urls, self._client, checkpoint, options)

    def health(self) -> Health:
        """Another's server that is down may return, and a restart here would not help."""
        first, options = self._pool.servers[0], self._options
        is_frozen = bool(options.engine_socket) and first.is_frozen
        stays_frozen = is_frozen and time.monotonic() - first.heard > 2 * options.engine_timeout
        if self._pool.has_lost_child or stays_frozen:
            return "dead"
        return "frozen" if is_frozen else "ready" if any(self._pool.in_order(0)) else "unreachable"

    def metrics(self) -> bytes:
        if self._options.engine_socket:
            return of_child(self._client, self._pool.servers[0])
        return of_servers(self._client, self._pool.servers)

    def load(self) -> EngineFacts:
        checkpoint, flags, pool = self._checkpoint, self._options.engine_flags, self._pool
        stops, defaults = stops_and_defaults(checkpoint, flags)
        if not self._options.engine_socket:
            defaults = left_to_servers(checkpoint, flags) | defaults
        return EngineFacts(
            pool.start(),
            stops,
            defaults,
            replicas=len(pool.servers),
            cache_tokens=[s.endpoint.cache_tokens if s.endpoint else None for s in pool.servers],
            offloads=any(endpoint.offloads for _, endpoint in pool.in_order(0)),
            batch_size=_UNKNOWN_BATCH_SIZE,
            takes_adapters=True,
            max_images=None,
            embedded_ids=embedded_ids(checkpoint, flags),
            silent_replicas=pool.silent,
            grammar_limits=Admission(pool, self._options.engine_schema_limit),
        )

    def expand(self, picture: Picture) -> Expansion:
        failure: RequestError = _all_down()
        for server, endpoint in self._pool.in_order(0):
            if endpoint.path != GENERATE:
                failure = RequestError(images.NEEDS_SCALE_OUT)
                continue
            body = images.render_body(endpoint.model, picture)
            if not (reply := self._call(server, images.RENDER, body, _IMAGE_SECONDS)):
                if server.endpoint:
                    cause = f"its connection broke, or it took over {_IMAGE_SECONDS} s"
                    failure = EngineUnavailableError(f"vLLM did not process an image: {cause}")
                continue
            if reply.status_code != 200:
                raise refusal(reply.status_code, reply.content)
            return images.rendered_expansion(reply.content, picture.placeholder)
        raise failure

    def adapters(self) -> Mapping[str, Adapter] | None:
        listed = {n: one for server in self._pool.servers for n, one in server.adapters.items()}
        return listed if self._pool.has_had_adapters else None

    def load_adapter(self, name: str, path: str, replaces: bool, is_3d: bool) -> None:
        options = {"lora_path": path, "load_inplace": replaces, "is_3d_lora_weight": is_3d}
        self._change_adapters("load", name, options)[name] = Adapter(name, 0, path)
        self._pool.has_had_adapters = True

    def unload_adapter(self, name: str) -> None:
        self._change_adapters("unload", name, {}).pop(name, None)

    def _change_adapters(self, verb: str, name: str, options: Json) -> dict[str, Adapter]:
        if not self._options.engine_socket:
            raise RequestError(_ADAPTERS_ARE_THEIRS)
        server, body = self._pool.servers[0], orjson.dumps({"lora_name": name} | options)
        if not (reply := self._call(server, f"/v1/{verb}_lora_adapter", body, None)):
            raise _all_down()
        if reply.status_code != 200:
            kind = NotFoundError if reply.status_code == 404 else RequestError
            raise kind(refusal(400, reply.content).message)
        server.adapters = dict(server.adapters)  # Others may be reading the old one.
        return server.adapters

    def check_grammar(self, grammar: str) -> None:
        """vLLM reads a grammar before it looks for the model, so this compiles nothing."""
        grammar.encode()  # Raises ValueError for half a surrogate pair, which JSON cannot carry.
        if isinstance(grammar, OwnTag):
            return
        body = Endpoint(_NO_MODEL, 0, COMPLETIONS).body(small_task([0], grammar, 1))
        readers = [server for server, one in self._pool.in_order(0) if one.reads_grammars]
        for reply in filter(None, (self._call(server, COMPLETIONS, body) for server in readers)):
            if reply.status_code != 400:
                return
            fault = likely_fault(grammar)
            raise ValueError(f"vLLM refuses it: {fault or refusal(400, reply.content).message}")
        if readers or not any(
            self._pool.in_order(0)
        ):  # Or it would be kept as one that has passed.
            raise _all_down()

    def _call(
        self, server: RemoteServer, path: str, body: bytes, seconds: float | None = _ANSWER_SECONDS
    ) -> httpx2.Response | None:
        try:
            with waiting():
                timeout = httpx2.Timeout(seconds, connect=_CONNECT_SECONDS)
                return self._client.post(server.url + path, content=body, timeout=timeout)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            server.mark_down(first_line(error))
        except httpx2.HTTPError:
            pass  # One odd request must not put a server out of use for all.
        return None

    async def generate(self, task: Task) -> AsyncGenerator[Step]:
        failure, servers = _all_down(), self._pool.servers
        for server, endpoint in self._pool.in_order(task.replica or 0):
            if task.adapter and task.adapter.name not in server.adapters:
                continue
            if task.images and endpoint.path != GENERATE:
                failure = EngineUnavailableError(f"for images, {images.NEEDS_SCALE_OUT}")
                continue
            if not (task.is_checked or holds(endpoint, task)):
                failure = EngineUnavailableError("no server that enforces this grammar is up")
                continue
            run, gate, has_output = partial(self._run, server, endpoint), endpoint.gate, False
            steps = (
                gate.generate(run, task, endpoint.max_length)
                if gate and task.grammar
                else run(task)
            )
            if task.grammar:
                steps = whole_characters(steps, self._checkpoint.vocabulary.token_bytes)
            try:
                async with aclosing(steps):
                    async for step in steps:
                        has_output = True
                        yield step
                return
            except (aiohttp.ClientError, TimeoutError) as error:
                # Only this says something of the server. One odd request may cause the rest.
                if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
                    server.mark_down(first_line(error))
                failure = EngineUnavailableError(_broken(server))
            except EngineUnavailableError as error:
                failure = error
            if has_output or isinstance(failure, TaskLostError):
                raise TaskLostError(failure.args[0], servers.index(server))
            if server is servers[task.replica or 0] and not server.endpoint:
                break  # The scheduler finds the conversation a new home.
        raise failure

    async def _run(
        self, server: RemoteServer, endpoint: Endpoint, task: Task
    ) -> AsyncGenerator[Step]:
        reader, is_free = StepReader(), bool(task.grammar) and not endpoint.enforces_grammars
        end_turn = None
        if task.grammar and task.written and not is_free:
            task = await self._resumed(task)
            is_free = not task.grammar
        elif self._turns and task.grammar and not is_free:
            end_turn = await self._turns.take(server.url, task.grammar)
        # Leaving early closes the connection, and vLLM then aborts the request.
        async with await self._open(server, endpoint, task) as response:
            try:
                with SilenceWatch(server, response.close) as watch:
                    while not reader.error and (data := await response.content.readany()):
                        watch.seconds = 0
                        if end_turn:
                            end_turn()
                        if step := reader.feed(data):
                            server.heard, step.is_free = time.monotonic(), is_free
                            yield step
            except (aiohttp.ClientError, TimeoutError):
                raise TaskLostError(_broken(server)) from None
        # A server whose engine has died ends each stream with the error that one odd request gets.
        if type(reader.error) is EngineError and await self._has_died(server):
            raise TaskLostError(*reader.error.args)
        try:
            last = reader.end()
        except EngineUnavailableError as error:
            raise error if reader.error else TaskLostError(*error.args) from None
        server.heard, last.is_free = time.monotonic(), is_free
        yield last

    async def _resumed(self, task: Task) -> Task:
        derive = partial(remaining_grammar, task, self._checkpoint.vocabulary.token_bytes)
        grammar = await self._deriving.run(task.key, derive)
        if not (grammar or task.is_checked):
            raise EngineError("its server was lost, and no other can go on under this grammar")
        return replace(task, grammar=grammar)

    async def _has_died(self, server: RemoteServer) -> bool:
        assert self._session
        try:
            async with (
                asyncio.timeout(_CONNECT_SECONDS),
                self._session.get(f"{server.url}/health", allow_redirects=False) as reply,
            ):
                if reply.status >= 500:
                    server.mark_down(f"/health answers {reply.status}")
        except aiohttp.ClientError:
            return True
        except TimeoutError:
            pass
        return not server.endpoint

    async def _open(
        self, server: RemoteServer, endpoint: Endpoint, task: Task
    ) -> aiohttp.ClientResponse:
        """Images that the server has had are only named. If it then refuses, it is sent all."""
        if not task.images:
            return await self._ask(server, endpoint.path, endpoint.body(task), task)
        everything = {placed.picture.id for placed in task.images}
        whole = {picture.id for picture in self._sent.lacking(server, task.images, False)}
        while True:
            body = await self._encoding.run(current_key.get(), partial(endpoint.body, task, whole))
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
        # vLLM decodes and scales a request's images before it sends its headers.
        async with asyncio.timeout(_IMAGE_SECONDS if task.images else _ANSWER_SECONDS) as limit:
            with SilenceWatch(server, lambda: None if limit.expired() else limit.reschedule(0)):
                try:
                    response = await self._post(url, body, task)
                except aiohttp.ClientConnectorError:
                    raise
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                    response = await self._post(url, body, task)  # It may have closed an idle one.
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
            path = self._options.engine_socket
            self._session = aiohttp.ClientSession(
                connector=aiohttp.UnixConnector(
                    path, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS
                )
                if path
                else aiohttp.TCPConnector(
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


def _broken(server: RemoteServer) -> str:
    return "it has frozen" if server.is_frozen else "the connection to vLLM failed"
