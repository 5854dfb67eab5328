"""The JSON object that holds a call's name and arguments, such as `{"name": ..., "args": ...}`."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

NAME, ARGUMENTS, ID = '"{name}"', "{arguments}", '"{id}"'
COUNTERS = ("{index}", "{number}")
_SLOT = re.compile(r'"\{name\}"|\{(?:arguments|id|index|number)\}')
_STRING = r'"(?:[^"\\]|\\.)*"'
_MEMBER = re.compile(rf"\s*({_STRING})\s*:\s*({_STRING}|\{{[a-z]+\}}|[\w.-]+)\s*[,}}]")


@dataclass(frozen=True)
class Envelope:
    text: str
    """As it is written, with slots."""

    @classmethod
    def usual(cls, arguments_key: str) -> "Envelope":
        return cls(f'{{"name": {NAME}, "{arguments_key}": {ARGUMENTS}}}')

    @cached_property
    def members(self) -> tuple[tuple[str, str], ...]:
        """Each key and value as JSON text or a slot."""
        return tuple(_MEMBER.findall(self.text))

    @cached_property
    def name_key(self) -> str | None:
        """None if the name is itself the key of the arguments."""
        return self._key_of(NAME)

    @cached_property
    def arguments_keys(self) -> tuple[str, ...]:
        """Its own key first, and then those that models put in its place."""
        others = (key for key in ("arguments", "parameters") if key not in self.keys)
        return (str(self._key_of(ARGUMENTS)), *others) if self.name_key else ()

    @cached_property
    def id_key(self) -> str:
        return self._key_of(ID) or "id"

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(json.loads(key) for key, _ in self.members if key != NAME)

    @property
    def is_compact(self) -> bool:
        return f":{ARGUMENTS}" in self.text

    def write(self, slots: dict[str, str]) -> str:
        """`slots` has the arguments as JSON text."""
        filled = slots | {"name": json.dumps(slots["name"], ensure_ascii=False)}
        return _SLOT.sub(lambda slot: filled[slot[0].strip('"{}')], self.text)

    def check(self) -> None:
        sample = {"name": "a", "arguments": "{}", "id": "b", "index": "0", "number": "1"}
        try:
            is_flat = len(json.loads(self.write(sample))) == len(self.members)
        except (ValueError, TypeError, RecursionError):
            is_flat = False
        if not is_flat or not self.text.startswith("{") or not self.text.endswith("}"):
            raise ValueError(f"must be one flat JSON object, like {self.usual('args').text}")
        values = [value for _, value in self.members]
        if values.count(ARGUMENTS) != 1 or self.text.count(ARGUMENTS) != 1:
            raise ValueError(f"needs {ARGUMENTS} exactly once, as a value without quotes")
        if self.text.count("{name}") != 1 or not (
            NAME in values or (NAME, ARGUMENTS) in self.members
        ):
            raise ValueError(f"needs {NAME} exactly once, as a value or as the arguments' key")

    def _key_of(self, slot: str) -> str | None:
        return next((json.loads(key) for key, value in self.members if value == slot), None)
