"""Grammars for xgrammar, derived from the same format as the parser."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from toolwire.parsers.grammar.notations import Json
from toolwire.parsers.grammar.output import Output
from toolwire.parsers.grammar.rules import EMPTY, any_literal, either
from toolwire.parsers.grammar.values import Values
from toolwire.parsers.schema import Schema
from toolwire.parsers.spec import Format

ReasoningState = Literal["open", "possible", "none"]


@dataclass(frozen=True)
class Answer:
    """The form that an answer in text has to take."""

    kind: Literal["json", "choice", "regex", "grammar", "structural_tag"]
    value: Any
    """A JSON Schema, a list of strings, a regular expression, EBNF, or a whole tag as JSON text."""


@dataclass(frozen=True)
class Demands:
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    """The tools that may be called, and their arguments."""
    must_call: bool = False
    several: bool = True
    answer: Answer | None = None
    reasoning: ReasoningState = "possible"
    """Whether the prompt opened reasoning, or the model may yet."""


def structural_tag(format: Format, demands: Demands) -> str:
    """An xgrammar structural tag that holds an output to the demands.

    Any schema will do. Demands that no output can meet raise ValueError.
    """
    if demands.must_call and not demands.schemas:
        raise ValueError("a call is required, but there is no tool to call")
    output = Output(format, demands.schemas, demands.several)
    rules, answer = output.rules, None if demands.must_call else demands.answer

    def node(root: str) -> dict[str, Any]:
        return {"type": "grammar", "grammar": rules.ebnf(root)}

    def after_reasoning(rest: str) -> dict[str, Any]:
        is_open, may_open = demands.reasoning == "open", demands.reasoning == "possible"
        return node(output.reasoning_then(rest, is_open, may_open))

    if answer and answer.kind == "structural_tag":
        return str(answer.value)
    if not answer and not demands.must_call:
        return _tag(node(output.free()))
    options = [output.only_calls()] if demands.schemas else []
    if answer and answer.kind == "json":
        values = Values(Json(rules, raw_newlines=False), answer.value, output.budget, None)
        options.append(f"{output.filler} {values.value((answer.value,))} {output.filler}")
    if answer and answer.kind == "choice":
        if not answer.value:
            raise ValueError("there is nothing to choose from")
        options.append(f"{output.filler} {any_literal(answer.value)} {output.filler}")
    nodes = [after_reasoning(either(*options))] if options else []
    if answer and answer.kind in ("regex", "grammar"):
        key = "pattern" if answer.kind == "regex" else "grammar"
        wrapper = output.filler if format.ignore or format.answer else EMPTY
        elements = [after_reasoning(wrapper), {"type": answer.kind, key: answer.value}]
        nodes.append({"type": "sequence", "elements": [*elements, node(wrapper)]})
    return _tag({"type": "or", "elements": nodes})


def _tag(node: dict[str, Any]) -> str:
    return json.dumps({"type": "structural_tag", "format": node})
