"""Judge one reply. The model is blamed only where the server has done nothing wrong."""

import html
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from toolwire.cli.check import markup
from toolwire.cli.check.findings import Finding, Symptom, quoted
from toolwire.cli.check.replies import Received, ReceivedCall, json_value
from toolwire.cli.check.trials import CheckTrial, Wanted


def judge(trial: CheckTrial, reply: Received, max_tokens: int | None) -> list[Finding]:
    if reply.finish_reason == "length":
        return [Finding(Symptom.CUT, _cut(reply))]
    if max_tokens and (reply.completion_tokens or 0) >= max_tokens:
        detail = f"it is {quoted(reply.finish_reason)} at the token limit, and not 'length'"
        return [Finding(Symptom.FINISH_REASON, detail), Finding(Symptom.CUT, _cut(reply))]
    found = [*_leftovers(trial, reply)]
    found += (finding for call in reply.calls for finding in _validity(trial, call))
    if all(finding.symptom.blame == "model" for finding in found):
        found += _obedience(trial, reply)
    found = found or [*_choices(trial, reply)]
    return list(dict.fromkeys([*_envelope(trial, reply), *found]))


def difference(whole: Received, streamed: Received) -> str | None:
    """Ids, the spelling of JSON and the spaces around text may differ."""
    parts: dict[str, Callable[[Received], object]] = {
        "calls": lambda reply: [(c.name, c.values() or c.arguments.strip()) for c in reply.calls],
        "content": lambda reply: reply.content.strip(),
        "reasoning": lambda reply: reply.reasoning.strip(),
        "finish_reason": lambda reply: reply.finish_reason,
    }
    for name, part in parts.items():
        if part(whole) != part(streamed):
            return f"{name}: {quoted(part(whole))} whole, {quoted(part(streamed))} streamed"
    return None


def _cut(reply: Received) -> str:
    if reply.reasoning and not (reply.content or reply.calls):
        return "it was still reasoning"
    written = reply.content + "".join(call.arguments for call in reply.calls)
    return f"it got as far as {quoted(written)}" if written else "nothing was complete yet"


def _envelope(trial: CheckTrial, reply: Received) -> Iterator[Finding]:
    ids = [call.id for call in reply.calls]
    if not all(ids):
        yield Finding(Symptom.IDS, "a call has no id")
    elif len(set(ids)) < len(ids):
        yield Finding(Symptom.IDS, f"two calls have the same id: {quoted(ids)}")
    if any(call.type != "function" for call in reply.calls):
        yield Finding(Symptom.MALFORMED, "a call's type is not 'function'")
    right = ["tool_calls"] if reply.calls else ["stop"]
    if isinstance(trial.options.get("tool_choice"), dict):
        right.append("stop")  # OpenAI itself ends a named call so.
    if reply.finish_reason not in right:
        given = quoted(reply.finish_reason) if reply.finish_reason else "missing"
        beside = "with calls" if reply.calls else "without calls"
        yield Finding(Symptom.FINISH_REASON, f"it is {given} in a reply {beside}")


def _leftovers(trial: CheckTrial, reply: Received) -> Iterator[Finding]:
    content, is_silent = reply.content, not (reply.content.strip() or reply.calls)
    if trial.options.get("tool_choice") == "none" and markup.resembles_call(content, trial):
        yield Finding(Symptom.UNWANTED_CALL, quoted(content))
    elif format := markup.format_of_call(content, trial):
        yield Finding(Symptom.CALL_IN_CONTENT, f"in the {format.name} format: {quoted(content)}")
    elif not reply.calls and trial.calls and markup.resembles_call(content, trial):
        yield Finding(Symptom.UNREAD_CALL, quoted(content))
    elif marker := markup.marker_in(content):
        ends_a_call = content.partition(marker)[0].rstrip().endswith(("}", "]", ")"))
        if reply.calls and ends_a_call and any(_choices(trial, reply)):
            detail = f"{quoted(reply.calls[-1].arguments)}, then {quoted(content)}"
            yield Finding(Symptom.SPLIT_CALL, detail)
        else:
            yield Finding(Symptom.MARKUP_IN_CONTENT, f"{quoted(marker)} in {quoted(content)}")
    elif is_silent and markup.format_of_call(reply.reasoning, trial):
        yield Finding(Symptom.CALL_IN_REASONING, quoted(reply.reasoning))
    elif is_silent:
        detail = f"only reasoning: {quoted(reply.reasoning)}" if reply.reasoning else "no text"
        spent = f", after {reply.completion_tokens} tokens" if reply.completion_tokens else ""
        yield Finding(Symptom.EMPTY, f"no call and {detail}{spent}")


