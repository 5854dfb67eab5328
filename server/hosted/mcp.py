"""MCP servers that a request names."""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import httpx2

from toolwire.models.request.conversation import Image, Json, PastCall
from toolwire.models.request.departures import Departure
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Notice
from toolwire.server.hosted.tools import Outcome

MCP = "mcp"
UNLISTED = Departure("left_out", MCP, "only a server's reply lists the tools of MCP servers")
"""A conversation has this until their tools have been added."""
MOST_SERVERS = 64
_MOST_NAME, _TIMED_OUT = 256, -32001
_ODD = re.compile(r"[^\w./-]")
_HEADER_NAME, _HEADER_VALUE = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII), re.compile(r"[\t -~]*")
# They would name another site or session, or change how a message is framed.
_OWN_HEADERS = {"host", "content-length", "transfer-encoding", "accept-encoding", "connection"}
_OWN_HEADERS |= {"upgrade", "mcp-session-id"}


class ListedTool(NamedTuple):
    name: str
    input_schema: Json
    description: str | None = None
    annotations: Json | None = None

    @property
    def is_read_only(self) -> bool:
        return (self.annotations or {}).get("readOnlyHint") is True


class Rule(NamedTuple):
    is_allowed: bool = True
    needs_approval: bool = False
    is_deferred: bool = False


@dataclass(frozen=True, repr=False)
class Address:
    """Both fields may hold secrets, so no error quotes them."""

    url: httpx2.URL
    headers: tuple[tuple[str, str], ...]

    @classmethod
    def read(cls, url: str, token: str, headers: Mapping[str, str], param: str) -> "Address":
        if not (parsed := _parsed(url)):
            raise RequestError(f"{param}: an MCP server needs an http or https URL", param)
        sent = {name.lower(): value.strip() for name, value in headers.items()}
        if token := token.strip():
            if "authorization" in sent:
                message = f"{param}: give a token or an Authorization header, not both"
                raise RequestError(message, param)
            sent["authorization"] = token if token[:7].lower() == "bearer " else f"Bearer {token}"
        if own := _OWN_HEADERS.intersection(sent):
            raise RequestError(f"{param}: the header {min(own)} cannot be set", param)
        if not all(_HEADER_NAME.fullmatch(k) and _HEADER_VALUE.fullmatch(sent[k]) for k in sent):
            message = f"{param}: a token or header holds a character that HTTP cannot carry"
            raise RequestError(message, param)
        return cls(parsed, tuple(sorted(sent.items())))


@dataclass(frozen=True, slots=True)
class McpServer:
    label: str
    address: Address
    rule: Callable[[ListedTool], Rule]
    param: str
    """Its place in the request."""
    named: Collection[str] = ()
    """The tools that its rules mention."""
    description: str | None = None
    listing: Sequence[ListedTool] | None = None
    """With this, the server is not asked for its tools."""


class Verdict(NamedTuple):
    """A client's answer to a call that was held, and that the model has not yet gone past."""

    call: PastCall
    is_approved: bool
    request_id: str = ""


@dataclass(frozen=True, slots=True)
class McpServers:
    servers: Sequence[McpServer]
    verdicts: Sequence[Verdict] = ()
    reports_failures: bool = False
    """Whether the dialect can say of one server that its listing failed, and still answer."""

    def __post_init__(self) -> None:
        if len(self.servers) > MOST_SERVERS:
            message = f"the request names more than {MOST_SERVERS} MCP servers"
            raise RequestError(message, self.servers[MOST_SERVERS].param, "limit_exceeded")
        uses = Counter(server.label for server in self.servers)
        for server in self.servers:
            if not server.label or uses[server.label] > 1:
                message = f"{server.param}: each MCP server needs a name of its own"
                raise RequestError(message, server.param)


class McpTool(NamedTuple):
    """As the client knows it."""

    label: str
    name: str
    approval_id: str | None = None


class Result(NamedTuple):
    text: str
    images: Sequence[str] = ()
    """Data URLs."""
    fault: Literal["tool", "protocol", "http"] | None = None
    code: int = 0

    def parts(self) -> list[str | Image]:
        images = (Image(url, is_optional=True) for url in self.images)
        return [as_error(self.text) if self.fault else self.text, *images]


@dataclass(slots=True)
class McpListing(Notice):
    server: McpServer
    tools: Sequence[ListedTool]
    error: str | None = None

    @property
    def topic(self) -> str:
        return MCP


def result_of(outcome: Outcome) -> Result:
    """Only the loop's own timeout comes without one."""
    result: Result = outcome.value or Result(str(outcome.parts[0]), (), "protocol", _TIMED_OUT)
    return result


def not_approved(cause: str) -> RequestError:
    return RequestError(f"an approval cannot be used: {cause}", "input", "invalid_approval")


def as_error(text: str) -> str:
    """No template has a flag for a failed call."""
    return text if text[:5].lower() == "error" else f"Error: {text}"


def model_name(label: str, tool: str) -> str:
    """Where a name has to be mended, a checksum keeps it apart from others."""
    name = f"{label.removesuffix('__')}__{tool}"
    if len(name) <= _MOST_NAME and not _ODD.search(name):
        return name
    checksum = zlib.crc32(name.encode(errors="surrogatepass"))
    return f"{_ODD.sub('_', name[: _MOST_NAME - 9])}_{checksum:08x}"


def any_tool_of(label: str) -> str:
    """Stands in a tool choice for the tools that are yet to be listed."""
    return f"{label}__*"


def origin_of(url: httpx2.URL | str) -> str:
    """All of a URL that may be repeated. Many services put a key in the path."""
    parsed = _parsed(url)
    return f"{parsed.scheme}://{parsed.netloc.decode()}" if parsed else ""


def _parsed(url: httpx2.URL | str) -> httpx2.URL | None:
    try:
        parsed = httpx2.URL(url)
        is_usable = parsed.scheme in ("http", "https") and parsed.host
    except (httpx2.InvalidURL, ValueError):
        return None
    return parsed if is_usable and 0 <= (parsed.port or 0) < 1 << 16 else None
