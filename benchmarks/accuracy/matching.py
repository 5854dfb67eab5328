"""BFCL's AST rules for Python functions: are these the calls that the question wants?

An answer lists the accepted values of each argument, and "" among them makes it optional. The
rules are BFCL's even where they are uneven, so that "correct" means what it means there.
"""

import re
from typing import Any

from benchmarks.accuracy.questions import Json, Question

PYTHON_TYPES = {
    "array": list,
    "boolean": bool,
    "integer": int,
    "number": float,
    "object": dict,
    "string": str,
}


def correct(question: Question, calls: list[tuple[str, Json | None]]) -> bool:
    """Each wanted call is made once, in any order, and no other. None: unreadable arguments."""
    unmatched = list(calls)
    for wanted, answer in question.expected:
        schema = question.functions[wanted]["parameters"]
        for index, (name, arguments) in enumerate(unmatched):
            if name == wanted and arguments is not None and _call(arguments, schema, answer):
                del unmatched[index]
                break
        else:
            return False
    return not unmatched


def _call(arguments: Json, schema: Json, answer: Json) -> bool:
    properties = schema["properties"]
    return (
        set(schema["required"]) <= arguments.keys() <= properties.keys()
        and _has_keys(arguments, answer)
        and all(_value(value, properties[key], answer[key]) for key, value in arguments.items())
    )


def _has_keys(given: Json, answer: Json) -> bool:
    needed = {key for key, accepted in answer.items() if "" not in accepted}
    return needed <= given.keys() <= answer.keys()


def _value(value: Any, schema: Json, accepted: list[Any]) -> bool:
    declared = _declared_type(schema)
    if declared is float and type(value) is int:
        value = float(value)
    if type(value) not in (declared, _answer_type(accepted, declared)):
        return False
    if declared is list and type(value) is list and not _items_typed(value, schema, accepted):
        return False
    if _answer_type(accepted, declared) is not declared:
        return value in accepted  # Such as the name of a variable, which must match to the letter.
    if declared is dict:
        return any(_dict(value, option) for option in accepted)
    if declared is list and _declared_type(schema["items"]) is dict:
        return any(len(value) == len(each) and all(map(_dict, value, each)) for each in accepted)
    if declared is list:
        return _loose_all(value) in map(_loose_all, accepted)
    return _loose(value) in _loose_all(accepted)


def _items_typed(items: list[Any], schema: Json, accepted: list[Any]) -> bool:
    declared = _declared_type(schema["items"])
    return any(
        type(option) is not list
        or {type(item) for item in items} <= {declared, _answer_type(option, declared)}
        for option in accepted
    )


def _dict(given: Any, answer: Any) -> bool:
    return (
        type(given) is type(answer) is dict
        and _has_keys(given, answer)
        and all(_loose(value) in _loose_all(answer[key]) for key, value in given.items())
    )


def _declared_type(schema: Json) -> type:
    return PYTHON_TYPES[schema.get("type", "string")]


def _answer_type(accepted: list[Any], default: type) -> type:
    return next((type(option) for option in accepted if option != ""), default)


def _loose(value: Any) -> Any:
    """Text without its case, spaces and light punctuation."""
    if not isinstance(value, str):
        return value
    return re.sub(r"[-_ ,./*^]", "", value).lower().replace("'", '"')


def _loose_all(values: list[Any]) -> list[Any]:
    return [_loose(value) for value in values]
