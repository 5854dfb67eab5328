"""What a record says of several models, of a turn with rounds, and of other kinds of request."""

import json
from contextlib import closing

import pytest

from tests.server.console.kit import KEY, OTHER_KEY, RULES, bearer, call, get, listed, system, user
from tests.server.console.team import (
    LOSING_SEED,
    RESPONSES,
    SECRET,
    long_history,
    record_of,
    states,
    tool_loop,
    with_shop,
)
from tests.server.helpers import started, wait_until
from tests.server.turns.fitting.kit import MESSAGES_READ, READ, blocks, item_round

CHAT = "/v1/chat/completions"
COMPACTING = {"context_management": [{"type": "compaction", "compact_threshold": 2000}]}


def answered(server, body, path=RESPONSES):
    """The reply and its record."""
    response = server.send("POST", path, body, bearer(KEY))
    reply = json.load(response)
    return reply, get(server, f"/console/requests/{response.headers['x-request-id']}", KEY)[1]


def kinds(record):
    return [step["type"] for step in record["steps"]]


def rounds(record):
    return [step for step in record["steps"] if "output" in step]


def replayed(server, record):
    return record_of(server, record["as_chat"], CHAT)["prompt"]["text"]


def opened(server, body):
    return json.load(server.send("POST", "/console/as-chat", body, bearer(KEY)))


def test_each_round_has_its_own_prompt_tokens_and_calls(team):
    reply, record = answered(team, body := tool_loop(team))
    assert kinds(record) == ["listing", "round", "call", "round", "call", "round"]
    _, first, stock, second, order, third = record["steps"]
    assert (stock["name"], json.loads(stock["arguments"])) == ("shop__stock", {"item": "tea"})
    assert (stock["result"], stock["error"]) == ("tea: 4173 in stock", None)
    assert "not for sale" in order["result"] and order["error"] == "tool"
    assert [each["verdict"] for each in first["output"]["calls"]] == ["valid"]
    assert [choice["content"] for choice in record["choices"]] == ["There is tea."]
    assert "4173" not in record["prompt"]["text"] and "4173" in json.dumps(second["prompt"])
    assert second["prompt"]["shared_tokens"] >= first["usage"]["prompt_tokens"]
    assert record["prompt_usage"] == first["usage"] and third["usage"]["cached_tokens"]
    usage, told = record["usage"], reply["usage"]
    assert usage["prompt_tokens"] == told["input_tokens"]
    assert usage["cached_tokens"] == told["input_tokens_details"]["cached_tokens"]
    assert usage["completion_tokens"] == told["output_tokens"]
    assert record["times"]["tools"] >= stock["seconds"] + order["seconds"] - 1e-3
    assert sum(record["times"].values()) == pytest.approx(record["seconds"], abs=1e-3)
    assert record["record"] in [each["record"] for each in listed(team, "search=4173", KEY)]

    following = record_of(team, body | {"input": "And?", "previous_response_id": reply["id"]})
    assert following["cache"]["compared_with"]["record"] == record["record"]
    assert following["cache"]["shared_tokens"] >= third["usage"]["prompt_tokens"]
    assert not following["cache"]["causes"] and not following["steps"]
    assert replayed(team, record) == record["prompt"]["text"]


def test_a_turn_at_its_limit_of_rounds_says_so(team):
    record = record_of(team, with_shop(team, team.cue(*[call("shop__stock", item="tea")] * 4)))
    assert (len(rounds(record)), record["ending"]) == (3, "paused")


@pytest.mark.parametrize(("approve", "said"), [(True, "given"), (False, "denied")])
def test_an_approval_is_asked_for_and_answered(team, approve, said):
    body = with_shop(team, team.cue(call("shop__order", item="tea"), "Well."), "always")
    reply, record = answered(team, body)
    assert (record["steps"][-1]["approval"], record["steps"][-1]["result"]) == ("asked", None)
    assert "tools" not in record["times"]
    answer = {"type": "mcp_approval_response", "approval_request_id": reply["output"][-1]["id"]}
    body |= {"input": [answer | {"approve": approve}], "previous_response_id": reply["id"]}
    record = record_of(team, body)
    assert kinds(record) == ["call", "round"] and record["steps"][0]["approval"] == said
    assert ("ordered tea" in record["prompt"]["text"]) == approve
    if approve:
        assert record_of(team, body)["state"] == "refused"


