"""The order of an object's members: required keys once each, optional keys anywhere."""

import functools
from collections.abc import Sequence
from typing import Literal

from toolwire.parsers.grammar.rules import EMPTY, Rules, either

MAX_TRACKED = 4
"""Up to this many keys are tracked one by one. Each one more doubles the rules."""
MAX_TRACKED_IN_ANSWER = 8

Tracking = Literal["each", "count", "order"]
"""How required keys are made sure of. Counted, one may stand twice in place of another."""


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
        if tracking == "count":
            required = [rules.add(either(*required))] * len(required)
        rest = after(())
        for member in reversed(required[1:]):
            rest = rules.add(f"{loop} {comma} {member} {rest}")
        firsts = [f"{required[0]} {rest}"]
        after_free = f"{loop} {comma} {firsts[0]}"
    return either(*firsts, *([f"{free} {after_free}"] if free else []))
