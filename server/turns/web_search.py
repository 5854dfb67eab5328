"""Search the web through the operator's SearXNG."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit, urlunsplit

import aiohttp
import msgspec

from toolwire.models.request.conversation import Json
from toolwire.models.request.request import Request
from toolwire.server.hosted.tools import Outcome, ServerTool
from toolwire.server.hosted.web_search import WEB_SEARCH, Page, WebSearch, failed, found
from toolwire.server.turns.loop import Offer
from toolwire.server.turns.turn import Turn

logger = logging.getLogger(__name__)

_MOST_BYTES, _MOST_QUERY, _MOST_TITLE, _MOST_URL, _MOST_EXCERPT = 4 << 20, 1000, 200, 1000, 600
_TIMEOUT = aiohttp.ClientTimeout(total=30)
# To SearXNG these choose engines, a language or a time limit, or redirect to another site.
_COMMAND = re.compile(r"(?<!\S)(?:[!:]|<\d)\S*")


class _Result(msgspec.Struct):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _Answer(msgspec.Struct):
    results: list[_Result]


class WebSearcher:
    def __init__(self, wanted: WebSearch, turn: Turn) -> None:
        self._wanted, self._uses, self._room = wanted, 0, turn.most_result_characters
        given = urlsplit(turn.service.settings.web_search_url or "")
        path = given.path.rstrip("/").removesuffix("/search") + "/search"
        self._url = urlunsplit(given._replace(path=path))

    async def offer(self, request: Request) -> Offer:
        return Offer(request, [ServerTool(WEB_SEARCH, WEB_SEARCH, self._search)])

    async def _search(self, arguments: Json) -> Outcome:
        wanted, query = self._wanted, arguments.get("query")
        self._uses += 1
        if wanted.max_uses is not None and self._uses > wanted.max_uses:
            return failed("max_uses_exceeded")
        if not (isinstance(query, str) and query.strip()):
            return failed("invalid_tool_input")
        if len(query) > _MOST_QUERY:
            return failed("query_too_long")
        query = _COMMAND.sub(r'"\g<0>"', query.encode(errors="replace").decode())
        try:
            pages = await self._pages(query)
            if wanted.allowed_domains and not pages:  # Not every engine knows `site:`.
                sites = " OR ".join(f"site:{domain}" for domain in wanted.allowed_domains[:10])
                pages = await self._pages(f"{query} {sites}")
        except aiohttp.ClientResponseError as error:
            hint = "; is `json` among its search.formats?" if error.status == 403 else ""
            logger.error("The server of --web-search-url answered %d%s", error.status, hint)
            return failed("too_many_requests" if error.status == 429 else "unavailable")
        except (aiohttp.ClientError, TimeoutError, msgspec.DecodeError, UnicodeError) as error:
            # Their texts hold the URL, and with it the query.
            logger.error("A search at --web-search-url failed: %s", type(error).__name__)
            return failed("unavailable")
        while len(pages) > 1 and sum(len(text) for page in pages for text in page) > self._room:
            pages.pop()
        return found(pages)

    async def _pages(self, query: str) -> list[Page]:
        fields, body = {"q": query, "format": "json"}, bytearray()
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, raise_for_status=True) as session,
            session.get(self._url, params=fields, allow_redirects=False) as response,
        ):
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > _MOST_BYTES:
                    raise aiohttp.ClientPayloadError
        return [
            Page(_line(each.title, _MOST_TITLE), each.url, _line(each.content, _MOST_EXCERPT))
            for each in msgspec.json.decode(body, type=_Answer).results
            if each.url and self._admits(each.url)
        ][: self._wanted.max_results]

    def _admits(self, url: str) -> bool:
        allowed, blocked = self._wanted.allowed_domains, self._wanted.blocked_domains
        with suppress(ValueError):
            if len(url) <= _MOST_URL and urlsplit(url).scheme in ("http", "https"):
                return (not allowed or _is_under(url, allowed)) and not _is_under(url, blocked)
        return False


def _is_under(url: str, domains: Sequence[str]) -> bool:
    """A domain takes in its subdomains, and may have a path."""
    page = urlsplit(url)
    sites = (urlsplit("//" + domain.rpartition("://")[2].removeprefix("*.")) for domain in domains)
    return any(
        f".{page.hostname}".rstrip(".").endswith(f".{site.hostname}")
        and f"{page.path}/".startswith(site.path.rstrip("/*") + "/")
        for site in sites
    )


def _line(text: str | None, most: int) -> str:
    return " ".join((text or "").split())[:most]
