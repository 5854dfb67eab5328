"""A custom tool takes free text. To the model it is a function with one string argument."""

import json
import re

INPUT = "input"

_OPENING = re.compile(rf'\s*\{{\s*"{INPUT}"\s*:\s*"')
_LONGEST_OPENING = 200
_HIGH = "[dD][89abAB]"
_WHOLE_CHARACTERS = re.compile(
    rf'(?:[^"\\]+|\\[^u]|\\u(?!{_HIGH})....|\\u{_HIGH}..\\u(?!{_HIGH})....)*'
)


class FreeText:
    """Takes a call's arguments as they come, and gives the text inside."""

    def __init__(self) -> None:
        self._unread, self._is_inside, self._given = "", False, 0

    def feed(self, arguments: str) -> str:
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

    def finish(self, arguments: str) -> tuple[str, str]:
        """From all the arguments: the whole text, and the end of it that `feed` has not given."""
        text: str = json.loads(arguments)[INPUT]
        return text, text[self._given :]