def _validity(trial: CheckTrial, call: ReceivedCall) -> Iterator[Finding]:
    schema, values = trial.schemas.get(call.name), call.values()
    if not call.name:
        yield Finding(Symptom.MALFORMED, "a call has no name")
    elif schema is None and any(name in call.name for name in trial.schemas):
        is_word = re.fullmatch(r"\w+", call.name) and not re.match(r"(.+)\1", call.name)
        symptom = Symptom.SCHEMA if is_word else Symptom.MARKUP_IN_CALL
        yield Finding(symptom, f"no tool is called {quoted(call.name)}")
    elif schema is None:
        yield Finding(Symptom.SCHEMA, f"no tool is called {quoted(call.name)}")
    elif values is None:
        yield Finding(Symptom.INVALID_JSON, quoted(call.arguments))
    elif (marker := markup.marker_in(call.arguments)) and marker not in trial.question:
        yield Finding(Symptom.MARKUP_IN_CALL, f"{quoted(marker)} in {quoted(call.arguments)}")
    elif errors := list(Draft202012Validator(schema).iter_errors(values)):
        error = next((e for e in errors if _is_only_mistyped(e)), None)
        is_strict = any(tool.get("strict") for tool in trial.tools)
        other = Symptom.NOT_STRICT if is_strict else Symptom.SCHEMA
        symptom, error = (Symptom.WRONG_TYPE, error) if error else (other, errors[0])
        yield Finding(symptom, f"{call.name}{error.json_path[1:]}: {quoted(error.message)[1:-1]}")


def _is_only_mistyped(error: ValidationError) -> bool:
    """Such as "40" for 40, or 40 for "40", which is what parsers of untyped syntaxes get wrong."""
    if error.validator != "type":
        return False
    if not isinstance(given := error.instance, str):
        return error.validator_value == "string" and given is not None
    meant = json_value(given.lower().replace("'", '"'))  # Python's spelling counts too.
    return Draft202012Validator({"type": error.validator_value}).is_valid(meant)


def _obedience(trial: CheckTrial, reply: Received) -> Iterator[Finding]:
    choice, names = trial.options.get("tool_choice"), [call.name for call in reply.calls]
    got = f"the reply calls {', '.join(names)}" if names else f"it says {quoted(reply.content)}"
    if (
        (choice == "none" and names)
        or (choice == "required" and not names)
        or (isinstance(choice, dict) and set(names) != {choice["function"]["name"]})
        or (trial.options.get("parallel_tool_calls") is False and len(names) > 1)
    ):
        yield Finding(Symptom.CHOICE_IGNORED, f"with {json.dumps(trial.options)}, {got}")


def _choices(trial: CheckTrial, reply: Received) -> Iterator[Finding]:
    made = [(call.name, call.values() or {}) for call in reply.calls]
    detail = f"wanted {_listed(trial.calls)}, got {_listed(made)}"
    if trial.calls and not made:
        yield Finding(Symptom.NO_CALL, quoted(reply.content))
    elif sorted(name for name, _ in made) != sorted(name for name, _ in trial.calls):
        yield Finding(Symptom.OTHER_CALLS, detail)
    elif _same(made, trial.calls, str.casefold):
        if missing := [word for word in trial.says if word not in reply.content]:
            yield Finding(Symptom.RESULT_UNUSED, f"no {missing[0]} in {quoted(reply.content)}")
    elif "\ufffd" in str(made):
        yield Finding(Symptom.BROKEN_CHARACTERS, detail)
    else:
        is_close = _same(made, trial.calls, _bare)
        yield Finding(Symptom.ALTERED if is_close else Symptom.OTHER_VALUES, detail)


def _same(made: Sequence[Wanted], wanted: Sequence[Wanted], plain: Callable[[str], str]) -> bool:
    def reduced(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: reduced(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [reduced(item) for item in value]
        return plain(value) if isinstance(value, str) else value

    calls = reduced(made)
    return all(call in calls for call in reduced(wanted))


def _bare(text: str) -> str:
    """What is left of a string however often it was trimmed, escaped or unescaped."""
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), html.unescape(text))
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return re.sub(r"\\+[nt]?|\s", "", text).casefold()


def _listed(calls: Sequence[Wanted]) -> str:
    return " and ".join(f"{name} {quoted(values)}" for name, values in calls[:4]) or "no call"
