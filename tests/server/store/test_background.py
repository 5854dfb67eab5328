"""Background responses, on two servers that share a Redis."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pytest
from openai.types.responses import Response

from tests.kit.in_process import serving
from tests.server.console.kit import get
from tests.server.dialects.kit import _RESPONSES_EVENT as EVENT
from tests.server.dialects.kit import (
    RESPONSES_GREP,
    THINK_SAY_CALL,
    call,
    events_of,
    fold_response,
    named_events,
    openai_client,
    post,
    prompt_of,
    respond,
)
from tests.server.helpers import wait_until

PATH, TEXT = "/v1/responses", "One two three four five six seven eight nine ten."


def polled(server, response_id):
    status, response = get(server, f"{PATH}/{response_id}")
    assert status == 200, response
    Response.model_validate(response)
    return response


def ended(server, response_id):
    wait_until(lambda: polled(server, response_id)["status"] != "in_progress")
    return polled(server, response_id)


def resumed(server, response_id):
    events = named_events(server.send("GET", f"{PATH}/{response_id}?stream=true").read().decode())
    assert [EVENT.validate_python(one).sequence_number for one in events] == [*range(len(events))]
    return events


def held(server, gate, **body):
    """The id of a response that waits in mid-text, and whose client has left."""
    gate.clear()
    client = openai_client(server).responses
    with client.create(input=server.cue(TEXT), background=True, stream=True, **body) as stream:
        response_id = next(stream).response.id
        next(event for event in stream if event.type == "response.output_text.delta")
    return response_id


def ledger(redis, response_id):
    return f"toolwire:ledger::{response_id}"


def test_it_returns_at_once_and_is_reported_when_it_ends(two, gate):
    one, other = two
    gate.clear()
    conversation = post(one, "/v1/conversations", {})["id"]
    with openai_client(one) as client:
        given = {"input": one.cue(TEXT), "conversation": conversation}
        first = client.responses.create(**given, background=True)
        assert (first.status, first.background, first.usage) == ("in_progress", True, None)
        assert client.responses.retrieve(first.id) == first  # On the same connection.
    assert polled(other, first.id)["status"] == "in_progress"
    following = {"previous_response_id": first.id, "input": "CUE"}
    assert post(other, PATH, following, 400)["error"]["code"] == "previous_response_not_completed"
    assert first._request_id not in one.log()
    gate.set()
    response = ended(other, first.id)
    assert response["output"][0]["content"][0]["text"] == TEXT
    assert TEXT in prompt_of(other, PATH, following)
    assert TEXT in prompt_of(other, PATH, {"conversation": conversation, "input": "CUE"})
    assert post(other, f"{PATH}/{first.id}/cancel", {}) == response
    lines = wait_until(lambda: [x for x in one.log().splitlines() if first._request_id in x])
    tokens = response["usage"]["output_tokens"]
    assert "outcome=ok" in lines[0] and f"completion_tokens={tokens}" in lines[0]
    wait_until(lambda: get(one, f"/console/requests/{first._request_id}")[1].get("state") == "ok")


def test_a_stream_resumes_anywhere_with_the_same_events(two, gate):
    one, other = two
    response_id = held(one, gate)
    client = openai_client(other).responses
    with client.retrieve(response_id, stream=True, starting_after=2) as stream:
        following = [next(stream)]
        gate.set()
        following += stream
    events = resumed(one, response_id)
    assert [event.to_dict() for event in following] == events[3:]
    assert fold_response(events) == polled(other, response_id)
    for last in range(len(events) + 1):
        rest = client.retrieve(response_id, stream=True, starting_after=last)
        assert [event.to_dict() for event in rest] == events[last + 1 :]
    with client.stream(response_id=response_id, starting_after=3) as stream:
        assert stream.get_final_response().output_text == TEXT


@pytest.mark.parametrize(
    ("turns", "tool"),
    [
        ([THINK_SAY_CALL], RESPONSES_GREP),
        ([call("web_search", query="cats"), "Found."], {"type": "web_search"}),
    ],
)
def test_its_stream_is_that_of_any_response_and_is_written_in_batches(two, own_redis, turns, tool):
    one, other = two
    plain, events = (
        events_of(one, PATH, {"input": one.cue(*turns), "tools": [tool], "background": is_it})
        for is_it in (False, True)
    )
    assert [event["type"] for event in events] == [event["type"] for event in plain]
    response_id = events[0]["response"]["id"]
    assert resumed(other, response_id) == events
    assert int(own_redis.client.hget(ledger(own_redis, response_id), "length")) < len(events) / 2
    assert own_redis.client.ttl(ledger(own_redis, response_id)) <= 3600
    own_redis.client.delete(ledger(own_redis, response_id))
    assert post(other, f"{PATH}/{response_id}/cancel", {}) == events[-1]["response"]
    assert get(other, f"{PATH}/{response_id}?stream=true")[1]["error"]["param"] == "stream"


def test_cancelling_from_anywhere_aborts_it_and_keeps_what_it_had_said(two, gate):
    one, other = two
    conversation = post(one, "/v1/conversations", {})["id"]
    response_id = held(one, gate, conversation=conversation)
    with ThreadPoolExecutor() as threads:
        cancels = threads.map(lambda at: post(at, f"{PATH}/{response_id}/cancel", {}), two * 2)
        first, *others = cancels
    assert others == [first] * 3 and first["status"] == "cancelled"
    (item,) = first["output"]
    assert item["status"] == "incomplete" and TEXT.startswith(item["content"][0]["text"])
    wait_until(lambda: not one.running_requests())
    assert polled(one, response_id) == resumed(other, response_id)[-1]["response"] == first
    assert get(one, f"/v1/conversations/{conversation}/items")[1]["data"] == []
    plain = respond(one, input="Hi.", max_output_tokens=1)["id"]
    assert post(one, f"{PATH}/{plain}/cancel", {}, 400)["error"]["code"] == "not_background"
    post(one, f"{PATH}/resp_{'0' * 32}/cancel", {}, 404)


def test_deleting_aborts_it_and_ends_its_streams(two, gate):
    one, other = two
    response_id, client = held(one, gate), openai_client(other).responses
    stream = client.retrieve(response_id, stream=True)
    client.delete(response_id)
    with pytest.raises(openai.APIError, match="was not found"):
        list(stream)
    wait_until(lambda: not one.running_requests())
    assert get(one, f"{PATH}/{response_id}")[0] == 404


@pytest.mark.parametrize("is_stored", [False, True])
def test_one_whose_server_fell_silent_is_ended_by_its_readers(two, own_redis, is_stored):
    """Its log is put back to what a server leaves that is killed before its last write."""
    one, other = two
    response = respond(one, stream=True, input=one.cue(TEXT), background=True)
    name, redis = ledger(own_redis, response["id"]), own_redis.client
    redis.hdel(name, redis.hincrby(name, "length", -1))
    redis.hset(name, mapping={"head": '{"version":1,"state":"storing"}', "changed": 0})
    if not is_stored:
        redis.delete(f"toolwire:response::{response['id']}")
    with ThreadPoolExecutor() as threads:
        polling = threads.submit(polled, one, response["id"])
        *_, error, last = resumed(other, response["id"])
    assert last["response"] == polling.result()
    if is_stored:
        assert last["response"] == response
    else:
        assert (error["code"], last["response"]["status"]) == ("server_lost", "failed")
        assert last["response"]["output"] == response["output"]


def test_an_error_in_mid_generation_fails_it(two):
    one, other = two
    body = {"tools": [RESPONSES_GREP], "tool_choice": "required", "background": True}
    response = ended(other, respond(one, input=one.cue("No call."), **body)["id"])
    assert (response["status"], response["error"]["code"]) == ("failed", "server_error")


def test_it_goes_on_through_a_short_loss_of_the_store(two, own_redis, gate):
    one, other = two
    response_id, start = held(one, gate), len(one.log())
    own_redis.stop()
    gate.set()
    wait_until(lambda: "The store failed" in one.log()[start:])
    own_redis.start()
    assert fold_response(resumed(other, response_id))["status"] == "completed"


@pytest.mark.parametrize(("seconds", "status"), [(0, "failed"), (60, "completed")])
def test_it_is_an_open_request_which_a_shutdown_drains_or_fails(two, start, gate, seconds, status):
    def finish_once_stopping():
        if seconds:
            wait_until(lambda: server.send("GET", "/health").status == 503)
            gate.set()

    flags = "--shutdown-timeout", seconds, "--max-open-requests", 1
    with ThreadPoolExecutor() as threads, start(*flags) as server:
        response_id = held(server, gate)
        assert post(server, PATH, {"input": "Hi."}, 503)["error"]["code"] == "overloaded"
        threads.submit(finish_once_stopping)
    assert polled(two[0], response_id)["status"] == status
    assert resumed(two[1], response_id)[-1]["type"] == f"response.{status}"


def test_in_the_default_store_only_its_key_reaches_it(stand_in):
    with serving(stand_in("hermes"), "--api-key", "dummy", "other") as server:
        client = openai_client(server).responses
        response = client.create(input="Hi.", background=True, extra_body={"ignore_eos": True})
        for method, end in (
            ("GET", ""),
            ("GET", "?stream=true"),
            ("POST", "/cancel"),
            ("DELETE", ""),
        ):
            path, key = f"{PATH}/{response.id}{end}", {"Authorization": "Bearer other"}
            with closing(server.send(method, path, None, key)) as reply:
                assert json.load(reply)["error"]["code"] == "response_not_found"
        assert client.cancel(response.id).status == "cancelled"
        wait_until(lambda: not server.running_requests())
