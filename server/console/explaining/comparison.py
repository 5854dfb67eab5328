"""Find the request that a prompt follows, and say why not more of it came from the cache."""

from dataclasses import dataclass

from toolwire.models.chat import Model
from toolwire.models.ids import Ids
from toolwire.models.request.conversation import Json
from toolwire.server.console.explaining.difference import difference, shared_length
from toolwire.server.console.explaining.outline import Outline
from toolwire.server.console.recording.records import Earlier, Records

_WORTH_TELLING = 24
_LARGE_BLOCK = 128
"""In tokens, for an engine that does not say how large its cache's blocks are."""
# A template may take back the last tokens of a prompt, such as an opened <think>.
_UNSURE_TOKENS = 8


@dataclass(frozen=True)
class Comparison:
    earlier: Earlier
    is_turn: bool
    """Whether that was this conversation's turn before, and not only the most similar request."""
    is_related: bool
    shared: int
    due: int
    """How many tokens would be cached if the prompt had only grown."""
    block: int
    other_cache: str | None
    causes: list[str]
    difference: Json | None

    def explained(self, cached: int | None) -> Json:
        """`cached` is None until the engine has said."""
        lost = 0 if cached is None else max(self.due - cached, 0)
        has_parted = min(self.due - self.shared, lost) >= _WORTH_TELLING
        is_miss = self.is_related and (has_parted or lost > self.block + _UNSURE_TOKENS)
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


def compare(
    records: Records, owner: str, outline: Outline, prompt: Ids, model: Model
) -> Comparison | None:
    related = records.with_marks(owner, outline.marks)
    nearest = related or max(
        records.latest(owner), key=lambda each: shared_length(each.ids, prompt), default=None
    )
    if not nearest:
        return None
    shared, old = shared_length(nearest.ids, prompt), nearest.outline
    goes_on = nearest.prompt_length <= shared and nearest.prompt_length < len(prompt)
    is_turn = bool(related and outline.has_history) or (goes_on and not outline.messages)
    is_related = is_turn or bool(related and old.marks == outline.marks)
    block = model.facts.hashing.block_size if model.facts.hashing else _LARGE_BLOCK
    if not is_related and shared < _WORTH_TELLING:
        return None
    # The model's last token is never computed, nor is a prompt's last taken from the cache.
    due = min(len(nearest.ids) if is_turn else nearest.prompt_length, len(prompt)) - 1
    causes, parting = [], None
    if shared < due:
        parting = difference(nearest.ids, prompt, shared, model.vocabulary)
        causes = list(outline.changes_since(old)) or [_unchanged(nearest, shared, parting, outline)]
    other_cache = outline.other_cache(old)
    return Comparison(
        nearest, is_turn, is_related, shared, due, block, other_cache, causes, parting
    )


def _unchanged(earlier: Earlier, shared: int, parting: Json, outline: Outline) -> str:
    if parting["before"] == parting["now"]:
        return "The text is the same, but it is split into other tokens."
    if not outline.messages:
        return "The client changed the prompt."
    if len(outline.messages) < len(earlier.outline.messages):
        return "The client went back to an earlier turn."
    if shared + _UNSURE_TOKENS >= earlier.prompt_length:
        return (
            "The model's last reply stands in this prompt otherwise than it was written: "
            "the client sent it back changed, or the template rewrites it."
        )
    return "The client changed nothing, but the template now writes the earlier part otherwise."
