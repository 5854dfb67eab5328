"""Rewrite a tool's schema for a template that walks it, and knows no references or unions.

Only the prompt gets the result. The grammar and the final check use the original.
"""

import json
from dataclasses import replace
from typing import Any

from toolwire.models.prompt.escaping import reveal
from toolwire.models.request.conversation import Json, OfferedTool
from toolwire.parsers.schema.walk import admits_nothing, listed, named, resolve, type_of

_UNIONS = ("anyOf", "oneOf")
_DEFINITIONS = ("$defs", "definitions")
_FURTHER_SCHEMAS = ("additionalProperties", "patternProperties", "prefixItems")
# Some templates take a key of one of these names for the keyword, and skip it.
_KEYWORDS = frozenset(["description", "nullable", "properties", "required", "type"])
_MOST_REPEATS, _DEEPEST = 200, 32


def spelled_out(tool: OfferedTool, is_walked: bool) -> OfferedTool:
    """A plain schema stays as it is. If the template shows only top keys, words say the rest."""
    if not tool.parameters:
        return tool
    plain = _Speller(tool.parameters).spell(tool.parameters, ("#",))
    notes = [tool.description]
    if plain.get("description") != tool.parameters.get("description"):
        notes.append(plain.get("description"))
    if not is_walked and _says_more_than_types(plain):
        notes.append(f"Its parameters in full: {_written(tool.parameters)}")
    description = "\n".join(filter(None, notes)) or tool.description
    return replace(tool, description=description, parameters=plain)


class _Speller:
    def __init__(self, root: Json) -> None:
        self._root, self._repeats = root, 0
        self._shown: set[str] = set()

    def spell(self, node: Any, path: tuple[str, ...]) -> Json:
        """`path` has the references that are being followed."""
        if not isinstance(node, dict):
            return {}
        plain = {
            k: v for k, v in node.items() if k not in ("$ref", "allOf", *_UNIONS, *_DEFINITIONS)
        }
        if isinstance(properties := plain.get("properties"), dict):
            plain["properties"] = {key: self.spell(one, path) for key, one in properties.items()}
        if isinstance(plain.get("items"), list):
            plain["prefixItems"] = plain.pop("items")
        elif "items" in plain:
            plain["items"] = self.spell(plain["items"], path)
        for keyword in _FURTHER_SCHEMAS:
            if plain.get(keyword) and not isinstance(plain[keyword], bool):
                _note(
                    plain, f"{keyword}: {_written(self._each(keyword, plain.pop(keyword), path))}"
                )
        _plain_values(plain)
        if isinstance(reference := node.get("$ref"), str):
            _merge(plain, self._follow(reference, path))
        for part in listed(node, "allOf"):
            _merge(plain, self.spell(part, path))
        for keyword in _UNIONS:
            branches = [self.spell(b, path) for b in listed(node, keyword) if not admits_nothing(b)]
            _merge(plain, _union(branches))
        return plain

    def _each(self, keyword: str, given: Any, path: tuple[str, ...]) -> Any:
        if isinstance(given, list):
            return [self.spell(one, path) for one in given]
        if keyword == "patternProperties" and isinstance(given, dict):
            return {pattern: self.spell(one, path) for pattern, one in given.items()}
        return self.spell(given, path)

    def _follow(self, reference: str, path: tuple[str, ...]) -> Json:
        """Each definition is shown at least once, and repeats are bounded."""
        target = resolve(self._root, reference) or self._guarded_definition(reference)
        self._repeats += reference in self._shown
        is_spent = reference in self._shown and self._repeats > _MOST_REPEATS
        if not (reference in path or is_spent or len(path) > _DEEPEST):
            self._shown.add(reference)
            return self.spell(target, (*path, reference))
        kind = target.get("type") if isinstance(target, dict) else None
        shape = {"type": kind if isinstance(kind, str) else "object", "properties": {}}
        return shape | {"description": "Has the same form as the one of its kind above."}

    def _guarded_definition(self, reference: str) -> Any:
        """A definition that is named like a token has a guard in its key, but not in references."""
        group, _, name = reference.removeprefix("#/").partition("/")
        definitions = named(self._root, group).items()
        return next((schema for key, schema in definitions if reveal(key) == name), None)


def _plain_values(plain: Json) -> None:
    """Templates know one type at a time, and list allowed values only for a string."""
    if "const" in plain:
        plain["enum"] = [plain.pop("const")]
    values = listed(plain, "enum")
    given = plain.get("type") or list(dict.fromkeys(map(type_of, values)))
    if isinstance(given, list) and given:
        kinds = [kind for kind in given if kind != "null"] or ["null"]
        plain["type"] = kinds[0]
        if len(given) > 1:
            _note(plain, f"Type: {' or '.join(map(str, given))}.")
    if plain.get("type") == "string" and None in values:
        plain["enum"] = values = [value for value in values if value is not None]
    if values and plain.get("type") != "string":
        _note(plain, f"One of {_written(plain.pop('enum'))}.")


def _union(branches: list[Json]) -> Json:
    real = [branch for branch in branches if branch.get("type") != "null"]
    if len(real) == 1:
        plain = real[0]
    elif real and all(b.get("type") == "string" and b.keys() == {"type", "enum"} for b in real):
        plain = {"type": "string", "enum": [value for b in real for value in listed(b, "enum")]}
    elif real:
        plain = {"type": real[0].get("type", "object"), "description": f"One of: {_written(real)}"}
    else:
        plain = {}
    if len(real) < len(branches):
        _note(plain, "May be null.")
    return plain


def _merge(plain: Json, other: Json) -> None:
    for keyword, value in other.items():
        own = plain.setdefault(keyword, value)
        if keyword == "description" and own != value:
            _note(plain, str(value))
        elif keyword == "properties" and isinstance(own, dict) and isinstance(value, dict):
            plain[keyword] = own | {key: one for key, one in value.items() if key not in own}
        elif keyword == "required" and isinstance(own, list):
            plain[keyword] = own + [key for key in listed(other, keyword) if key not in own]


def _says_more_than_types(plain: Json) -> bool:
    return any(
        key in _KEYWORDS or one.keys() & {"enum", "items", "properties"}
        for key, one in named(plain, "properties").items()
    )


def _note(plain: Json, text: str) -> None:
    plain["description"] = f"{plain.get('description') or ''} {text}".lstrip()


def _written(value: object) -> str:
    """Without the quotes, which would be escaped again at each level of a nested union."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_written(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[ " + ", ".join(map(_written, value)) + " ]"
    return f"'{value}'" if isinstance(value, str) else json.dumps(value)
