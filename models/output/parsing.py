"""Choose the parser for a request's output."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from toolwire.models.encoding.raw_prompts import Unparsed
from toolwire.models.options import ParserFactory
from toolwire.models.output.continuation import Continuation
from toolwire.models.request.request import Request
from toolwire.parsers import Format, OutputParser, Parser

NewParser = Callable[[bool], OutputParser]
"""Takes whether the output begins in reasoning."""


@dataclass(frozen=True)
class Parsers:
    format: Format
    operators_own: ParserFactory | None

    def for_output(self, request: Request) -> NewParser:
        if request.plain:
            return lambda _: Unparsed()
        new_parser = self._new(request, request.may_call)
        goes_on = request.conversation.ending == "continue" and not request.is_exact
        return partial(Continuation, new_parser) if goes_on else new_parser

    def for_history(self, request: Request) -> NewParser:
        return self._new(replace(request, answer=None), may_call=True)

    def _new(self, request: Request, may_call: bool) -> NewParser:
        tools = [tool.definition() for tool in request.conversation.tools]
        if self.operators_own and may_call:
            return partial(self.operators_own, tools)
        # A formatted answer may quote a marker, unless the client's own tag describes the calls.
        after_text = request.answer_kind in (None, "structural_tag")
        return partial(
            Parser,
            self.format,
            tools,
            calls=may_call,
            calls_after_text=after_text,
            exact_text=request.is_exact,
        )
