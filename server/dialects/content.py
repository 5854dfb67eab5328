"""What every dialect does with content and tools that a text model cannot take."""

import logging
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.body import Body

logger = logging.getLogger(__name__)

LEFT_OUT_HEADER = "x-toolwire-left-out"
_TEXT_TYPES = frozenset(["text", "input_text", "output_text", "refusal"])
_MAX_REPORTED = 20


class Part(Body):
    type: str = "text"
    text: str = ""
    refusal: str = ""


def text_of(content: str | Sequence[Part | str], field: str, is_result: bool = False) -> str:
    """An image in a result becomes a note. A refusal would also fail every later turn."""
    if isinstance(content, str):
        return content
    texts = []
    for index, part in enumerate(content):
        if isinstance(part, str):
            texts.append(part)
        elif part.type in _TEXT_TYPES:
            texts.append(part.text or part.refusal)
        elif is_result:
            texts.append(f"[{part.type:.60} left out: this model reads only text]")
        else:
            raise unsupported(part.type, f"{field}[{index}]")
    return "\n".join(texts)


def unsupported(kind: str, place: str) -> RequestError:
    message = f"{place}: {kind!r:.60} is not supported; only text is served, no images or files"
    return RequestError(message, place, "unsupported_content")


def forced_hosted(kind: str) -> RequestError:
    message = f"tool_choice demands the hosted tool {kind!r:.60}, which this server cannot run"
    return RequestError(message, "tool_choice", "unsupported_tool")


def report_left_out(kinds: Iterable[str]) -> dict[str, str]:
    """Log the hosted tools that a request named, and give the header that tells its client."""
    distinct = list(dict.fromkeys(kinds))[:_MAX_REPORTED]
    if not distinct:
        return {}
    listed = ", ".join(quote(kind[:60], errors="replace") for kind in distinct)
    logger.warning("Left out hosted tools, which this server cannot run: %s", listed)
    return {LEFT_OUT_HEADER: listed}
