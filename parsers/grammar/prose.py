"""The rules for an output that may not call: any text in which no call begins.

A model that has written a call's marker has nothing else to say. So the marker itself is kept out,
unless a sentence mentions it or code quotes it.
"""

import re
from collections.abc import Mapping, Sequence

from toolwire.parsers.formats.patterns import opener
from toolwire.parsers.formats.spec import Format
from toolwire.parsers.grammar.calls import NAME_PREFIX
from toolwire.parsers.grammar.code import CodeRules
from toolwire.parsers.grammar.output import Output
from toolwire.parsers.grammar.rules import (
    EMPTY,
    WHITESPACE,
    Rules,
    either,
    literal,
    none_of,
    one_of,
)

_BEFORE_MENTION, _AFTER_MENTION = " \"'(", ".,;:!?)\"'"
_HEADER = re.compile(r".*>\w* \w")
"""Where a header goes on to name its recipient, the model has made up its mind."""


def prose(output: Output) -> str:
    rules, format = output.rules, output.format
    text, beginning = rules.reserve(), rules.reserve()
    triggers = output.triggers(text, may_end=True)
    starts: list[str] = []
    for calls in output.calls:
        if not calls.dialect.at_start:
            triggers.add(calls, EMPTY)
        for start in calls.first_openers() if calls.dialect.at_start else ():
            names = calls.arguments if _is_in_prose(start, format) else [""]
            starts += [start + name[:NAME_PREFIX] for name in names]
    markers, begun = _call_markers(format), (*triggers.found, *triggers.impossible)
    banned = [*markers, *(seen for seen in begun if not seen.startswith((*markers, "```")))]
    closed = [f"{literal(closer)} {beginning}" for closer in output.closers]
    code = output.code(CodeRules(rules, text, {}, (), closed))
    watched = _mentions(rules, markers, text) | code | dict.fromkeys(output.closers, beginning)
    rules.define(text, rules.text(watched, banned))
    if not starts:
        return rules.define(beginning, text)
    after = _after_one_character(rules, banned, text, code) | dict.fromkeys(WHITESPACE, beginning)
    return rules.define(beginning, rules.unlike(starts, text, after))


def _call_markers(format: Format) -> list[str]:
    """The openers that can begin nothing but a call."""
    dialects = (d for d in format.dialects if not (d.at_start or d.declared_only))
    openers = (marker for dialect in dialects for marker in dialect.openers)
    markers = (header[0] if (header := _HEADER.match(marker)) else marker for marker in openers)
    return [m for m in dict.fromkeys(markers) if not (m[0].isalnum() or _is_in_prose(m, format))]


def _is_in_prose(markup: str, format: Format) -> bool:
    blocks = filter(None, [*format.reasoning, format.answer])
    patterns = [*format.ignore, *(p for block in blocks for p in (block.open, block.close))]
    return any(markup in spelling for pattern in patterns for spelling in opener(pattern))


def _mentions(rules: Rules, markers: Sequence[str], text: str) -> dict[str, str]:
    """These fire one character before the marker would be refused."""
    spaced = rules.spaced_text("<[{", text)
    sentence = either(f"{one_of(_AFTER_MENTION)} {text}", f'" " {spaced}', EMPTY)
    return {
        before + marker[:-1]: rules.add(
            either(f"{literal(marker[-1])} {sentence}", f"{none_of(marker[-1])} {text}", EMPTY)
        )
        for marker in markers
        for before in _BEFORE_MENTION * (marker[-1] in ">]")
    }


def _after_one_character(
    rules: Rules, banned: Sequence[str], text: str, code: Mapping[str, str]
) -> dict[str, str]:
    """Telling text from a first call takes a character, which may begin what `text` watches for."""
    firsts = {first: rules.reserve() for first in sorted({seen[0] for seen in banned})}
    after = firsts | {mark: rule for mark, rule in code.items() if len(mark) == 1}
    for first, name in firsts.items():
        rules.define(name, rules.unlike([s[1:] for s in banned if s[0] == first], text, after))
    return after
