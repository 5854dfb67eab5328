"""Find the request that a prompt follows, and say why not more of it came from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolwire.models.chat import Model
from toolwire.models.ids import Ids
from toolwire.models.request.conversation import Json
from toolwire.server.console.explaining.difference import (
    difference,
    shared_but_for_a_detail,
    shared_length,
)
from toolwire.server.console.explaining.outline import Outline

_WORTH_TELLING = 24
_LARGE_BLOCK = 128
"""In tokens, for an engine that does not say how large its cache's blocks are."""
# A template may take back the last tokens of a prompt, such as an opened <think>.
_UNSURE_TOKENS = 8


class Earlier(NamedTuple):
    name: str
    conversation: str
    is_running: bool
    prompt_length: int
    ids: Ids
    """The prompt and the reply."""
    outline: Outline


@dataclass(frozen=True)
class Comparison:
    earlier: Earlier
    is_turn: bool
    """Whether that was this conversation's turn before, and not only the most similar request."""
    is_related: bool
    """Whether it was that, or the same conversation sent again."""
    shared: int
    due: int
    """How many tokens would be cached but for the change."""
    block: int
    other_cache: str | None
    causes: list[str]
    difference: Json | None

    def explained(self, cached: int | None) -> Json:
        """`cached` is None until the engine has said."""
        lost = 0 if cached is None else max(self.due - cached, 0)
        has_parted = min(self.due - self.shared, lost) >= _WORTH_TELLING
        if self.is_related:
            is_miss = has_parted or lost > self.block + _UNSURE_TOKENS
        else:  # What is cached beyond the parting shows that a third request was nearer.
            is_miss = has_parted and (cached or 0) <= self.shared
        causes = self.causes.copy()
        if self.other_cache:
            causes = list(dict.fromkeys([self.other_cache, *causes]))
        elif cached is not None and self.shared - cached > self.block:
            causes.append(self._blame_on_engine(self.shared - cached))
        return {
            "miss": is_miss,
            "lost_tokens": lost if is_miss else 0,
            "compared_with": {"record": self.earlier.name, "is_turn_before": self.is_turn},
            "shared_tokens": self.shared,
            "causes": causes,
            "difference": self.difference,
        }

    def _blame_on_engine(self, tokens: int) -> str:
        cause = (
            "That request had not ended, and may not have been computed yet."
            if self.earlier.is_running
            else "Other requests pushed them out, or another replica served this one, or the "
            "engine keeps no prefix cache or does not report it."
        )
        return f"{tokens:,} more tokens are the same, but did not come from the cache. {cause}"


def with_related(related: Earlier, outline: Outline, prompt: Ids, model: Model) -> Comparison:
    """`related` is the turn before, or this turn as it was sent earlier."""
    old, is_turn = related.outline, outline.has_history or not outline.messages
    if old.base != outline.base:  # Their tokens cannot be compared.
        return Comparison(related, is_turn, True, 0, 0, 0, outline.other_cache(old), [], None)
    shared = shared_length(related.ids, prompt)
    # The model's last token is never computed, nor is a prompt's last taken from the cache.
    due = min(len(related.ids) if is_turn else related.prompt_length, len(prompt)) - 1
    causes, parting = [], None
    if shared < due:
        parting = difference(related.ids, prompt, shared, model.vocabulary)
        causes = list(outline.changes_since(old)) or [_unchanged(related, shared, parting, outline)]
    other_cache, block = outline.other_cache(old), _block_of(model)
    return Comparison(related, is_turn, True, shared, due, block, other_cache, causes, parting)


def with_others(
    others: Sequence[Earlier], outline: Outline, prompt: Ids, model: Model
) -> Comparison | None:
    """Other conversations have other messages. Only what comes before those can be a cause."""
    if not others:
        return None
    lengths = [shared_length(each.ids, prompt) for each in others]
    shared = due = max(lengths)

    def reach(earlier: Earlier) -> int:
        return shared_but_for_a_detail(earlier.ids[: earlier.prompt_length], prompt, shared)

    nearest = max((each for at, each in enumerate(others) if lengths[at] == shared), key=reach)
    if not outline.messages and nearest.prompt_length <= min(shared, len(prompt) - 1):
        return with_related(nearest, outline, prompt, model)
    causes, parting = [], None
    if outline.instructions and outline.instructions != nearest.outline.instructions:
        due = reach(nearest)
    if due < _WORTH_TELLING:
        return None
    if due > shared:
        causes = [f"The {outline.messages[0].role} message differs in a detail, such as a clock."]
    elif outline.messages and outline.tools_differ(nearest.outline):
        causes = ["That request has other tools, or the same in another order."]
    if shared < min(nearest.prompt_length, len(prompt)) - 1:
        parting = difference(nearest.ids, prompt, shared, model.vocabulary)
    other_cache, block = outline.other_cache(nearest.outline), _block_of(model)
    return Comparison(nearest, False, False, shared, due, block, other_cache, causes, parting)


def _block_of(model: Model) -> int:
    return model.facts.hashing.block_size if model.facts.hashing else _LARGE_BLOCK


def _unchanged(earlier: Earlier, shared: int, parting: Json, outline: Outline) -> str:
    if parting["before"] == parting["now"]:
        return "The text is the same, but it is split into other tokens."
    if not outline.messages:
        return "The client changed the prompt."
    if outline.is_fitted or earlier.outline.is_fitted:
        return "The server fitted the conversation into the context otherwise than before."
    if len(outline.messages) < len(earlier.outline.messages):
        return "The client went back to an earlier turn."
    if shared + _UNSURE_TOKENS >= earlier.prompt_length:
        return (
            "The model's last reply stands in this prompt otherwise than it was written: "
            "the client sent it back changed, or the template rewrites it."
        )
    return "The client changed nothing, but the template now writes the earlier part otherwise."
