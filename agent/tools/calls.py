"""A call, its result, and the error that takes a result's place."""

import json
import logging
import uuid
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, NoReturn

from toolwire.agent.tools.images import ToolImage

Json = dict[str, Any]
log = logging.getLogger("toolwire.agent")


def now() -> datetime:
    return datetime.now(UTC)


def new_call_id() -> str:
    return f"call_{uuid.uuid4().hex[:24]}"


def as_text(value: Any) -> str:
    """A string as it is and any other value as JSON, less what UTF-8 cannot carry."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[cut: {len(text) - limit} more characters]"


def read_arguments(text: str) -> Any:
    """The value of a call's argument text, or the text itself where it is not JSON."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        return json.loads(text, parse_constant=refuse) if text.strip() else {}
    except (ValueError, RecursionError):
        return text


class ToolError(Exception):
    """What went wrong with a call or a run. A tool may raise it to choose the code."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    def to_dict(self) -> Json:
        return {"code": self.code, "message": self.message}


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any = field(default_factory=dict)
    id: str = field(default_factory=new_call_id)
    raw: str = ""
    created_at: datetime = field(default_factory=now)


@dataclass(frozen=True)
class ToolResult:
    tool_call_id: str
    name: str
    result: Any = None
    error: ToolError | None = None
    started_at: datetime = field(default_factory=now)
    ended_at: datetime = field(default_factory=now)
    images: tuple[ToolImage, ...] = ()

    @property
    def success(self) -> bool:
        return self.error is None

    @property
    def content(self) -> str:
        """What the model is told."""
        return as_text({"error": self.error.to_dict()} if self.error else self.result)

    def cut(self, limit: int) -> "ToolResult":
        if self.error:
            message = shorten(self.error.message, limit)
            return replace(self, error=ToolError(self.error.code, message))
        text = self.content
        return replace(self, result=shorten(text, limit)) if len(text) > limit else self
