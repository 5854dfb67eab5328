"""The order of an object's members: required keys once each, optional keys anywhere."""

import functools
from collections.abc import Sequence

from toolwire.parsers.grammar.rules import EMPTY, Rules, either

MAX_UNORDERED = 4
"""Up to this many keys may come in any order. Each one more doubles the rules."""


def member_list(
    rules: Rules, required: Sequence[str], optional: Sequence[str], other: str | None, comma: str
) -> str:
    """Members with `comma` between them. `other` is a member with any undeclared key."""
    few = len(required) + len(optional) <= MAX_UNORDERED
    counted = (*required, *optional) if few else tuple(required)
    repeatable = [*([] if few else optional), *filter(None, [other])]
    free = rules.add(either(*repeatable)) if repeatable else None

    def next_members(left: tuple[str, ...], lead: str) -> list[str]:
        candidates = left if len(counted) <= MAX_UNORDERED else left[:1]
        branches = [
            f"{lead} {member} {after(tuple(m for m in left if m != member))}"
            for member in candidates
        ]
        return branches if set(left) & set(required) else [*branches, EMPTY]

    @functools.cache
    def after(left: tuple[str, ...]) -> str:
        loop = rules.add(f"({comma} {free})*") if free else ""
        return rules.add(f"{loop} {either(*next_members(left, comma))}")

    for count in range(len(counted)):  # From the end, so that a long list needs no deep recursion.
        after(counted[len(counted) - count :])
    return either(*next_members(counted, ""), *([f"{free} {after(counted)}"] if free else []))
