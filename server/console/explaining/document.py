"""A record as JSON: the parts that follow from the trace, and its line in the list."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

from toolwire.models.request.conversation import Json, Message
from toolwire.models.request.departures import Departure
from toolwire.models.request.trace import Details, Round, Trace, Usage, total_usage
from toolwire.server.console.explaining.steps import pauses_in, round_off, rounds_of, usage_in
from toolwire.server.errors import status_of
from toolwire.server.exchange import Exchange

VERSION = 1
_STAGES = ("receive", "read", "prepare", "wait", "generate")
_SAMPLING = ("max_tokens", "temperature", "top_p", "top_k", "min_p", "repetition_penalty", "seed")
_BAD_VERDICTS = ("invalid", "broken", "cut")
_FITTED = ("truncated", "cleared", "compacted")
_LINE, _MOST_LISTED, _MOST_REASONS = 160, 20, 50


def state_of(exchange: Exchange) -> str:
    """Of a request that has ended."""
    if not exchange.error:
        return "ok" if exchange.complete else "aborted"
    trace = exchange.trace
    has_begun = trace.details and rounds_of(trace, trace.details)
    return "failed" if has_begun or status_of(exchange.error) == 500 else "refused"


def error_of(exchange: Exchange) -> Json | None:
    if not (error := exchange.error):
        return None
    fields = {"message": error.message[:2000], "param": error.param, "code": error.code}
    return {"status": status_of(error), **fields}


def usage_of(trace: Trace, rounds: Sequence[Round]) -> Json | None:
    """The sum over these rounds. `cached_tokens` is None until the engine has said."""
    if not rounds:
        return asdict(trace.spent) if trace.spent.prompt_tokens else None  # Of pooled texts.
    if trace.has_rounds:
        usages = list(map(usage_in, rounds))
        total = {name: sum(usage[name] or 0 for usage in usages) for name in usages[0]}
        return total | ({"cached_tokens": None} if usages[0]["cached_tokens"] is None else {})
    (only,) = rounds
    if trace.finishes and len(trace.finishes) == len(only.choices):
        return asdict(total_usage(trace.finishes, only.sampling.choices))
    usage = Usage(len(only.prompt), 0, sum(len(each.ids) for each in only.choices))
    return asdict(usage) | {"cached_tokens": next((c.cached_tokens for c in only.choices), None)}


def sampling_of(round: Round) -> Json:
    """With the model's defaults filled in."""
    return {name: getattr(round.sampling, name) for name in _SAMPLING}


def drafts_of(trace: Trace) -> Json | None:
    drafts = {"drafted": trace.drafted_tokens, "accepted": trace.accepted_drafts}
    return drafts if trace.drafted_tokens else None


def limit_of(round: Round, dialect: str, context: int) -> str:
    """Which limit a call has met if it was cut."""
    most = round.sampling.max_tokens or 0
    if len(round.prompt) + most >= context:
        return f"The model's context of {context:,} tokens ran out inside this call."
    field = "max_output_tokens" if dialect == "responses" else "max_tokens"
    return f"The output reached its limit of {most:,} tokens inside this call. Raise {field}."


def times_of(trace: Trace, details: Details, seconds: float) -> dict[str, float]:
    """The seconds in each stage. The rest go to the stage in which the request is, or ended."""
    times: dict[str, float] = {}
    ends: dict[Any, float] = details.stages.copy()
    start = 0.0
    for stage in _STAGES:
        end = min(ends.get(stage, seconds), seconds)
        times[stage], start = end - start, end
        if stage not in ends:
            break
    moves = [("prepare", "grammar", trace.grammar_seconds or 0), *pauses_in(details, seconds)]
    if trace.held_behind:
        moves.append(("wait", "hold", seconds if trace.is_held else trace.held_seconds))
    for within, part, spent in moves:
        if spent := min(max(spent, 0), times.get(within, 0)):
            times[within] -= spent
            times[part] = times.get(part, 0) + spent
    return {stage: round_off(spent) for stage, spent in times.items()}


def hold_of(trace: Trace) -> Json | None:
    """What it found in the KV cache, if it was held back."""
    return trace.held_behind and trace.held_behind._asdict() | {"is_held": trace.is_held}


def changes_of(departures: Sequence[Departure]) -> Iterator[str]:
    """The departures, as a sentence for each reason."""
    subjects: dict[tuple[str, str], list[str]] = {}
    for kind, subject, reason in departures:
        subjects.setdefault((kind, reason), []).append(subject)
    for (how, reason), names in islice(subjects.items(), _MOST_REASONS):
        yield f"{how.replace('_', ' ').capitalize()} {_few(names)}: {reason.rstrip('.'):.500}."


def summary_of(document: Json, messages: Sequence[Message], prompt: str) -> Json:
    same = ["record", "id", "conversation", "started", "seconds", "state", "dialect", "client"]
    choice: Json = next(iter(document["choices"]), {})
    rounds = [step["output"] for step in document["steps"] if "output" in step]
    outputs = rounds or document["choices"]
    kinds = {step["type"] for step in document["steps"] if not step.get("error")}
    calls = [call for each in outputs for call in each["calls"]]
    question = next((m.content for m in reversed(messages) if m.role == "user"), prompt)
    return {name: document[name] for name in [*same, "playground", "usage", "model"]} | {
        "question": _line(question),
        "last_role": messages[-1].role if messages else None,
        "last_message": _line(messages[-1].content if messages else prompt),
        "reply": _line(choice.get("content") or choice.get("reasoning") or ""),
        "calls": [{"name": c["name"], "verdict": c["verdict"]} for c in calls[:_MOST_LISTED]],
        "bad_calls": sum(call["verdict"] in _BAD_VERDICTS for call in calls),
        "cache_miss": bool(document["cache"] and document["cache"]["miss"]),
        "rewritten": any(each["rewrites"] for each in outputs),
        "rounds": len(rounds),
        "fitted": [kind for kind in _FITTED if kind in kinds],
        "moved": "moved" in document["failovers"],
        "held": bool(document["hold"]),
        "adapted": bool(document["changes"]),
        "finish": document["ending"] or choice.get("finish"),
        "error": document["error"] and _line(document["error"]["message"]),
    }


def tags_of(summary: Json) -> list[str]:
    """What the list can be filtered by."""
    found = {
        "error": summary["error"],
        "bad-call": summary["bad_calls"],
        "cache-miss": summary["cache_miss"],
        "adapted": summary["adapted"],
        "held": summary["held"],
    }
    return [summary["dialect"], summary["state"], *(tag for tag in found if found[tag])]


def _line(text: str) -> str:
    line = " ".join(text[: 4 * _LINE].split())
    return line if len(line) <= _LINE else f"{line[:_LINE]}…"


def _few(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    listed = ", ".join(name[:60] for name in distinct[:_MOST_LISTED])
    return listed + ", …" * (len(distinct) > _MOST_LISTED)
