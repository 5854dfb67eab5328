"""Read how a Responses request wants to fit the context, and its compaction items."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from pydantic import Field

from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.summaries import Packed, unpack_summary
from toolwire.server.hosted.fitting import Compaction, Fitting

COMPACTION, TRIGGER = "compaction", "compaction_trigger"


class ContextEntry(Body):
    type: str = COMPACTION
    compact_threshold: int | None = Field(None, ge=1)

    def without_effect(self) -> list[str]:
        return [] if self.type == COMPACTION else ["type"]


class FittingFields(Body):
    truncation: Literal["auto", "disabled"] = "disabled"
    context_management: list[ContextEntry] = Field(default_factory=list)

    def fitting(self, kinds: Sequence[str]) -> Fitting:
        """Takes the types of the input's items."""
        for at, (kind, following) in enumerate(pairwise(kinds)):
            if kind == TRIGGER and following != COMPACTION:  # With its answer, it is history.
                place = f"input[{at}]"
                raise RequestError(f"{place}: a {TRIGGER} must be the last item", place)
        entries = [entry for entry in self.context_management if entry.type == COMPACTION]
        lowest = min(filter(None, (entry.compact_threshold for entry in entries)), default=None)
        compaction = Compaction(lowest) if entries else None
        if TRIGGER in kinds[-1:]:
            compaction = Compaction(is_asked=True)
        return Fitting((), compaction, self.truncation == "auto")


def own_summary(packed: str, place: str) -> Packed:
    if found := unpack_summary(packed, place):
        return found
    message = (
        f"{place}: this compaction item comes from another server, which alone can read it; "
        "send the conversation that it stands for, or leave it out"
    )
    raise RequestError(message, place, "unsupported_content")