def test_no_record_holds_a_servers_credentials(team):
    body, shop = tool_loop(team), team.shop
    named = {"type": "url", "name": "shop", "url": f"{shop.url}?key={SECRET}"}
    messages = {"messages": [user("Hi")], "max_tokens": 9, "model": "coder"}
    messages["mcp_servers"] = [named | {"authorization_token": SECRET}]
    messages["tools"] = [{"type": "mcp_toolset", "mcp_server_name": "shop"}]
    lost = body["tools"][0] | {"server_url": f"{shop.origin}/{SECRET}"}
    wrong = body["tools"][0] | {"headers": [SECRET], "authorization": {"token": SECRET}}
    for path, sent in (
        (RESPONSES, body),
        (RESPONSES, body | {"tools": [lost]}),
        (RESPONSES, body | {"tools": [wrong]}),
        (RESPONSES, body | {"model": "nobody"}),
        (RESPONSES, json.dumps(body).encode()[:-1]),
        (f"{RESPONSES}/compact", body),
        (CHAT, body | {"messages": [user("Hi")]}),
        ("/v1/messages", messages),
    ):
        assert SECRET not in json.dumps(record_of(team, sent, path)), (path, sent)
    assert not listed(team, f"search={SECRET}", KEY)
    assert SECRET not in json.dumps([opened(team, body), opened(team, messages)])


def test_what_was_truncated_or_cleared_shows_and_is_not_blamed_on_others(team):
    body = long_history(team, 14, truncation="auto")
    record = record_of(team, body)
    assert kinds(record) == ["truncated", "round"] and record["steps"][0]["rounds"] > 0
    assert replayed(team, record) == record["prompt"]["text"]
    assert "truncation" in opened(team, body)["left_out"]
    more = [item for number in range(14, 24) for item in item_round(number)]
    again = record_of(team, body := long_history(team, 15, truncation="auto"))
    later = record_of(team, body | {"input": body["input"] + more})
    assert later["conversation"] == again["conversation"]
    assert "The server fitted" in later["cache"]["causes"][0]

    edit = {"type": "clear_tool_uses_20250919", "trigger": {"type": "tool_uses", "value": 2}}
    body = {"model": "coder", "messages": blocks(6), "tools": [MESSAGES_READ], "max_tokens": 9}
    record = record_of(team, body | {"context_management": {"edits": [edit]}}, "/v1/messages")
    assert kinds(record) == ["cleared", "round"] and record["steps"][0]["what"] == "tool_uses"


def test_a_summary_is_a_round_of_its_own_and_the_next_turn_follows_it(team):
    reply, record = answered(team, long_history(team, 8, **COMPACTING))
    assert kinds(record) == ["summary", "compacted", "round"]
    assert "Ten pages" in record["steps"][0]["output"]["content"]
    assert [choice["content"] for choice in record["choices"]] == ["Done."]
    body = {"model": "coder", "input": [*reply["output"], user("And?")], "tools": [READ]}
    following = record_of(team, body)
    assert following["conversation"] == record["conversation"] and not following["cache"]["miss"]
    assert "Ten pages" in json.dumps(opened(team, body)["request"]["messages"])

    asked = record_of(team, long_history(team, 8), f"{RESPONSES}/compact")
    assert kinds(asked) == ["summary", "compacted"]
    assert replayed(team, asked) == asked["prompt"]["text"]
    failed = record_of(team, long_history(team, 8, " word" * 2000, **COMPACTING))
    assert "cut off" in failed["steps"][1]["error"]


