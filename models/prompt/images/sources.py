"""Get an image's bytes: from its data URL, or from a host or folder that the operator allows.

No error quotes the URL, since it may end up in a prompt or the log.
"""

import asyncio
import binascii
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, cached_property
from pathlib import Path
from ssl import SSLContext, create_default_context
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import url2pathname

import httpx2

from toolwire.models.keyed_threads import current_key, waiting
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError, RequestError, UnavailableError
from toolwire.models.request.trace import Trace

MAX_FETCHED_MB = 256
"""For all the URLs and files of one request. Data URLs are bounded by its body."""
_MAX_REDIRECTS, _FETCHES_AT_ONCE = 5, 8
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
LOOK_SECONDS = 0.05
"""How often a wait looks whether its client is still there."""

_starting = threading.Lock()
hold_bytes: ContextVar[Callable[[int], None]] = ContextVar("hold_bytes", default=lambda size: None)
"""Counts fetched bytes to this request. Raises UnavailableError if the server has no room."""


def is_inline(source: str | bytes) -> bool:
    return isinstance(source, bytes) or source[:5].lower() == "data:"


def inline_bytes(source: str | bytes) -> bytes:
    """The stated media type is not looked at: it is often wrong, and the bytes tell."""
    if isinstance(source, bytes):
        return source
    header, _, text = source.partition(",")
    try:
        data = unquote_to_bytes(text)
        if not header.lower().endswith(";base64"):
            return data
        # Encoders wrap lines, drop the padding, or use the alphabet for URLs.
        return binascii.a2b_base64(data.translate(_URL_SAFE) + b"==")
    except ValueError:
        raise RequestError("its data is not valid base64") from None


def check_size(size: int, max_mb: int) -> None:
    if size > max_mb << 20:
        message = f"it is larger than {max_mb} MiB (--max-image-mb)"
        raise RequestError(message, code="limit_exceeded")


class Fetcher:
    def __init__(self, options: ModelOptions) -> None:
        self._hosts = set(map(_host, options.allowed_media_domains))
        self._max_mb, folder = options.max_image_mb, options.allowed_local_media_path
        self._folder = Path(folder).resolve() if folder else None
        if self._folder and not self._folder.is_dir():
            raise LoadError(f"--allowed-local-media-path {folder} is not a folder")
        self._seconds = float(os.environ.get("VLLM_IMAGE_FETCH_TIMEOUT", 5))
        follows = os.environ.get("VLLM_MEDIA_URL_ALLOW_REDIRECTS") != "0"
        self._redirects = _MAX_REDIRECTS if follows else 0

    def fetch(self, urls: Sequence[str], trace: Trace) -> dict[str, bytes | RequestError]:
        """This blocks. What a URL holds may change, so nothing is kept for the next request."""
        if not urls:
            return {}
        with _starting:
            loop = _loop_of(current_key.get())
        with waiting():
            fetching = self._fetch_all(list(dict.fromkeys(urls)), trace)
            return asyncio.run_coroutine_threadsafe(fetching, loop).result()

    @cached_property
    def _tls(self) -> SSLContext:
        return create_default_context()

    async def _fetch_all(self, urls: list[str], trace: Trace) -> dict[str, bytes | RequestError]:
        turns, room = asyncio.Semaphore(_FETCHES_AT_ONCE), MAX_FETCHED_MB << 20

        async def one(url: str) -> bytes | RequestError:
            nonlocal room
            async with turns:
                try:
                    if room >= 0:
                        data = await self._read(url)
                        room -= len(data)
                except RequestError as error:
                    return error
            message = f"one request may fetch at most {MAX_FETCHED_MB} MiB"
            return data if room >= 0 else RequestError(message, code="limit_exceeded")

        fetches = {url: asyncio.create_task(one(url)) for url in urls}
        try:
            while (await asyncio.wait(fetches.values(), timeout=LOOK_SECONDS))[1]:
                trace.check_wanted()
        finally:
            for fetch in fetches.values():
                fetch.cancel()
            await asyncio.wait(fetches.values())
        found = {url: fetch.result() for url, fetch in fetches.items()}
        for each in found.values():
            if isinstance(each, UnavailableError):
                raise each
        return found

    async def _read(self, url: str) -> bytes:
        scheme = url.partition(":")[0].lower()
        try:
            if scheme == "file":
                return self._read_file(url)
            if scheme in ("http", "https"):
                async with asyncio.timeout(self._seconds):
                    return await self._download(httpx2.URL(url))
        except TimeoutError:
            raise RequestError(f"fetching it took more than {self._seconds:g} s") from None
        except httpx2.HTTPError as error:
            raise RequestError(f"it cannot be fetched ({type(error).__name__})") from None
        except (httpx2.InvalidURL, ValueError, OverflowError):
            raise RequestError("its URL is not valid") from None
        raise RequestError("it needs a data URL, such as data:image/png;base64,...")

    async def _download(self, url: httpx2.URL) -> bytes:
        if not self._hosts:
            raise _not_allowed("this server fetches no URLs (--allowed-media-domains)")
        if not self._allows(url):
            raise _not_allowed("its host is not among the --allowed-media-domains")
        # Compressed, a reply could grow past the limit in one piece.
        headers = {"Accept-Encoding": "identity", "User-Agent": "toolwire"}
        async with httpx2.AsyncClient(headers=headers, verify=self._tls, timeout=None) as client:
            for _ in range(self._redirects + 1):
                async with client.stream("GET", url) as response:
                    if not response.next_request:
                        return await self._body(response)
                    url = response.next_request.url
                if not self._allows(url):
                    raise _not_allowed("its URL redirects out of the --allowed-media-domains")
        raise RequestError(f"its URL redirects more than {self._redirects} times")

    def _allows(self, url: httpx2.URL) -> bool:
        return url.scheme in ("http", "https") and url.raw_host in self._hosts

    async def _body(self, response: httpx2.Response) -> bytes:
        if response.status_code != 200:
            raise RequestError(f"its URL answers {response.status_code}")
        data = bytearray()
        async for piece in response.aiter_raw():
            data += piece
            check_size(len(data), self._max_mb)
            hold_bytes.get()(len(piece))
        return bytes(data)

    def _read_file(self, url: str) -> bytes:
        if not self._folder:
            raise _not_allowed("this server reads no files (--allowed-local-media-path)")
        parts = urlsplit(url)
        host = "" if parts.netloc == "localhost" else parts.netloc
        path = Path(os.path.realpath(url2pathname(host + parts.path)))
        if not path.is_relative_to(self._folder):
            raise _not_allowed("its file is not under the --allowed-local-media-path")
        try:
            if not path.is_file():  # Opening a pipe would wait for ever.
                raise RequestError("its file does not exist")
            check_size(size := path.stat().st_size, self._max_mb)
            hold_bytes.get()(size)
            return path.read_bytes()
        except OSError as error:
            raise RequestError(f"its file cannot be read: {error.strerror}") from None


@cache
def _loop_of(key: str) -> asyncio.AbstractEventLoop:
    """With a loop for each request, a key's threads would crowd out the server's own loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="fetch", daemon=True).start()
    return loop


def _host(given: str) -> bytes:
    try:
        if not set(given) & set("/*, "):
            return httpx2.URL(scheme="http", host=given).raw_host
    except httpx2.InvalidURL:
        pass
    raise LoadError(f"--allowed-media-domains takes whole host names, not {given!r}")


def _not_allowed(cause: str) -> RequestError:
    return RequestError(f"{cause}; send a data URL", code="image_source_not_allowed")
