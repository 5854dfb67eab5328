"""Servers that share a store, are restarted, or lose it."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from tests.kit.in_process import serving
from tests.kit.redis import PASSWORD, running_redis
from tests.server.dialects.kit import (
    RESPONSES_GREP,
    THINK_SAY_CALL,
    events_of,
    post,
    prompt_of,
    respond,
)
from tests.server.store.stores import only_durable

PATH = "/v1/responses"


@only_durable
def test_a_conversation_goes_on_at_another_server_and_after_a_restart(url, stand_in):
    model = stand_in("hermes")
    with serving(model, "--store", url) as other:
        with serving(model, "--store", url) as stopped:
            given = [
                {"type": "additional_tools", "tools": [RESPONSES_GREP]},
                {"role": "user", "content": "Half \ud83d. " + stopped.cue(THINK_SAY_CALL)},
            ]
            first = respond(stopped, stream=True, input=given)
            assert json.load(other.send("GET", f"{PATH}/{first['id']}")) == first
        results = [
            {"type": "function_call_output", "call_id": item["call_id"], "output": "CUE"}
            for item in first["output"][2:]
        ]
        whole = prompt_of(other, PATH, {"input": [*given, *first["output"], *results]})
        following = {"previous_response_id": first["id"], "input": results}
        assert prompt_of(other, PATH, following) == whole
        references = [{"id": item["id"]} for item in first["output"]]
        assert prompt_of(other, PATH, {"input": [*given, *references, *results]}) == whole
        with serving(model, "--store", url) as restarted:
            assert prompt_of(restarted, PATH, following) == whole
            assert restarted.send("DELETE", f"{PATH}/{first['id']}").status == 200
        post(other, PATH, following, 404)


def test_a_slow_store_holds_back_only_the_end_of_its_own_reply(stand_in, tmp_path):
    path = tmp_path / "store.db"
    with (
        serving(stand_in("hermes"), "--store", f"sqlite:///{path}") as server,
        closing(sqlite3.connect(path)) as database,
        ThreadPoolExecutor() as threads,
    ):
        database.execute("BEGIN IMMEDIATE")
        whole = threads.submit(respond, server, input=server.cue("Hi."))
        stream = server.send("POST", PATH, {"input": server.cue("Hi."), "stream": True})
        assert b"event: response.output_item.done\n" in stream
        rest = threads.submit(stream.read)
        respond(server, input=server.cue("Hi."), store=False)
        assert not (whole.done() or rest.done())
        database.rollback()
        assert b"response.completed" in rest.result()
        assert whole.result()["status"] == "completed"


def test_a_store_that_is_down_gives_errors_until_it_is_back(stand_in):
    with running_redis() as redis, serving(stand_in("hermes"), "--store", redis.url) as server:
        first = respond(server, input=server.cue("Hi."))
        redis.stop()
        new = {"input": server.cue("Hi.")}
        for body in new, new | {"previous_response_id": first["id"]}:
            assert post(server, PATH, body, 503)["error"]["code"] == "store_unavailable"
        for method in "GET", "DELETE":
            assert server.send(method, f"{PATH}/{first['id']}").status == 503
        events = events_of(server, PATH, new)
        assert [event["type"] for event in events[-2:]] == ["error", "response.failed"]
        assert events[-2]["code"] == "store_unavailable"
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        respond(server, **new, store=False)
        assert "The store failed" in server.log()
        assert PASSWORD not in server.log()
        redis.start()
        respond(server, **new, previous_response_id=first["id"])
