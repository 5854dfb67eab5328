"""Expressions for a format's own markup."""

from collections.abc import Mapping

from toolwire.parsers.formats.patterns import NAME, Gap, Markup, Pattern
from toolwire.parsers.grammar.rules import EMPTY, Rules, any_literal, either, literal

_SLOTS = {
    "id": "[A-Za-z0-9_]{1,24}",
    "index": "[0-9]{1,5}",
    "number": "[0-9]{1,5}",
    "header": EMPTY,
}


def exact(pattern: Pattern) -> Pattern:
    """With its whitespace only as it is written, for where any more would join a value."""
    return tuple(Markup(p.written, (p.written,)) if isinstance(p, Gap) else p for p in pattern)


def markup(rules: Rules, pattern: Pattern, slots: Mapping[str, str] | None = None) -> str:
    """A pattern in any of its spellings, with an expression in each slot."""
    expressions = []
    for part in pattern:
        if isinstance(part, Markup):
            expressions.append(any_literal(part.spellings))
        elif isinstance(part, Gap):
            expressions.append(
                f"{literal(part.written[0])} {rules.gap}" if part.required else rules.gap
            )
        else:
            expressions.append((slots or {}).get(part.name) or rules.add(_SLOTS[part.name]))
    return " ".join(expressions) or EMPTY


def markup_after_name(rules: Rules, pattern: Pattern, slots: Mapping[str, str]) -> str:
    """A spelling that would join the name, as `json` for `<|constrain|>json`, needs its gap."""
    match pattern:
        case (Gap(written, required=False) as gap, Markup(_, spellings), *rest) if written:
            joining = tuple(s for s in spellings if s and NAME.fullmatch(s[0]))
            if joining and (others := tuple(s for s in spellings if s not in joining)):
                apart = Gap(written, required=True), Markup("", joining)
                starts = either(markup(rules, (gap, Markup("", others))), markup(rules, apart))
                return f"{starts} {markup(rules, tuple(rest), slots)}"
    return markup(rules, pattern, slots)