def test_a_conversation_and_deferred_tools_open_as_far_as_they_can(team):
    made = {"items": [user("The first turn")]}
    kept = json.load(team.send("POST", "/v1/conversations", made, bearer(KEY)))["id"]
    tools = [READ | {"defer_loading": True}, {"type": "tool_search"}]
    body = {"model": "coder", "input": "The second", "conversation": kept, "tools": tools}
    assert "The first turn" in json.dumps(opened(team, body)["request"])
    record = record_of(team, body)
    assert replayed(team, record) == record["prompt"]["text"]
    assert record["not_in_chat"] == ["the deferred tools that had not been found"]
    assert "does not store" in opened(team, body | {"conversation": "conv_gone"})["left_out"][0]


def test_a_background_response_is_recorded_until_it_is_cancelled(team):
    body = {"model": "coder", "input": team.cue("On"), "background": True, "ignore_eos": True}
    response = team.send("POST", RESPONSES, body, bearer(KEY))
    path, made = f"/console/requests/{response.headers['x-request-id']}", json.load(response)
    wait_until(lambda: get(team, path, KEY)[1].get("choices"))
    team.send("POST", f"{RESPONSES}/{made['id']}/cancel", {}, bearer(KEY)).read()
    wait_until(lambda: get(team, path, KEY)[1]["state"] == "aborted")
    assert get(team, path, KEY)[1]["background"]


def test_a_tool_that_still_runs_shows(team):
    cue = team.cue(call("shop__odd_name__35b36687", kind="slow"))
    headers, path = bearer(KEY) | {"X-Request-Id": "slow"}, "/console/requests/slow"
    with closing(started(team, RESPONSES, with_shop(team, cue), headers)):
        wait_until(lambda: get(team, path, KEY)[1].get("times", {}).get("tools"))
    wait_until(lambda: get(team, path, KEY)[1]["state"] == "aborted")
    assert get(team, path, KEY)[1]["steps"][-1]["result"] is None


def test_drafts_and_a_move_to_another_engine(team):
    cue = team.cue("One two three four.", goes_on=True)
    record = record_of(team, {"model": "coder", "input": cue, "seed": LOSING_SEED})
    assert (record["failovers"], record["drafts"]) == (["moved"], {"drafted": 8, "accepted": 6})
    assert record["choices"][0]["content"] == "One two three four."


def test_embeddings_are_recorded_without_their_vectors(team):
    body = {"model": "embedder", "input": ["A quokka.", "Two."]}
    reply, record = answered(team, body, "/v1/embeddings")
    assert (record["dialect"], record["model"], record["body"]) == ("embeddings", "embedder", body)
    assert record["usage"]["prompt_tokens"] == reply["usage"]["prompt_tokens"]
    assert listed(team, "show=embeddings&search=quokka", KEY)[0]["question"] == "A quokka."
    body = {"model": "embedder", "query": "Where?", "documents": ["Here."]}
    record = record_of(team, body, "/v2/rerank")
    assert (record["dialect"], record["state"]) == ("rerank", "refused")


def test_prompts_are_compared_only_within_a_model(team):
    first = [system(f"Two models. {RULES}"), user("Which one?")]
    own = record_of(team, {"model": "coder", "messages": first}, CHAT)
    other = record_of(team, {"model": "claude-haiku-1", "messages": first}, CHAT)
    assert other["model"] == "helper" and own["record"] not in json.dumps(other["cache"])
    later = [*first, {"role": "assistant", "content": "No script."}, user("And?")]
    moved = record_of(team, {"model": "coder", "messages": later}, CHAT)
    assert moved["conversation"] == other["conversation"] != own["conversation"]
    assert "another model" in moved["cache"]["causes"][0]
    assert not moved["cache"]["miss"] and not moved["cache"]["difference"]


def test_a_name_sees_only_its_own_models_and_records(team):
    record = record_of(team, {"model": "helper", "input": "Of the platform"})
    assert list(states(team, OTHER_KEY)) == ["helper", "embedder"]
    assert "coder" not in json.dumps(get(team, "/console/status", OTHER_KEY))
    assert get(team, "/console/model?name=coder", OTHER_KEY)[0] == 404
    assert get(team, f"/console/requests/{record['id']}", OTHER_KEY)[0] == 404
