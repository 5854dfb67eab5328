"""Lists of items, and of members: in any order in a call, and as declared in an answer."""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from toolwire.parsers.grammar.rules import EMPTY, Rules, either
from toolwire.parsers.schema.shapes import Schemas

MAX_TRACKED = 4
"""Up to this many keys are tracked one by one. Each one more doubles the rules."""

Tracking = Literal["each", "count"]
"""How required keys are made sure of. Counted, one may stand twice in place of another."""


def ordered_members(
    rules: Rules, members: Sequence[tuple[str, bool]], other: str | None, comma: str
) -> str:
    """`members` has each one's rule, and whether it is required. `other` may stand anywhere."""
    loop = rules.add(f"({comma} {other})*") if other else ""
    first, later = EMPTY, EMPTY  # What is left if no member has been written yet, and if one has.
    for member, is_required in reversed(members):
        rest = rules.add(f"{member} {loop} {later}")
        first = rest if is_required else rules.add(either(rest, first))
        later = rules.add(either(f"{comma} {rest}", *[later] * (not is_required)))
    return either(first, *([f"{other} {loop} {later}"] if other else []))


def item_list(
    rules: Rules,
    schemas: tuple[list[Schemas], Schemas],
    counts: tuple[int, int | None],
    item: Callable[[Schemas], str],
    comma: str,
    max_count: int,
) -> str:
    """`schemas` are as `Shape.items` gives them. Bounds beyond `max_count` are left out."""
    (firsts, others), (least, most) = schemas, counts
    if False in others:
        most = min(len(firsts), len(firsts) if most is None else most)
    most = None if most is None or most > max_count else most
    least = min(least, max_count if most is None else most)
    items, body = [*map(item, firsts or [others])][:most], EMPTY
    if most != len(items):
        more = rules.add(f"{comma} {item(others)}")
        limit = "" if most is None else most - len(items)
        body = f"{more}{{{max(least - len(items), 0)},{limit}}}"
    for position, one in reversed(list(enumerate(items))):
        body = f"{comma if position else ''} {one} {body}"
        body = rules.add(body if position < least else either(EMPTY, body))
    return body


def distinct_items(rules: Rules, items: Sequence[str], least: int, most: int, comma: str) -> str:
    """Each of a few items at most once, in any order."""

    @functools.cache
    def after(left: tuple[str, ...]) -> str:
        count = len(items) - len(left)
        lead, more = comma if count else "", left if count < most else ()
        ways = [f"{lead} {one} {after(tuple(m for m in left if m != one))}" for one in more]
        return rules.add(either(*ways, *[EMPTY] * (count >= least or not ways)))

    return after(tuple(items))


def member_list(
    rules: Rules,
    required: Sequence[str],
    optional: Sequence[str],
    other: str | None,
    comma: str,
    tracking: Tracking,
) -> str:
    """Members with `comma` between them. `other` is a member with any undeclared key."""
    few = len(required) + len(optional) <= MAX_TRACKED
    repeatable = [*([] if few else optional), *filter(None, [other])]
    free = rules.add(either(*repeatable)) if repeatable else None
    loop = rules.add(f"({comma} {free})*") if free else ""

    def in_any_order(left: tuple[str, ...], lead: str) -> list[str]:
        branches = [f"{lead} {one} {after(tuple(m for m in left if m != one))}" for one in left]
        return branches if any(member in required for member in left) else [*branches, EMPTY]

    @functools.cache
    def after(left: tuple[str, ...]) -> str:
        return rules.add(f"{loop} {either(*in_any_order(left, comma))}")

    if tracking == "each":
        counted = (*required, *optional) if few else tuple(required)
        firsts, after_free = in_any_order(counted, ""), after(counted)
    else:
        required = [rules.add(either(*required))] * len(required)
        rest = after(())
        for member in reversed(required[1:]):
            rest = rules.add(f"{loop} {comma} {member} {rest}")
        firsts = [f"{required[0]} {rest}"]
        after_free = f"{loop} {comma} {firsts[0]}"
    return either(*firsts, *([f"{free} {after_free}"] if free else []))
