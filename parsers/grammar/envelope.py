"""The rule for the members of a JSON object that holds a call's name and arguments."""

import json
from collections.abc import Mapping

from toolwire.parsers.formats.envelope import ARGUMENTS, COUNTERS, ID, NAME, Envelope
from toolwire.parsers.grammar.rules import Rules, any_literal, either, literal, optional
from toolwire.parsers.grammar.values.notations import Json
from toolwire.parsers.grammar.values.numbers import integers

_WORD = '"\\"" [A-Za-z0-9_-]{1,40} "\\""'
_COUNT = integers(0, 99_999)


def envelope_members(rules: Rules, envelope: Envelope, arguments: Mapping[str, str]) -> str:
    """In the envelope's own order. Members that are neither name nor arguments may be left out."""
    colon, comma = (rules.add(f'{rules.space} "{mark}" {rules.space}') for mark in ":,")
    keys = any_literal(json.dumps(key) for key in envelope.arguments_keys or [""])

    def member(key: str, value: str, name: str = "") -> str:
        if value == ARGUMENTS:
            written = Json(rules).constant(name) if key == NAME else keys
            return f"{written} {colon} {arguments[name]}"
        known = {ID: _WORD, **dict.fromkeys(COUNTERS, _COUNT)}
        known |= {f'"{counter}"': _WORD for counter in COUNTERS}
        known[NAME] = Json(rules).constant(name)
        other = _WORD if "{" in value else literal(value)
        return f"{literal(key)} {colon} {known.get(value, other)}"

    members = envelope.members
    places = [at for at, (_, value) in enumerate(members) if value in (NAME, ARGUMENTS)]
    before, after = members[: places[0]], members[places[-1] + 1 :]
    core = members[places[0] : places[-1] + 1]
    if envelope.name_key and (usual := [k for k in ("type", "id") if k not in envelope.keys]):
        extra = rules.add(f"{any_literal(map(json.dumps, usual))} {colon} {_WORD}")
        first, last = [optional(f"{extra} {comma}")], [optional(f"{comma} {extra}")]
    else:
        first, last = [], []
    first += [optional(f"{member(*one)} {comma}") for one in before]
    last[:0] = [optional(f"{comma} {member(*one)}") for one in after]

    def rest_of_call(name: str) -> str:
        """From the first member's value on, so that all tools share its key."""
        whole = f" {comma} ".join(member(*one, name) for one in core)
        return whole.removeprefix(shared)

    shared = f"{literal(core[0][0])} {colon} " if core[0][1] == NAME else ""
    return " ".join([*first, shared, rules.add(either(*map(rest_of_call, arguments))), *last])
