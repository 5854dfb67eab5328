"""The server under test: find its API and its model, and ask it."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2

from toolwire.cli import UsageError
from toolwire.cli.check.findings import Symptom, quoted
from toolwire.cli.check.replies import (
    NoReply,
    Received,
    error_message,
    json_value,
    read_streamed,
    read_whole,
)
from toolwire.cli.check.trials import Json

CONNECT_SECONDS = 5
FINDING_SECONDS = 15
MAX_REPLY_CHARACTERS = 32 << 20
_RETRY_SECONDS = (1, 4, 15)
_CHAT = "/chat/completions"
_TOOLS_OFF = re.compile(
    r"enable-auto-tool-choice|tool-call-parser|--jinja|support (tool|function)(s| use| call)"
    r"|(tools|(tool|function) call\w+) (is|are) (not (supported|enabled)|disabled)",
    re.IGNORECASE,
)


class _Declined(Exception):
    """The status was not 200."""

    def __init__(self, response: httpx2.Response, text: str) -> None:
        self.status, self.message = response.status_code, error_message(text)
        self.retry_after = response.headers.get("retry-after", "")
        place = response.headers.get("location")
        super().__init__(f"HTTP {self.status}: {quoted(f'see {place}' if place else self.message)}")


@dataclass
class CheckedServer:
    client: httpx2.AsyncClient
    url: str
    model: str
    timeout: float | None
    fields: Json
    """They go into every request. One that is None is left out."""

    async def ask(self, request: Json, stream: bool) -> Received:
        """Raises NoReply if this request failed, and UsageError if every other would too."""
        body = {"model": self.model} | self.fields | request | {"stream": stream}
        try:
            return await self._patiently({k: v for k, v in body.items() if v is not None})
        except _Declined as refusal:
            raise self._explained(refusal, body) from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise _unreachable(self.url, error) from None
        except TimeoutError:
            raise NoReply(Symptom.TIMEOUT, f"gave up after {self.timeout:g} s") from None
        except (httpx2.SSEError, httpx2.DecodingError) as error:
            raise NoReply(Symptom.MALFORMED, quoted(str(error))) from None
        except httpx2.HTTPError as error:
            raise NoReply(Symptom.CRASHED, f"the connection broke: {quoted(error)}") from None

    async def _patiently(self, body: Json) -> Received:
        for pause in _RETRY_SECONDS:
            try:
                return await self._send(body)
            except _Declined as refusal:
                if refusal.status != 429:
                    raise
                asked = refusal.retry_after
                await asyncio.sleep(min(float(asked), 60) if asked.isdecimal() else pause)
        return await self._send(body)

    async def _send(self, body: Json) -> Received:
        # A limit on each read would never end a stream of keep-alives.
        async with (
            asyncio.timeout(self.timeout),
            _opened(self.client, self.url + _CHAT, body) as response,
        ):
            if not body["stream"]:
                return read_whole(await _gathered(response))
            events, size = [], 0
            async for event in httpx2.EventSource(response):
                if event.data.strip() == "[DONE]":
                    break
                events += [event.data] if event.data else []
                _check_size(size := size + len(event.data))
            return read_streamed(events)

    def _explained(self, refusal: _Declined, body: Json) -> Exception:
        status, detail = refusal.status, str(refusal)
        if _TOOLS_OFF.search(refusal.message) and "tool_choice" not in body:
            return NoReply(Symptom.TOOLS_OFF, detail)
        if status in (401, 403):
            return _wrong_key(self.client, self.url, refusal)
        if status in (404, 405) and "tool_choice" not in body:
            return UsageError(f"{self.url} has no chat model {quoted(self.model)}: {detail}")
        if status == 429:
            return NoReply(Symptom.BUSY, detail)
        if status >= 500:
            return NoReply(Symptom.CRASHED, detail)
        has_past = len(body["messages"]) > 1
        return NoReply(Symptom.HISTORY_REFUSED if has_past else Symptom.REFUSED, detail)


def new_client(api_key: str | None) -> httpx2.AsyncClient:
    headers = {"Content-Type": "application/json"}
    headers |= {"Authorization": f"Bearer {api_key}"} if api_key else {}
    return httpx2.AsyncClient(
        headers=headers, timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS)
    )


async def find_api(
    client: httpx2.AsyncClient, given: str, model: str | None, timeout: float | None
) -> tuple[str, str]:
    """The base URL, with or without /v1 as the server wants it, and the model to ask."""
    url = given.rstrip("/").removesuffix(_CHAT)
    urls = [url, url.removesuffix("/v1") if url.endswith("/v1") else f"{url}/v1"]
    seconds = min(timeout or FINDING_SECONDS, FINDING_SECONDS)
    try:
        async with asyncio.timeout(seconds):
            return await _find(client, urls, model)
    except TimeoutError:
        raise UsageError(f"{url} did not list its models within {seconds:g} s") from None
    except httpx2.HTTPError as error:
        raise _unreachable(url, error) from None
    except NoReply as error:
        raise UsageError(f"{url} is no OpenAI-compatible API: {error.finding.detail}") from None


async def _find(client: httpx2.AsyncClient, urls: list[str], model: str | None) -> tuple[str, str]:
    refusals: dict[str, _Declined] = {}
    for url in urls:
        try:
            async with _opened(client, f"{url}/models") as response:
                names = _model_names(await _gathered(response))
        except _Declined as refusal:
            refusals[url] = refusal
            continue
        if names:
            return url, model or names[0]
    # Some gateways list no models. An empty request shows where they take chats.
    for url in urls if model else ():
        try:
            async with _opened(client, url + _CHAT, {}):
                return url, model or ""
        except _Declined as refusal:
            if refusal.status in (400, 422, 500):
                return url, model or ""
            refusals[url] = refusal
    for url, declined in refusals.items():
        if declined.status in (401, 403):
            raise _wrong_key(client, url, declined)
        if declined.status not in (404, 405):
            raise UsageError(f"{url} answered {declined}")
    advice = "check the URL" if model else "check the URL, or name a model with --model"
    raise UsageError(f"neither {urls[0]} nor {urls[1]} lists any models; {advice}")


def _model_names(text: str) -> list[str]:
    listing = json_value(text)
    models = listing.get("data") if isinstance(listing, dict) else listing
    if not isinstance(models, list):
        return []
    return [m["id"] for m in models if isinstance(m, dict) and isinstance(m.get("id"), str)]


@asynccontextmanager
async def _opened(
    client: httpx2.AsyncClient, url: str, body: Json | None = None
) -> AsyncIterator[httpx2.Response]:
    # As ASCII, since a reply that is sent back may hold half a character.
    method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
    async with client.stream(method, url, content=content) as response:
        if response.status_code != 200:
            raise _Declined(response, await _gathered(response))
        yield response


async def _gathered(response: httpx2.Response) -> str:
    pieces, size = [], 0
    async for piece in response.aiter_text():
        pieces.append(piece)
        _check_size(size := size + len(piece))
    return "".join(pieces)


def _check_size(size: int) -> None:
    if size > MAX_REPLY_CHARACTERS:
        raise NoReply(Symptom.MALFORMED, f"it is longer than {MAX_REPLY_CHARACTERS:,} characters")


def _unreachable(url: str, error: httpx2.HTTPError) -> UsageError:
    return UsageError(f"no server answers at {url}: {str(error) or type(error).__name__}")


def _wrong_key(client: httpx2.AsyncClient, url: str, refusal: _Declined) -> UsageError:
    what = "refuses this key" if "Authorization" in client.headers else "needs a key"
    return UsageError(f"{url} {what} (--api-key or TOOLWIRE_API_KEY): {refusal}")
