"""Turns whose server is lost in mid-reply. A script that its grammar forbids fails in vLLM."""

import itertools
import json
from contextlib import ExitStack, contextmanager

import pytest

from tests.kit.client import tool
from tests.models.engines.remote.kit import Relay, events, in_front_of, without_scale_out
from tests.server.dialects.kit import post

CHAT = "/v1/chat/completions"
TOOLS = {"tools": [tool("note", text="string", pages="integer")]}
THOUGHT = "<think>\nÇa va 🦉.\n</think>\n\n"
GIVEN = {"text": "日本語 🦉 and more", "pages": 12}
CALL = '<tool_call>\n{"name": "note", "arguments": %s}\n</tool_call>'
GOOD = CALL % json.dumps(GIVEN, ensure_ascii=False)
BAD = GOOD.replace("12", '"twelve"')
SCHEMA = {"name": "note", "schema": TOOLS["tools"][0]["function"]["parameters"]}


class Fleet:
    def __init__(self, server, relays):
        self.server, self.relays = server, relays

    def break_after(self, *counts):
        """Each of the next tasks breaks after so many tokens, wherever it runs."""
        left, self.asked = iter(counts), []
        for rank, relay in enumerate(self.relays):
            relay.breaks_after = lambda body, rank=rank: self._note(rank, body, left)

    def _note(self, rank, body, left):
        if body.get("sampling_params", body).get("temperature") != 0:  # No probe.
            self.asked.append(rank)
            return next(left, None)
        return None

    def body(self, *scripts, **fields):
        cue = self.server.cue(*scripts, goes_on=True)
        return {"messages": [{"role": "user", "content": cue}], **fields}


@contextmanager
def fleet_of(vllm, count, *answer):
    with ExitStack() as stack:
        relays = [stack.enter_context(Relay(vllm, *answer)) for _ in range(count)]
        yield Fleet(stack.enter_context(in_front_of(vllm, *(r.url for r in relays))), relays)


@pytest.fixture(scope="module")
def fleet(on_remote):
    with fleet_of(on_remote.vllm, 4) as started:
        yield started


def gist(reply):
    calls = [(made["name"], made["arguments"]) for made in reply.calls]
    counts = {name: reply.usage.get(name) for name in ("prompt_tokens", "completion_tokens")}
    return reply.error, reply.reasoning, reply.content, calls, reply.finish, counts


def check_cuts(fleet, script, cuts, **fields):
    body = fleet.body(script, **fields)
    fleet.break_after()
    whole = fleet.server.chat(**body)
    assert not whole.error
    for cut, stream in zip(cuts(whole.usage["completion_tokens"]), itertools.cycle([True, False])):
        fleet.break_after(cut)
        assert gist(fleet.server.chat(**body, stream=stream)) == gist(whole), cut
        assert fleet.asked[0] != fleet.asked[1]
    return whole


def test_a_call_goes_on_from_a_cut(fleet):
    whole = check_cuts(fleet, THOUGHT + GOOD, lambda count: range(0, count, 5), **TOOLS)
    assert json.loads(whole.calls[0]["arguments"]) == GIVEN


@pytest.mark.parametrize(
    ("script", "fields"),
    [
        (json.dumps(GIVEN), {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}),
        ("12 34 56 78", {"structured_outputs": {"grammar": 'root ::= [0-9]+ (" " [0-9]+)*'}}),
        ("🦉🦉🦉 and a stop here", {"stop": "🦉 and a stop"}),
        ("🦉🦉🦉 and much more than fits", {"max_tokens": 14}),
    ],
    ids=["json", "grammar", "stop", "max_tokens"],
)
def test_answers_and_limits_carry_over(fleet, script, fields):
    check_cuts(fleet, script, lambda count: [4, count - 3], **fields)


def test_the_rest_of_a_call_is_held_by_a_grammar_and_not_only_checked(fleet):
    fleet.break_after(20)
    reply = fleet.server.chat(**fleet.body(GOOD, BAD, **TOOLS))
    assert reply.status == 500 and len(fleet.asked) == 2


def test_logprobs_and_choices_carry_over_and_the_move_is_reported(fleet):
    body = fleet.body(GOOD, n=2, logprobs=True, top_logprobs=1, presence_penalty=1, **TOOLS)
    fleet.break_after()
    whole = post(fleet.server, CHAT, body)["choices"]
    before = fleet.server.metric("toolwire_failovers_total", outcome="moved")
    fleet.break_after(22, 25)
    response = fleet.server.send("POST", CHAT, body)
    assert [one["logprobs"] for one in json.load(response)["choices"]] == [
        one["logprobs"] for one in whole
    ]
    assert response.headers["x-toolwire-changed"] == "engine"
    assert response.headers["x-toolwire-weakened"] == "presence_penalty"
    assert fleet.server.metric("toolwire_failovers_total", outcome="moved") == before + 2


def test_a_thinking_budget_counts_across_the_cut(fleet):
    fleet.break_after(5)
    answer = fleet.server.cue("Done.")  # Once it is in the reasoning, it is what follows.
    body = fleet.body(f"<think>\n{answer}" + " on and" * 60, thinking_token_budget=50)
    moved = fleet.server.chat(**body)
    assert gist(moved) == gist(fleet.server.chat(**body)) and moved.content == "Done."


@pytest.mark.parametrize(("breaks", "servers"), [((3, 3), 3), ((3, 3, 3), 3), ((0, 0), 2)])
def test_a_request_that_ends_its_servers_does_not_reach_them_all(fleet, breaks, servers):
    fleet.break_after(*breaks)
    reply = fleet.server.chat(**fleet.body("One two three four five six seven eight nine ten."))
    assert len(fleet.asked) == servers
    assert reply.status == (200 if len(breaks) < servers else 503)


def test_a_clients_own_tag_is_never_left_off(fleet):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "one two three"}}
    fleet.break_after(1)
    reply = fleet.server.chat(**fleet.body("one two three", response_format=tag))
    assert "no other can go on under this grammar" in reply.error["message"]


def test_an_error_in_the_stream_is_a_loss_only_if_the_server_has_died(on_remote):
    with fleet_of(on_remote.vllm, 2) as fleet:
        for relay in fleet.relays:
            relay.last_words = events({"error": {"code": 500, "message": "EngineCore failed"}})
        fleet.break_after(2)
        assert fleet.server.chat(**(body := fleet.body("One two three four."))).status == 500

        def dead(path, _):
            return (503, {}) if path == "/health" and fleet.asked else None

        home = fleet.relays[fleet.asked[0]]
        fleet.break_after(2)
        home.answer = dead
        assert fleet.server.chat(**body).content == "One two three four."
        assert f"{home.url} is down" in fleet.server.log()


def test_a_server_that_holds_grammars_back_for_reasoning_goes_on_too(on_remote):
    forced, answer = TOOLS | {"tool_choice": "required"}, json.dumps(GIVEN)
    typed = {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}
    with fleet_of(on_remote.vllm, 2, without_scale_out) as fleet:
        for good, fields, breaks in [
            (THOUGHT + GOOD, forced, [4]),
            (THOUGHT + GOOD, forced, [35]),
            (GOOD, forced, [20]),
            (answer, typed, [None, 8]),  # It is begun again, after an empty block of reasoning.
        ]:
            for last, status in (good, 200), (good.replace("12", '"twelve"'), 500):
                fleet.break_after(*breaks)
                reply = fleet.server.chat(**fleet.body(*[good] * len(breaks), last, **fields))
                assert (reply.status, len(fleet.asked)) == (status, len(breaks) + 1), last
