"""Where and why text that began like a call is none."""

from dataclasses import dataclass

from toolwire.parsers.source import Mismatch, Source

_MOST_SPELLINGS = 4


@dataclass(frozen=True, slots=True)
class Fault:
    start: int
    """Where the call began, in characters from the start of the output."""
    offset: int
    """Where it left its syntax."""
    reason: str


def fault_at(source: Source, start: int, mismatch: Mismatch) -> Fault:
    wanted = mismatch.args[0] if mismatch.args else "the rest of the call"
    if not isinstance(wanted, str):
        wanted = " or ".join(map(repr, [*dict.fromkeys(filter(None, wanted))][:_MOST_SPELLINGS]))
    overshoot = sum(mismatch.args[1:])
    at_end = source.starved and not overshoot and source.position == len(source.text)
    reason = f"the output ends before {wanted}" if at_end else f"expected {wanted}"
    return Fault(start, source.tell() - overshoot, reason)
