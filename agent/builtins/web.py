"""Fetching a page as text, from public addresses only."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Collection
from html.parser import HTMLParser

import httpx

from toolwire.agent.calls import ToolError

MAX_BYTES = 2 << 20
MAX_REDIRECTS = 5
CONNECT_SECONDS = 8
NAT64 = ipaddress.ip_network("64:ff9b::/96")
TEXT_TYPE = re.compile(r"$|text/|[^;]*(json|xml|javascript|yaml|toml)")
HEADERS = {"User-Agent": "toolwire", "Accept-Encoding": "gzip"}


class Web:
    def __init__(self, allow_private: bool | Collection[str]) -> None:
        self.allow_private = [allow_private] if isinstance(allow_private, str) else allow_private

    async def fetch(self, url: str) -> str:
        """Get a web page as text."""
        try:
            target = httpx.URL(url if "://" in url else f"https://{url}")
            for _ in range(MAX_REDIRECTS + 1):
                # No proxy, which would resolve the name again, and no connection shared by hosts.
                async with httpx.AsyncClient(trust_env=False, headers=HEADERS) as client:
                    response = await self._open(client, target)
                    if not response.has_redirect_location:
                        return await _read(response)
                    target = target.join(response.headers["location"])
        except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
            raise ToolError("fetch_failed", f"{url}: {error or type(error).__name__}") from None
        raise ToolError("fetch_failed", f"{url}: more than {MAX_REDIRECTS} redirects.")

    async def _open(self, client: httpx.AsyncClient, url: httpx.URL) -> httpx.Response:
        """Connect to an address that was checked, so that a second look-up cannot change it."""
        if url.scheme not in ("http", "https") or not url.host:
            raise ToolError("invalid_arguments", f"{url} is not an http or https URL.")
        host = url.raw_host.decode()
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = [str(entry[4][0]) for entry in found]
        allowed = self.allow_private
        if not (allowed if isinstance(allowed, bool) else url.host in allowed) and not all(
            map(is_public, addresses)
        ):
            raise ToolError("private_address", f"{url.host} is not a public address.")
        while True:
            request = client.build_request(
                "GET",
                url.copy_with(host=addresses.pop(0)),
                headers={"Host": url.netloc.decode()},
                extensions={"sni_hostname": host},
                timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            )
            try:
                return await client.send(request, stream=True)
            except (httpx.ConnectError, httpx.ConnectTimeout):
                if not addresses:
                    raise


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if address.is_site_local:
            return False
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved)


async def _read(response: httpx.Response) -> str:
    kind = response.headers.get("content-type", "").lower()
    packing = response.headers.get("content-encoding", "identity").lower()
    if not response.is_success:
        raise ToolError("fetch_failed", f"The server answered {response.status_code}.")
    if not TEXT_TYPE.match(kind) or packing not in ("identity", "gzip"):
        raise ToolError("fetch_failed", f"The page is not text: {kind}, encoding {packing}.")
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if len(body) > MAX_BYTES:
            break
    text = body[:MAX_BYTES].decode(response.encoding or "utf-8", errors="replace")
    if "html" in kind:
        text = await asyncio.to_thread(_PageText().read, text)
    return text + (f"\n[cut: the page is over {MAX_BYTES >> 20} MiB]" * (len(body) > MAX_BYTES))


class _PageText(HTMLParser):
    HIDDEN = frozenset({"script", "style", "template", "svg"})
    BREAK = re.compile(
        "p|div|br|hr|li|dt|dd|tr|h[1-6]|pre|title|table|section|article|header|footer|blockquote"
    )

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.hidden = self.verbatim = 0

    def read(self, html: str) -> str:
        self.feed(html)
        self.close()
        return "\n".join(filter(None, map(str.rstrip, "".join(self.pieces).split("\n"))))

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._cross(tag, 1)

    def handle_endtag(self, tag: str) -> None:
        self._cross(tag, -1)

    def _cross(self, tag: str, step: int) -> None:
        self.hidden = max(self.hidden + step * (tag in self.HIDDEN), 0)
        self.verbatim = max(self.verbatim + step * (tag == "pre"), 0)
        if self.BREAK.fullmatch(tag):
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.handle_data(" ")

    def handle_data(self, data: str) -> None:
        if not self.verbatim:
            data = re.sub(r"\s+", " ", data)
            if not self.pieces or self.pieces[-1][-1].isspace():
                data = data.lstrip()
        if data and not self.hidden:
            self.pieces.append(data)
