"""Put each trial whole and streamed, and ask again where one reply cannot tell who is at fault."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from toolwire.cli import UsageError
from toolwire.cli.check.endpoint import CheckedServer
from toolwire.cli.check.findings import BLAMES, Blame, Finding, Symptom
from toolwire.cli.check.judging import difference, judge
from toolwire.cli.check.replies import NoReply, Received
from toolwire.cli.check.trials import CheckTrial, Json

_MAY_BE_UNSEEN = (Symptom.NO_CALL, Symptom.OTHER_CALLS, Symptom.OTHER_VALUES, Symptom.RESULT_UNUSED)


@dataclass
class Outcome:
    reply: Received | None
    findings: list[Finding] = field(default_factory=list)

    @property
    def blame(self) -> Blame | None:
        blamed = {finding.symptom.blame for finding in self.findings}
        return next((blame for blame in BLAMES if blame in blamed), None)


@dataclass
class TrialResult:
    name: str
    request: Json
    whole: Outcome
    streamed: Outcome
    varies: bool = False
    """The same request got different replies, so whole and streamed cannot be compared."""

    @property
    def attempts(self) -> dict[str, Outcome]:
        return {"whole": self.whole, "streamed": self.streamed}


async def run_trials(
    endpoint: CheckedServer, trials: Sequence[CheckTrial]
) -> AsyncIterator[TrialResult]:
    """Ends early if the first trial gets no reply at all. Raises UsageError if the server goes."""
    right_turns: dict[str | None, Json] = {}
    for trial in trials:
        result = await _run(endpoint, trial, trial.request(right_turns.get(trial.follows)))
        yield result
        if trial is trials[0] and not (result.whole.reply or result.streamed.reply):
            return
        if result.whole.reply and not result.whole.findings:
            right_turns[trial.name] = result.whole.reply.as_turn()


async def _run(endpoint: CheckedServer, trial: CheckTrial, request: Json) -> TrialResult:
    whole = await _attempt(endpoint, trial, request, stream=False)
    try:
        streamed = await _attempt(endpoint, trial, request, stream=True)
    except UsageError as error:
        # What killed the server is worth more than the news that it is gone.
        if whole.reply:
            raise
        streamed = Outcome(None, [Finding(Symptom.CRASHED, str(error))])
    result = TrialResult(trial.name, request, whole, streamed)
    await _compare(endpoint, result)
    doubtful = [
        attempt
        for attempt in (whole, streamed)
        if any(finding.symptom in _MAY_BE_UNSEEN for finding in attempt.findings)
    ]
    if doubtful and (dropped := await _dropped(endpoint, trial, result)):
        for attempt in doubtful:
            attempt.findings = [*_without_the_models(attempt), dropped]
    return result


async def _attempt(
    endpoint: CheckedServer, trial: CheckTrial, request: Json, stream: bool
) -> Outcome:
    try:
        reply = await endpoint.ask(request, stream)
    except NoReply as failure:
        return Outcome(None, [failure.finding])
    return Outcome(reply, judge(trial, reply, endpoint.fields.get("max_tokens")))


async def _compare(endpoint: CheckedServer, result: TrialResult) -> None:
    """Batching and caches change a model's words even at temperature 0, which is no fault."""
    whole, streamed = result.whole.reply, result.streamed.reply
    if not (whole and streamed) or "length" in (whole.finish_reason, streamed.finish_reason):
        return
    if not (detail := difference(whole, streamed)):
        return
    for first, stream in [(whole, False), (streamed, True)] * 2:
        again = await _reply_if_any(endpoint, result.request, stream)
        if again is None or difference(first, again):
            result.varies = True
            return
    kept = (
        result.streamed.findings if result.whole.findings else _without_the_models(result.streamed)
    )
    result.streamed.findings = [*kept, Finding(Symptom.STREAM_DIFFERS, detail)]


async def _dropped(
    endpoint: CheckedServer, trial: CheckTrial, result: TrialResult
) -> Finding | None:
    """Count the prompt's tokens without the tools, and with shorter results."""
    request, tokens = result.request, result.whole.reply and result.whole.reply.prompt_tokens
    if not tokens:
        return None
    if trial.past:
        messages = [m | {"content": "-"} if m["role"] == "tool" else m for m in request["messages"]]
        part, shorter = "the tools' results", request | {"messages": messages}
    else:
        part, shorter = "the tool definitions", {"messages": request["messages"]}
    limit = {
        name: 1 for name in ("max_tokens", "max_completion_tokens") if endpoint.fields.get(name)
    }
    reply = await _reply_if_any(endpoint, shorter | limit, stream=False)
    if reply and reply.prompt_tokens == tokens and await _counts_tokens(endpoint, tokens, limit):
        return Finding(Symptom.NOT_IN_PROMPT, f"{tokens} tokens with and without {part}")
    return None


async def _counts_tokens(endpoint: CheckedServer, tokens: int, limit: Json) -> bool:
    """Some servers report the same usage for every request."""
    request = {"messages": [{"role": "user", "content": "Hi"}]} | limit
    reply = await _reply_if_any(endpoint, request, stream=False)
    return bool(reply and reply.prompt_tokens != tokens)


async def _reply_if_any(endpoint: CheckedServer, request: Json, stream: bool) -> Received | None:
    try:
        return await endpoint.ask(request, stream)
    except NoReply:
        return None


def _without_the_models(attempt: Outcome) -> list[Finding]:
    return [finding for finding in attempt.findings if finding.symptom.blame != "model"]
