"""Render a vendor's Jinja template as `apply_chat_template` does."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NoReturn, Protocol

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.nodes import Node, Scope
from jinja2.parser import Parser

from toolwire.models.prompt.sandbox import Sandbox
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import LoadError, first_line

Sources = str | Mapping[str, str] | list[Mapping[str, str]]
"""One template, or a named set in either of the forms that checkpoints use."""


class TemplateError(Exception):
    """The template cannot render these messages."""


@contextmanager
def failures_as_refusals() -> Iterator[None]:
    """A template is a program, and can fail like any other."""
    try:
        yield
    except Exception as error:
        raise TemplateError(first_line(error)) from error


class Template(Protocol):
    origin: str
    source: str
    """Text that shows which markers and options the template knows."""

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str: ...


class JinjaTemplate:
    origin = "a Jinja template"

    def __init__(self, sources: Sources, special_tokens: Mapping[str, Any]) -> None:
        if isinstance(sources, list):
            sources = {entry["name"]: entry["template"] for entry in sources}
        named = {"default": sources} if isinstance(sources, str) else sources
        plain = named.get("default") or named.get("tool_use") or next(iter(named.values()))
        self.source = named.get("tool_use", plain)
        self._special_tokens = dict(special_tokens)
        environment = Sandbox(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Generation]
        )
        environment.filters["tojson"] = _to_json
        environment.globals |= {"raise_exception": _raise, "strftime_now": _now}
        try:
            self._plain = environment.load(plain)
            self._with_tools = (
                self._plain if self.source == plain else environment.load(self.source)
            )
        except jinja2.TemplateSyntaxError as error:
            raise LoadError(f"the chat template, line {error.lineno}: {error.message}") from None
        self._no_tools: list[Json] | None = None
        try:
            self.render([{"role": "user", "content": "Hi."}], None, {"add_generation_prompt": True})
        except TemplateError as error:
            # One that was written for tools alone loops over them without asking.
            self._no_tools = [] if "NoneType" in str(error) else None

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        given = {
            "documents": None,
            **options,
            "messages": messages,
            "tools": tools or self._no_tools,
        }
        with failures_as_refusals():
            return (self._with_tools if tools else self._plain).render(self._special_tokens | given)


class _Generation(Extension):
    """`{% generation %}` marks text for training, and changes no prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> Node:
        next(parser.stream)
        return Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
