"""vLLM starts every grammar at a task's first token. So a task that goes on gets what remains."""

import codecs
import json
import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from toolwire.models.constraints.demands import NotPlainError
from toolwire.models.engines.base import Step, Task
from toolwire.models.engines.remote.grammars.reading import to_ebnf
from toolwire.parsers.masks.remainder import remainder

_ITEM = re.compile(
    r'"(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\]|\{[\d\s,-]+\}|#.*|::=|\(=|[\w.-]+|\S', re.ASCII
)
_KNOWN_START = re.compile(r'["\[{()|*+?]')


def remaining_grammar(task: Task, token_bytes: Mapping[int, bytes]) -> str | None:
    """None where it cannot be derived, as for a client's own tag or a left-recursive rule."""
    if not (task.grammar and task.grammar_after_reasoning):
        return None
    output = b"".join(map(token_bytes.__getitem__, task.written_ids))
    try:
        rest = remainder(_as_rules(json.loads(task.grammar)["format"]), output)
    except (ValueError, NotPlainError):
        return None
    return json.dumps({"type": "structural_tag", "format": {"type": "grammar", "grammar": rest}})


def _as_rules(format: dict[str, Any]) -> str:
    """A client's regex or grammar stands between two nodes of ours, which share their rules."""
    if format["type"] == "grammar":
        return str(format["grammar"])
    *calls, answer = format["elements"]
    before, own, after = answer["elements"]
    roots = [_root(node) for node in calls] + [f"{_root(before)} own_root {_root(after)}"]
    if own.get("syntax") == "lark":
        raise NotPlainError("it is not made of plain rules")
    ebnf = to_ebnf("regex", own["pattern"]) if own["type"] == "regex" else own["grammar"]
    ours = after["grammar"].split("\n")[1:]
    return "\n".join([f"root ::= {' | '.join(roots)}", *ours, *_renamed(ebnf)])


def _root(node: dict[str, Any]) -> str:
    return "({})".format(node["grammar"].partition("\n")[0].removeprefix("root ::= "))


def _renamed(ebnf: str) -> Iterator[str]:
    """A client's rules, one to a line. Raises ValueError for all but plain EBNF."""
    items = [item for item in _ITEM.findall(ebnf) if item[0] != "#"]
    starts = [at - 1 for at, item in enumerate(items) if item == "::="]
    names = {items[at]: f"own_{at}" for at in starts} | {"root": "own_root"}
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        body = items[start + 2 : end]
        if not all(item in names or _KNOWN_START.match(item) for item in body):
            raise ValueError("it is not made of plain rules")
        counts = (re.sub(r"\s|-1", "", item) if item[0] == "{" else item for item in body)
        yield f"{names[items[start]]} ::= {' '.join(names.get(item, item) for item in counts)}"


async def whole_characters(
    steps: AsyncGenerator[Step], token_bytes: Mapping[int, bytes]
) -> AsyncGenerator[Step]:
    """xgrammar's rules cannot begin within a character, so its first tokens wait for its last."""
    held: Step | None = None
    async with aclosing(steps):
        async for step in steps:
            if held:
                logprobs = held.logprobs and [*held.logprobs, *(step.logprobs or ())]
                ids, is_free = [*held.ids, *step.ids], held.is_free or step.is_free
                step, held = replace(step, ids=ids, logprobs=logprobs, is_free=is_free), None
            if step.finish or _ends_whole(step, token_bytes):
                yield step
            else:
                held = step


def _ends_whole(step: Step, token_bytes: Mapping[int, bytes]) -> bool:
    if not step.ids or b"" < token_bytes[step.ids[-1]][-1:] < b"\x80":
        return True
    end = b"".join(map(token_bytes.__getitem__, step.ids[-4:]))[-3:]
    return codecs.utf_8_decode(end, "ignore", False)[1] == len(end)
