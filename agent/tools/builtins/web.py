"""Fetching a page as text, from public addresses only."""

import asyncio
import functools
import ipaddress
import re
import socket
from collections.abc import Collection
from contextlib import suppress

import html_to_markdown
import httpx2

from toolwire.agent.tools.calls import Json, ToolError
from toolwire.agent.tools.registry import Detour
from toolwire.agent.tools.text import text_encoding

MAX_BYTES = 2 << 20
MAX_REDIRECTS = 5
CONNECT_SECONDS = 8
NAT64 = ipaddress.ip_network("64:ff9b::/96")
TEXT_TYPE = re.compile(r"$|text/|[^;]*(json|xml|javascript|yaml|toml)")
HEADERS = {"User-Agent": "toolwire"}
AS_TEXT = html_to_markdown.ConversionOptions(
    output_format="plain",
    preprocessing=html_to_markdown.PreprocessingOptions(enabled=False),
    hidden_content="all",
    skip_images=True,
    exclude_selectors=["svg", "template"],
)


class Web:
    """A URL can carry a project's files away, so each host needs approval once."""

    def __init__(self, allow_private: bool | Collection[str], allow_hosts: Collection[str]) -> None:
        self._is_all_private_allowed = allow_private is True
        self._private = _hosts(() if isinstance(allow_private, bool) else allow_private)
        self._approved = self._private | _hosts(allow_hosts)

    def is_new_host(self, arguments: Json) -> bool:
        return host_of(arguments["url"]) not in self._approved

    async def fetch(self, url: str) -> str | Detour:
        """Get a web page as text."""
        return await self._follow(_parsed(url), MAX_REDIRECTS)

    async def _follow(self, url: httpx2.URL, redirects: int) -> str | Detour:
        self._approved.add(host_of(str(url)))
        try:
            # No proxy, which would resolve the name again, and no connection shared by hosts.
            async with httpx2.AsyncClient(trust_env=False, headers=HEADERS) as client:
                response = await self._open(client, url)
                if not response.has_redirect_location:
                    return await _read(response)
            target = url.join(response.headers["location"])
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise ToolError("fetch_failed", f"{url}: {error or type(error).__name__}") from None
        if not redirects:
            raise ToolError("fetch_failed", f"{url}: more than {MAX_REDIRECTS} redirects.")
        detour = Detour(
            {"url": str(target)}, functools.partial(self._follow, target, redirects - 1)
        )
        return detour if self.is_new_host(detour.arguments) else await detour.proceed()

    async def _open(self, client: httpx2.AsyncClient, url: httpx2.URL) -> httpx2.Response:
        """Connect to an address that was checked, so that a second look-up cannot change it."""
        host = host_of(str(url))
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        is_allowed = self._is_all_private_allowed or host in self._private
        if not (is_allowed or all(map(is_public, addresses))):
            raise ToolError("private_address", f"{url.host} is not a public address.")
        while True:
            request = client.build_request(
                "GET",
                url.copy_with(host=addresses.pop(0)),
                headers={"Host": url.netloc.decode()},
                extensions={"sni_hostname": host},
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            )
            try:
                return await client.send(request, stream=True)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                if not addresses:
                    raise


def host_of(url: str) -> str:
    """In ASCII, where no letter passes for another."""
    return _parsed(url).raw_host.decode()


def _parsed(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        parsed = httpx2.URL(url if "://" in url else f"https://{url}")
        if parsed.scheme in ("http", "https") and parsed.raw_host:
            return parsed
    raise ToolError("invalid_arguments", f"{url} is not an http or https URL.")


def _hosts(names: Collection[str]) -> set[str]:
    listed = [names] if isinstance(names, str) else names
    return {host_of(re.sub(r"^\w*:\w*:[\w:]*$", r"[\g<0>]", name)) for name in listed}  # IPv6.


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address.is_site_local:
            return False
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved)


async def _read(response: httpx2.Response) -> str:
    kind = response.headers.get("content-type", "").lower()
    if not response.is_success:
        raise ToolError("fetch_failed", f"The server answered {response.status_code}.")
    if not TEXT_TYPE.match(kind):
        raise ToolError("fetch_failed", f"The page is not text: {kind}.")
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > MAX_BYTES:
            break
    guess = text_encoding(data := bytes(body[:MAX_BYTES]), "The page")
    response.default_encoding = guess  # For a reply that names no encoding that Python knows.
    text = data.decode(response.encoding or guess, errors="replace")
    notes = [f"[cut: the page is over {MAX_BYTES >> 20} MiB]"] * (len(body) > MAX_BYTES)
    if "html" in kind:
        page = await asyncio.to_thread(html_to_markdown.convert, text, AS_TEXT)
        title = page.metadata.document.title if page.metadata else None
        text = "\n".join(filter(None, [title, page.content])).strip()
        notes += {f"[cut: {warning.message}]" for warning in page.warnings}
    return "\n".join([text, *notes])
