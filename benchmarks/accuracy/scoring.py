"""What one reply adds to each count of the report."""

import json
import re
from collections import Counter

from jsonschema import Draft202012Validator

from benchmarks.accuracy.matching import correct
from benchmarks.accuracy.questions import Json, Question
from benchmarks.accuracy.results import Reply

UNDECLARED, UNPARSED, OFF_SCHEMA = "undeclared name", "not a JSON object", "breaks the schema"
FAULTS = (UNDECLARED, UNPARSED, OFF_SCHEMA, "leaked markup", "cut short", "request failed")

MARKUP = re.compile(
    r"""
      </?(?:\w+:)?(?:tool_calls?|function_calls?|invoke|think)\b
    | <function=
    | <[|｜][^<>\s]+>
    | \[TOOL_CALLS\]
    | \bfunctools\[
    """,
    re.VERBOSE,
)


def score(question: Question, reply: Reply) -> Counter[str]:
    calls = [(call["name"], _parse(call["arguments"])) for call in reply.calls]
    counts = Counter(_verdict(question, name, arguments) for name, arguments in calls)
    counts.update(
        {
            "questions": 1,
            "calls": len(calls),
            "correct": not reply.error and correct(question, calls),
            "leaked markup": _leaks(question, reply.content),
            "cut short": reply.finish == "length",
            "request failed": bool(reply.error),
        }
    )
    return +counts


def _parse(arguments: str) -> Json | None:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not JSON")

    try:
        parsed = json.loads(arguments, parse_constant=refuse)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _verdict(question: Question, name: str, arguments: Json | None) -> str:
    if name not in question.functions:
        return UNDECLARED
    if arguments is None:
        return UNPARSED
    validator = Draft202012Validator(question.functions[name]["parameters"])
    return "valid" if validator.is_valid(arguments) else OFF_SCHEMA


def _leaks(question: Question, content: str) -> bool:
    """Is there a family's marker in the text, or an unmarked call in JSON or Python syntax?"""
    names = "|".join(map(re.escape, question.functions))
    bare_call = rf'"name":\s*"(?:{names})"|\[(?:{names})\('
    return bool(MARKUP.search(content) or re.search(bare_call, content))
