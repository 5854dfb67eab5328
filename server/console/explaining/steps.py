"""A turn that took more than one generation, step by step: its rounds, and the server's work."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import pairwise

from toolwire.models.ids import packed
from toolwire.models.request.conversation import Json
from toolwire.models.request.trace import Details, Notice, Round, Trace, Usage
from toolwire.models.vocabulary import Vocabulary
from toolwire.server.console.explaining.difference import shared_length
from toolwire.server.console.explaining.pieces import pieces_of
from toolwire.server.hosted.fitting import Cleared, ClearThinking, Compacted, Truncated
from toolwire.server.hosted.mcp import McpListing, McpServers, McpTool
from toolwire.server.hosted.tools import HostedCall, HostedResult

_CHARACTERS_PER_TOKEN = 4


def rounds_of(trace: Trace, details: Details) -> list[Round]:
    """Those so far. Any other request has one, with all its choices."""
    if trace.has_rounds or details.prompt is None or not details.sampling:
        return details.rounds[:]
    parts = details.prompt, details.sampling, details.has_grammar, details.choices[:]
    return [Round(details.requests[0], *parts)]


def usage_in(round: Round) -> Json:
    """`cached_tokens` is None until the engine has said."""
    written = round.choices[0]
    if written.finish:
        return asdict(written.finish.usage)
    usage = asdict(Usage(len(round.prompt), 0, len(written.ids)))
    return usage | {"cached_tokens": written.cached_tokens}


def pauses_in(details: Details, seconds: float) -> Iterator[tuple[str, str, float]]:
    """Seconds that lie within one stage of the request, but belong to another."""
    rounds = details.rounds[:]
    waited = {at for at, notice in details.notices[:] if _is_run(notice)}
    if 0 in waited:
        end = rounds[0].started if rounds else seconds
        yield "wait", "tools", end - details.stages["prepare"]
    for at, (round, following) in enumerate(pairwise([*rounds, None]), 1):
        if round and round.ended and at in waited:
            yield "generate", "tools", (following.started if following else seconds) - round.ended
        if following:
            yield "generate", "wait", (following.first_output or seconds) - following.started


class Steps:
    """Prompts and results share `most_tokens`. Of what exceeds that, `cuts` is told."""

    def __init__(self, vocabulary: Vocabulary, most_tokens: int, cuts: list[str]) -> None:
        self._vocabulary, self._room, self._cuts = vocabulary, most_tokens, cuts

    def described(
        self, details: Details, rounds: Sequence[Round], outputs: Sequence[Json], seconds: float
    ) -> list[Json]:
        """`outputs` has one for each round. A lone generation makes no steps."""
        notices = [(at, notice) for at, notice in details.notices[:] if at <= len(rounds)]
        results = {id(each.call): each for _, each in notices if type(each) is HostedResult}
        placed: list[tuple[float, Json]] = [(0, step) for step in _denials(details)]
        for at, notice in notices:
            if type(notice) is HostedCall:
                placed.append((at, self._call(notice, results.get(id(notice)))))
            elif type(notice) is McpListing:
                names = [tool.name for tool in notice.tools]
                listing = {"server": notice.server.label, "tools": names, "error": notice.error}
                placed.append((at, {"type": "listing", **listing}))
            elif step := self._fitting(notice):
                # It came with the first output of the round that it had made room for.
                placed.append((at if rounds[at - 1].is_summary else at - 0.5, step))
        if not placed and len(rounds) == 1 and not rounds[0].is_summary:
            return []
        for at, (round, output) in enumerate(zip(rounds, outputs, strict=True)):
            step = self._round(round, rounds[at - 1] if at else None, seconds)
            placed.append((at + 0.75, step | {"output": output}))
        return [step for _, step in sorted(placed, key=lambda pair: pair[0])]

    def _round(self, round: Round, before: Round | None, seconds: float) -> Json:
        """Of a later prompt, only what follows the prompt and the output before it is kept."""
        prompt = None
        if before:
            shared = shared_length(before.prompt + packed(before.choices[0].ids), round.prompt)
            added = round.prompt[shared:]
            kept = added[: self._taken(len(added))]
            prompt = {"shared_tokens": shared, "pieces": pieces_of(kept, self._vocabulary)}
        return {
            "type": "summary" if round.is_summary else "round",
            "usage": usage_in(round),
            "seconds": round_off((round.ended or seconds) - round.started),
            "prompt": prompt,
        }

    def _call(self, call: HostedCall, result: HostedResult | None) -> Json:
        tool, outcome = call.tool, result and result.outcome
        is_approved = isinstance(tool.about, McpTool) and tool.about.approval_id
        parts = outcome.parts if outcome else ()
        text = "\n".join(part if isinstance(part, str) else "[an image]" for part in parts)
        return {
            "type": "call",
            "name": tool.name,
            "arguments": self._short(call.arguments),
            "approval": "asked" if tool.needs_approval else "given" if is_approved else None,
            "result": self._short(text) if outcome else None,
            "error": outcome and outcome.error,
            "seconds": result and round_off(result.seconds),
        }

    def _fitting(self, notice: Notice) -> Json | None:
        if type(notice) is Truncated:
            return {"type": "truncated", "rounds": notice.rounds, "tokens": notice.tokens}
        if type(notice) is Cleared:
            what = "reasoning" if type(notice.edit) is ClearThinking else "tool_uses"
            counts = {"count": notice.count, "dropped": notice.dropped, "tokens": notice.tokens}
            return {"type": "cleared", "what": what, **counts}
        if type(notice) is Compacted:
            return {"type": "compacted", "error": None if notice.summary else notice.fault}
        return None

    def _short(self, text: str) -> str:
        return text[: _CHARACTERS_PER_TOKEN * self._taken(-(-len(text) // _CHARACTERS_PER_TOKEN))]

    def _taken(self, tokens: int) -> int:
        if tokens > self._room:
            self._cuts.append("Only some of the later prompts and of the tools' results were kept.")
        taken = min(tokens, self._room)
        self._room -= taken
        return taken


def round_off(seconds: float) -> float:
    return round(max(seconds, 0), 5)


def _is_run(notice: Notice) -> bool:
    return type(notice) is HostedCall and not notice.tool.needs_approval


def _denials(details: Details) -> Iterator[Json]:
    for wanted in details.hosted:
        for call, is_approved, _ in wanted.verdicts if type(wanted) is McpServers else ():
            if not is_approved:
                unrun = dict.fromkeys(["arguments", "result", "error", "seconds"])
                yield {"type": "call", "name": call.name[:300], "approval": "denied", **unrun}
