"""A custom tool takes free text. To the model it is a function with one string argument."""

import json
import re
from typing import Literal

from toolwire.models.request.conversation import Json, OfferedTool
from toolwire.server.dialects.shared.body import Body

INPUT = "input"

_OPENING = re.compile(rf'\s*\{{\s*"{INPUT}"\s*:\s*"')
_LONGEST_OPENING = 200
_HIGH = "[dD][89abAB]"
_WHOLE_CHARACTERS = re.compile(
    rf'(?:[^"\\]+|\\[^u]|\\u(?!{_HIGH})....|\\u{_HIGH}..\\u(?!{_HIGH})....)*'
)


class TextGrammarFields(Body):
    syntax: Literal["lark", "regex"] = "lark"
    definition: str = ""


def custom_tool(name: str, description: str | None, form: TextGrammarFields | None) -> OfferedTool:
    text: Json = {"type": "string", "description": "The tool's whole input, as plain text."}
    if form:
        text["description"] += f" It follows this {form.syntax} grammar:\n{form.definition}"
    schema: Json = {"type": "object", "properties": {INPUT: text}, "required": [INPUT]}
    grammar = (form.syntax, form.definition) if form else None
    return OfferedTool(name, description, schema | {"additionalProperties": False}, True, grammar)


class FreeText:
    """Takes a call's arguments as they come, and gives the text inside."""

    def __init__(self) -> None:
        self._unread, self._is_inside, self._given = "", False, 0
        self._pieces: list[str] = []

    def feed(self, arguments: str) -> str:
        self._pieces.append(arguments)
        self._unread += arguments
        if not self._is_inside:
            if not (opening := _OPENING.match(self._unread, 0, _LONGEST_OPENING)):
                return ""
            self._unread, self._is_inside = self._unread[opening.end() :], True
        found = _WHOLE_CHARACTERS.match(self._unread)
        assert found
        self._unread = self._unread[found.end() :]
        text: str = json.loads(f'"{found[0]}"', strict=False)
        self._given += len(text)
        return text

    def finish(self) -> tuple[str, str]:
        """The whole text, and the end of it that `feed` has not given."""
        text: str = json.loads("".join(self._pieces))[INPUT]
        return text, text[self._given :]
