"""Take apart the patterns of a call and of a tagged argument. An error names the broken rule."""

import itertools
from collections.abc import Sequence

from toolwire.parsers.formats.patterns import (
    NAME,
    Gap,
    Markup,
    Part,
    Pattern,
    Slot,
    compile_pattern,
    join,
    opener,
    solid,
    split,
    write_pattern,
)
from toolwire.parsers.formats.spec import Parameter, Values

GAP = (Gap(),)
Aliases = Sequence[Sequence[str]]


def compile_call(text: str, values: Values, aliases: Aliases) -> tuple[Pattern, Pattern, bool]:
    """What stands before and after the arguments, and whether an object holds them."""
    in_object = "{object}" in text
    if not in_object and "{arguments}" not in text:
        raise ValueError("needs {name} and {arguments}, or {object} for JSON that holds both")
    if in_object and values != "json":
        raise ValueError('{object} needs values = "json"')
    slots = ["object" if in_object else "arguments", "name", "id", "index", "number", "header"]
    pattern = compile_pattern(text, slots, aliases)
    head, tail = split(pattern, slots[0])
    if not in_object and Slot("name") not in head:
        if values != "json" or Slot("name") not in tail:
            raise ValueError("needs {name} before {arguments}, or after them if they are JSON")
        if not opener(split(tail, "name")[1]):
            raise ValueError("needs a marker after a {name} that follows the arguments")
    if Slot("header") in tail:
        raise ValueError("{header} cannot follow the arguments")
    if solid(tail) and not opener(tail):
        raise ValueError("needs a marker between the arguments and the slot after them")
    _check_words(pattern)
    spaced = head and values in ("json", "tags")
    has_tail = solid(tail) if values == "tags" else tail
    return join(head, GAP) if spaced else head, join(GAP, tail) if has_tail else (), in_object


def compile_parameter(text: str, aliases: Aliases) -> Parameter:
    slots = ["key", "value", "string", "type", "header"]
    head, tail = split(compile_pattern(text, slots, aliases), "value")
    if Slot("key") not in head:
        raise ValueError("needs {key} before {value}")
    match split(head, "key")[1]:
        case [Gap(space)] if space:  # Its first character is then the marker that ends the key.
            mark = Markup(space[0], ("\r\n", "\n") if space[0] == "\n" else (space[0],))
            head = (*head[:-1], mark, *([Gap(space[1:])] if space[1:] else []))
        case after_key if not opener(after_key):
            raise ValueError("needs a marker or whitespace after {key}")
    if any(isinstance(part, Slot) and part.name != "key" for part in tail):
        raise ValueError("only markers and {key} may follow {value}")
    closer = solid(tail)
    if closer and not (opener(closer) and opener(closer[-1:])):
        raise ValueError("a {key} after {value} needs a marker on each side")
    first = tail.index(closer[0]) if closer else len(tail)
    last = len(tail) - bool(closer and isinstance(tail[-1], Gap))
    framed = isinstance(head[-1], Gap)
    return Parameter(
        head=head[:-1] if framed else head,
        before=write_pattern(head[-1:]) if framed else "",
        after=write_pattern(tail[:first]),
        closer=_as_one(tail[first:last]),
        spacing=write_pattern(tail[last:]),
    )


def marked(pattern: Pattern) -> Pattern:
    if not opener(pattern) or not opener(solid(pattern)[-1:]):
        raise ValueError("must begin and end with a marker")
    return pattern


def _check_words(pattern: Pattern) -> None:
    for pair in itertools.pairwise(pattern):
        match pair:
            case Slot("name" | "id" as slot), Markup(text) if NAME.fullmatch(text[0]):
                raise ValueError(
                    f"{text!r} would be read as part of {{{slot}}}, which may hold letters, "
                    "digits, _, - and .; put a space or other punctuation between them"
                )


def _as_one(closer: Pattern) -> Markup:
    """Several markers as one, with or without the line breaks between them."""

    def spellings(part: Part) -> tuple[str, ...]:
        if isinstance(part, Gap):
            return (part.written, "") if "\n" in part.written else (part.written,)
        return part.spellings if isinstance(part, Markup) else ("{key}",)

    each = map("".join, itertools.product(*map(spellings, closer)))
    return Markup(write_pattern(closer, {"key": "{key}"}), tuple(each) if closer else ())
