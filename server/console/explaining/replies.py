"""What the model wrote, what was made of it, and each call's verdict with the reason."""

from collections.abc import Iterator, Sequence

from toolwire.models.chat import Model
from toolwire.models.request.conversation import Json, OfferedTool
from toolwire.models.request.tool_changes import carried
from toolwire.models.request.trace import Attempt, Round, Written
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Format, Parser, Reasoning, fold
from toolwire.parsers.reading.faults import Fault
from toolwire.server.console.explaining.document import limit_of
from toolwire.server.console.explaining.pieces import pieces_of, spelled

_MOST_CHOICES, _MOST_CALLS, _EXCERPT, _CHARACTERS_PER_TOKEN = 8, 200, 60, 8
_UNREAD: Json = {"name": None, "arguments": None}
_ENDED = "The request ended inside this call."
_REASONS = {
    "valid": "The arguments fit the tool's schema.",
    "dropped": "The request allows one call in a turn, so the output was ended here.",
    "open": "The model is still writing it.",
}


def outputs_of(
    model: Model,
    rounds: Sequence[Round],
    dialect: str,
    is_running: bool,
    room: int,
    cuts: list[str],
) -> tuple[list[list[Json]], list[Json]]:
    """Each round's choices, and the tools that they call. Later rounds get `room` tokens first."""
    outputs, tools = [], dict[str, Json]()
    for each in reversed(rounds):
        request, written = each.request, each.choices[:_MOST_CHOICES]
        if len(each.choices) > _MOST_CHOICES:
            cuts.append(f"Only the first {_MOST_CHOICES} choices were kept.")
        added = (change.tool for change in carried(request.conversation.messages))
        known = [*request.conversation.tools, *filter(None, added)]
        format = model.format if known and request.tool_choice.mode != "none" else None
        limit = limit_of(each, dialect, model.facts.max_length)
        most = room // max(len(written), 1)
        describing = _Choices(model.vocabulary, format, known, limit, most, cuts)
        outputs.append(choices := [describing.described(one, is_running) for one in written])
        tools |= {tool["name"]: tool for tool in describing.definitions(choices)}
        room = max(room - sum(len(one.ids) for one in written), 0)
    return outputs[::-1], list(tools.values())


class _Choices:
    """`limit` is the reason for a cut call. Of what exceeds `most_tokens`, `cuts` is told.

    `format` is None if no call was looked for.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        format: Format | None,
        tools: Sequence[OfferedTool],
        limit: str,
        most_tokens: int,
        cuts: list[str],
    ) -> None:
        self._vocabulary, self._most_tokens, self._cuts = vocabulary, most_tokens, cuts
        self._format, self._reasons = format, _REASONS | {"cut": limit}
        self._tools = {tool.name: tool for tool in tools}

    def described(self, written: Written, is_running: bool) -> Json:
        if len(written.ids) > self._most_tokens:
            self._cuts.append(f"Only the first {self._most_tokens:,} tokens of output were kept.")
        pieces = pieces_of(written.ids[: self._most_tokens], self._vocabulary)
        text, reply, finish = spelled(pieces), fold(written.events[:]), written.finish
        calls = list(self._calls(written, text, is_running))
        if len(calls) > _MOST_CALLS:
            self._cuts.append(f"Only the first {_MOST_CALLS} calls of {len(calls):,} were kept.")
        return {
            "text": text,
            "pieces": pieces,
            "reasoning": self._short(reply.reasoning),
            "content": self._short(reply.content),
            "calls": calls[:_MOST_CALLS],
            "rewrites": [
                {"text": self._vocabulary.decode(ids[: self._most_tokens]), "reason": fault}
                for ids, _, fault in written.rewrites[:]
            ],
            "finish": finish and finish.reason,
            "stop_string": finish and finish.stop_string,
        }

    def definitions(self, choices: Sequence[Json]) -> list[Json]:
        names = dict.fromkeys(call["name"] for choice in choices for call in choice["calls"])
        return [self._tools[name].definition()["function"] for name in names if name in self._tools]

    def _calls(self, written: Written, text: str, is_running: bool) -> Iterator[Json]:
        faults = list(written.faults[: 2 * _MOST_CALLS])
        for attempt in _last_attempts(written):
            arguments = self._short("".join(attempt.arguments[:]))
            call = {"name": attempt.name[:300], "arguments": arguments}
            if attempt.verdict == "invalid" and not attempt.fault:
                fault = next((f for f in faults if text.startswith(attempt.raw, f.start)), None)
                faults = [other for other in faults if other is not fault]
                yield call | _broken(fault, text)
            elif attempt.verdict == "open" and not is_running:
                yield call | {"verdict": "cut", "reason": _ENDED}
            else:
                yield call | {"verdict": attempt.verdict, "reason": self._reason(attempt, written)}
        for fault in faults:
            yield _UNREAD | _broken(fault, text)
        is_cut = written.finish.reason == "length" if written.finish else not is_running
        is_kept_whole = len(written.ids) <= self._most_tokens
        if is_cut and is_kept_whole and self._ends_before_a_name(written, text):
            reason = self._reasons["cut"] if written.finish else _ENDED
            yield _UNREAD | {"verdict": "cut", "reason": reason}

    def _ends_before_a_name(self, written: Written, text: str) -> bool:
        """The parser passes over a call that is cut so early. Uncut, it would make more of it."""
        if not self._format or any(
            each.verdict in ("open", "cut") for each in _last_attempts(written)
        ):
            return False
        in_reasoning, readings = bool(written.events) and type(written.events[0]) is Reasoning, []
        tools = [tool.definition() for tool in self._tools.values()]
        for is_cut in False, True:
            parser = Parser(self._format, tools, in_reasoning)
            reply = fold([*parser.feed(text), *parser.finish(is_cut)])
            readings.append(len(reply.content or "") + len(parser.faults))
        has_opened = (reply.content or "").rstrip().endswith(tuple(self._format.call_openers))
        return has_opened or readings[0] > readings[1]

    def _reason(self, attempt: Attempt, written: Written) -> str:
        if attempt.verdict not in ("invalid", "unchecked"):
            return self._reasons[attempt.verdict]
        if not (tool := self._tools.get(attempt.name)):
            return "The request declares no tool of this name."
        fault = attempt.fault or "the schema is malformed"
        why = f"It could not be checked: {fault}."
        if attempt.verdict == "invalid":
            where = "The arguments break the tool's schema at" if fault[0] == "$" else "It is bad:"
            why = f"{where} {fault}."
        if tool.strict:
            return f"{why} The tool is strict, so the request failed."
        return f"{why} It was delivered." if written.finish else why

    def _short(self, text: str | None) -> str | None:
        most = _CHARACTERS_PER_TOKEN * self._most_tokens
        if text and len(text) > most:
            self._cuts.append(f"Only the first {most:,} characters of a parsed text were kept.")
        return text and text[:most]


def _last_attempts(written: Written) -> list[Attempt]:
    """Without those that were given up and written again."""
    return written.attempts[written.rewrites[-1].attempts if written.rewrites else 0 :]


def _broken(fault: Fault | None, text: str) -> Json:
    why = f": {fault.reason}" if fault else ""
    reason = f"The model left the syntax of a call{why}. The client got it as text."
    if not fault:
        return {"verdict": "broken", "reason": reason}
    before = text[max(fault.offset - _EXCERPT, fault.start) : fault.offset]
    place = [before, text[fault.offset : fault.offset + _EXCERPT]]
    return {"verdict": "broken", "reason": reason, "breaks_between": place}
