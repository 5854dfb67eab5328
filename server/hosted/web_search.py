"""Web search, as a request asks for it and as the model sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolwire.models.request.errors import RequestError
from toolwire.server.hosted.tools import Outcome

WEB_SEARCH = "web_search"
RESULTS, MOST_DOMAINS = 8, 1000
DESCRIPTION = "Search the web. Gives the title, address and an excerpt of each page found."
SCHEMA = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What to search for."}},
    "required": ["query"],
    "additionalProperties": False,
}


@dataclass(frozen=True, slots=True)
class WebSearch:
    allowed_domains: Sequence[str] = ()
    blocked_domains: Sequence[str] = ()
    max_uses: int | None = None
    max_results: int = RESULTS


class Page(NamedTuple):
    title: str
    url: str
    excerpt: str


def found(pages: Sequence[Page]) -> Outcome:
    listed = "\n\n".join("\n".join(filter(None, page)) for page in pages)
    return Outcome([listed or "Nothing was found."], value=pages)


def failed(code: str) -> Outcome:
    """Takes one of Anthropic's codes."""
    return Outcome([f"Error: the search failed ({code})."], code)


def check_name_is_free(names: Iterable[str]) -> None:
    if WEB_SEARCH in names:
        raise RequestError(f"the hosted search and another tool are both {WEB_SEARCH!r}", "tools")
