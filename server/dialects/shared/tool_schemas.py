"""Short ways to write the schemas of the tools that vendors define."""

from collections.abc import Mapping

from toolwire.models.request.conversation import Json


def text(description: str) -> Json:
    return {"type": "string", "description": description}


def texts(description: str) -> Json:
    return {"type": "array", "items": {"type": "string"}, "minItems": 1, "description": description}


def integer(description: str) -> Json:
    return {"type": "integer", "description": description}


def integers(description: str, count: int) -> Json:
    sized = {"type": "array", "minItems": count, "maxItems": count}
    return sized | {"items": {"type": "integer"}, "description": description}


def shaped(properties: Json, *required: str) -> Json:
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return schema | {"additionalProperties": False}


def one_of(switch: str, cases: Mapping[str, str], keys: Json) -> Json:
    """For a tool with several operations. Each lists its keys, with a ? after an optional one."""
    used = {key.rstrip("?") for listed in cases.values() for key in listed.split()}
    usage = ", ".join(f"{case}({', '.join(listed.split())})" for case, listed in cases.items())
    choice = text(f"With the keys that each takes: {usage}.") | {"enum": list(cases)}
    by_needs: dict[tuple[str, ...], list[str]] = {}
    for case, listed in cases.items():
        needs = tuple(key for key in listed.split() if not key.endswith("?"))
        by_needs.setdefault(needs, []).append(case)
    branches = [
        {"properties": {switch: {"enum": alike}}, "required": list(needs)}
        for needs, alike in by_needs.items()
    ]
    properties = {switch: choice} | {key: keys[key] for key in keys if key in used}
    return shaped(properties, switch) | {"anyOf": branches}
