"""Grammars in xgrammar's notation, derived from the same format as the parser."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from toolwire.parsers.formats.spec import Format
from toolwire.parsers.grammar.output import Output, ReasoningState
from toolwire.parsers.grammar.padding import may_hold_newline
from toolwire.parsers.grammar.prose import prose
from toolwire.parsers.grammar.rules import either
from toolwire.parsers.grammar.values.literals import Values
from toolwire.parsers.grammar.values.notations import Json
from toolwire.parsers.schema.walk import Schema

__all__ = ["Answer", "Demands", "OwnTag", "ReasoningState", "structural_tag"]


@dataclass(frozen=True)
class Answer:
    """The form that an answer in text has to take."""

    kind: Literal["json", "choice", "regex", "grammar", "lark", "structural_tag"]
    value: Any
    """A JSON Schema, a list of strings, a regular expression, EBNF, Lark, or a tag as JSON text."""
    name: str | None = None
    description: str | None = None
    """These two are only shown to the model."""


@dataclass(frozen=True)
class Demands:
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    """The tools that may be called, and their arguments."""
    must_call: bool = False
    several: bool = True
    answer: Answer | None = None
    reasoning: ReasoningState = "possible"
    """Whether the prompt opened reasoning, the model may yet, or it does not reason at all."""
    strict: Collection[str] = ()
    may_call: bool = True
    """If not, the model is kept from beginning a call to the tools that it has been shown."""


class OwnTag(str):
    """A tag that is one set of rules, all made here. No client's regex or grammar is in it."""


def structural_tag(format: Format, demands: Demands) -> str:
    """An xgrammar structural tag that holds an output to the demands.

    Any schema will do. Demands that no output can meet raise ValueError.
    """
    if demands.must_call and not demands.schemas:
        raise ValueError("a call is required, but there is no tool to call")
    output = Output(format, demands.schemas, demands.strict, demands.several)
    rules, padding = output.rules, output.padding
    answer = None if demands.must_call else demands.answer

    def node(root: str) -> dict[str, Any]:
        return {"type": "grammar", "grammar": rules.ebnf(root)}

    def whole(rest: str, after_reasoning: str) -> dict[str, Any]:
        return node(output.reasoning_then(rest, after_reasoning, demands.reasoning))

    def only(node: dict[str, Any]) -> str:
        return OwnTag(_tag(node)) if rules.are_own else _tag(node)

    if answer and answer.kind == "structural_tag":
        return str(answer.value)
    if not answer and not demands.must_call:
        return only(node(output.free() if demands.may_call else prose(output)))
    padded = [output.only_calls()] if demands.schemas and demands.may_call else []
    if answer and answer.kind == "json":
        notation = Json(rules, raw_newlines=False)
        values = Values(notation, answer.value, output.budget, None, "answer")
        padded.append(f"{padding.before} {values.value((answer.value,))} {padding.after}")
    # MiniMax's template puts three newlines between reasoning and calls.
    options, after_reasoning = padded.copy(), [f'"\\n"? {option}' for option in padded]
    if answer and answer.kind == "choice":
        if not answer.value:
            raise ValueError("there is nothing to choose from")
        for newline in sorted({choice.startswith("\n") for choice in answer.value}):
            choices = rules.any_of_many(c for c in answer.value if c.startswith("\n") == newline)
            rest = rules.add(f"{choices} {padding.after_exact}")
            options.append(f"{padding.before_exact} {rest}")
            after_reasoning.append(f"{padding.between_reasoning_and_exact(newline)} {rest}")
    nodes = [whole(either(*options), either(*after_reasoning))] if options else []
    if not answer or answer.kind not in ("regex", "grammar", "lark"):
        return only(nodes[0])
    own = {"type": "grammar", "grammar": answer.value}
    if answer.kind == "lark":
        own["syntax"] = "lark"
    elif answer.kind == "regex":
        own = {"type": "regex", "pattern": answer.value}
    separator = padding.between_reasoning_and_exact(may_hold_newline(answer.kind, answer.value))
    elements = [whole(padding.before_exact, separator), own]
    nodes.append({"type": "sequence", "elements": [*elements, node(padding.after_exact)]})
    return _tag({"type": "or", "elements": nodes})


def _tag(node: dict[str, Any]) -> str:
    return json.dumps({"type": "structural_tag", "format": node})
