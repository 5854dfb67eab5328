"""What one typed answer adds to each count of the report."""

import json
from collections import Counter
from typing import Any

import jsonschema_rs
from openai import pydantic_function_tool

from benchmarks.accuracy.results import REFUSED, Reply
from benchmarks.accuracy.typed_questions import TypedQuestion

FAULTS = ("invalid answer", "answer refused", "answer cut short", "answer's request failed")
INVALID, ERROR, CUT, FAILED = FAULTS


def score(question: TypedQuestion, reply: Reply) -> Counter[str]:
    if fault := FAILED if reply.error else {REFUSED: ERROR, "length": CUT}.get(reply.finish):
        return Counter(["questions", fault])
    try:
        given = _read(question, reply.content)
    except ValueError:
        return Counter(["questions", INVALID])
    right = all(_loose(given[key]) == _loose(value) for key, value in question.expected.items())
    return +Counter(questions=1, correct=int(right))


def _read(question: TypedQuestion, text: str) -> dict[str, Any]:
    """Raises ValueError unless both the schema that the SDK sent and the model admit the text."""
    sent = pydantic_function_tool(question.model)["function"]["parameters"]
    value = json.loads(text, object_pairs_hook=_without_repeats)
    jsonschema_rs.validate(dict(sent), value, validate_formats=True)
    return question.model.model_validate_json(text).model_dump()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return value


def _loose(value: Any) -> Any:
    """Text without its case and outer spaces."""
    if isinstance(value, dict):
        return {key: _loose(item) for key, item in value.items()}
    if isinstance(value, list | set):
        return type(value)(map(_loose, value))
    return value.strip().casefold() if isinstance(value, str) else value
