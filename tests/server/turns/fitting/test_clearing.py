import json
from itertools import pairwise

import pytest

from tests.server.dialects.kit import anthropic_client, post
from tests.server.turns.fitting.kit import MESSAGES_READ, block_round, blocks, pages_in, seen, user
from toolwire.server.turns.fitting.clearing import PLACEHOLDER

USES, THINKING = "clear_tool_uses_20250919", "clear_thinking_20251015"


def uses(value):
    return {"type": "tool_uses", "value": value}


def tokens(value):
    return {"type": "input_tokens", "value": value}


def body_of(messages, kind=USES, **edit):
    edits = {"edits": [{"type": kind, **edit}]}
    return {"messages": messages, "tools": [MESSAGES_READ], "context_management": edits}


def cleared(server, messages, kind=USES, **edit):
    return seen(server, "/v1/messages", body_of(messages, kind, **edit) | {"max_tokens": 99})


def applied(found):
    return found.reply["context_management"]["applied_edits"]


@pytest.mark.parametrize("edit", [{}, {"trigger": uses(8)}, {"trigger": tokens(4000)}])
def test_nothing_goes_up_to_the_trigger(short, edit):
    found = cleared(short, blocks(8), **edit)
    assert pages_in(found.prompt) == list(range(8)) and applied(found) == []
    assert not any(name.startswith("x-toolwire-") for name in found.headers)


@pytest.mark.parametrize(
    "edit, kept",
    [
        ({"trigger": uses(7)}, [5, 6, 7]),
        ({"trigger": uses(2), "keep": uses(1)}, [7]),
        ({"trigger": tokens(100), "keep": uses(0)}, []),
        ({"trigger": tokens(100), "clear_at_least": tokens(1300)}, [5, 6, 7]),
    ],
)
def test_old_results_go_and_their_calls_stay(short, edit, kept):
    found, whole = cleared(short, blocks(8), **edit), cleared(short, blocks(8))
    assert pages_in(found.prompt) == kept and found.prompt.count(PLACEHOLDER) == 8 - len(kept)
    assert all(f'{{"page": {number}}}' in found.prompt for number in range(8))
    [report] = applied(found)
    assert (report["type"], report["cleared_tool_uses"]) == (USES, 8 - len(kept))
    assert report["cleared_input_tokens"] == pytest.approx(whole.tokens - found.tokens, abs=8)
    assert found.headers["x-toolwire-left-out"] == "clear_tool_uses"


def test_too_small_a_gain_clears_nothing(short):
    found = cleared(short, blocks(8), trigger=tokens(100), clear_at_least=tokens(2000))
    assert len(pages_in(found.prompt)) == 8 and applied(found) == []


@pytest.mark.parametrize("inputs, bare", [(True, [0, 2]), (["find"], [2]), (False, [])])
def test_excluded_tools_and_inputs(short, inputs, bare):
    names = ["read", "note", "find", "read"]
    rounds = [block_round(n, 20, name, "CUE" * (n == 3)) for n, name in enumerate(names)]
    edit = {"trigger": uses(1), "keep": uses(1), "exclude_tools": ["note"]}
    found = cleared(short, sum(rounds, [user("Go.")]), **edit, clear_tool_inputs=inputs)
    assert pages_in(found.prompt) == [1, 3] and applied(found)[0]["cleared_tool_uses"] == 2
    assert [n for n in range(4) if f'{{"page": {n}}}' not in found.prompt] == bare


def test_a_step_leaves_the_last_three_and_then_stays_put(short):
    kept = [pages_in(cleared(short, blocks(n), trigger=tokens(3000)).prompt) for n in range(7, 24)]
    steps = [now for before, now in pairwise(kept) if now[0] != before[0]]
    assert 2 <= len(steps) <= 4 and all(len(step) == 3 for step in steps)
    assert max(map(len, kept)) * 300 < 3000


def test_cleared_calls_go_too_when_they_would_fill_the_context(short):
    found = cleared(short, blocks(600))
    assert applied(found)[0]["cleared_tool_uses"] == 600 - len(kept := pages_in(found.prompt))
    assert applied(found)[0]["cleared_input_tokens"] > 590 * 300 and kept[-3:] == [597, 598, 599]
    assert found.prompt.count('"arguments": {"page"') == found.prompt.count("<tool_response>")
    assert found.headers["x-toolwire-left-out"] == "clear_tool_uses, cleared_calls"


def test_the_sdk_gets_one_report_whole_streamed_and_counted(short):
    body = body_of([*blocks(8), user(short.cue("Done."))], trigger=uses(2)) | {"model": "m"}
    client = anthropic_client(short).beta.messages
    whole = client.create(**body, max_tokens=99)
    with client.stream(**body, max_tokens=99) as stream:
        assert stream.get_final_message().context_management == whole.context_management
    counted, [report] = client.count_tokens(**body), whole.context_management.applied_edits
    original = client.count_tokens(**body | {"context_management": None})
    assert counted.input_tokens == whole.usage.input_tokens + whole.usage.cache_read_input_tokens
    assert counted.context_management.original_input_tokens == original.input_tokens
    assert report.cleared_input_tokens == original.input_tokens - counted.input_tokens
    assert original.context_management is None


@pytest.mark.parametrize(
    "edit, first",
    [
        ({}, 2),
        ({"keep": {"type": "thinking_turns", "value": 2}}, 1),
        ({"keep": "all"}, 0),
        ({"keep": {"type": "all"}}, 0),
    ],
)
def test_thinking_goes_by_whole_turns(shared_server, edit, first):
    def thought(text):
        return {"type": "thinking", "thinking": text, "signature": ""}

    messages = []
    for turn in range(3):
        call, result = block_round(turn, 1)
        call["content"].insert(0, thought(f"Plan {turn}."))
        said = [thought(f"Check {turn}."), {"type": "text", "text": f"Answer {turn}."}]
        messages += user("Go."), call, result, {"role": "assistant", "content": said}
    body = body_of([*messages, user("CUE")], THINKING, **edit) | {"max_tokens": 99}
    body["chat_template_kwargs"] = {"clear_thinking": False}  # Or the template drops it itself.
    found = seen(shared_server("glm"), "/v1/messages", body)
    for word, start in ("Plan", first), ("Check", first), ("Answer", 0):
        assert [n for n in range(3) if f"{word} {n}." in found.prompt] == list(range(start, 3))
    reports = [(r["cleared_thinking_turns"], r["cleared_input_tokens"] > 0) for r in applied(found)]
    assert reports == ([(first, True)] if first else [])


@pytest.mark.parametrize(
    "kind, edit, field",
    [
        (USES, {"keep": tokens(1)}, "keep"),
        (USES, {"keep": "all"}, "keep"),
        (USES, {"trigger": {"type": "tool_uses"}}, "trigger"),
        (USES, {"clear_at_least": tokens(-1)}, "clear_at_least"),
        (THINKING, {"keep": {"type": "thinking_turns", "value": 0}}, "keep"),
    ],
)
def test_a_wrong_edit_is_named(short, kind, edit, field):
    body = body_of([user("Hi.")], kind, **edit) | {"max_tokens": 1}
    assert f"context_management.edits[0].{field}" in json.dumps(post(short, "/messages", body, 400))
