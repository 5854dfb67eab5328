"""The default store's bound, and stores on a full disk."""

import json
import resource
import sqlite3
from contextlib import closing, contextmanager, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit.in_process import serving
from tests.server.store.stores import asked, name, opened, put, turn
from toolwire.models.encoding.index import PrefixIndex
from toolwire.models.peers import Journal, Peers
from toolwire.models.request.errors import UnavailableError
from toolwire.models.request.request import Scope
from toolwire.server.errors import Refusal
from toolwire.server.settings import Settings
from toolwire.server.store.responses import Past, Stored
from toolwire.server.store.urls import open_store


def in_folder(folder, **settings):
    return open_store(Settings(**settings), Peers(0, 2, folder))


@pytest.fixture(params=["memory", "folder"])
def store(request, tmp_path):
    return in_folder(tmp_path if request.param == "folder" else None, store_max_mb=1)


def put_as(store, key, number, size):
    return store.put(key, name(number), Stored(b"{}", Past().then(turn(f"{number:{size}}"))))


def kept(store, key, numbers):
    found = []
    for number in numbers:
        with suppress(Refusal):
            found += [number] * bool(store.get(key, name(number)))
    return found


def test_the_least_recently_used_goes_and_one_that_cannot_fit_takes_none_along(store):
    for number in 1, 2, 3:
        put_as(store, "key", number, 300_000)
    store.get("key", name(1))
    assert put_as(store, "key", 4, 300_000)
    assert not put_as(store, "key", 5, 2_000_000)
    assert kept(store, "key", range(6)) == [1, 3, 4]


def test_shared_history_is_charged_once(store):
    for number in range(1, 201):
        put(store, number, f"{number:2000}", after=number - 1)
    assert kept(store, "key", range(201)) == list(range(1, 201))
    assert len(asked(store, 200)) == 200


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 700_000), st.sampled_from("nnccd")), max_size=20))
def test_the_key_that_holds_most_makes_room(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("store")
    store = in_folder(folder, store_max_mb=1)
    put_as(store, "other", 0, 400_000)
    for number, (size, step) in enumerate(steps, 1):
        last = kept(store, "key", [number - 1])
        if last and step == "d":
            store.delete("key", name(*last))
        put(store, number, f"{number:{size}}", after=step == "c" and last and last[0])
    assert kept(store, "other", [0])
    with closing(sqlite3.connect(folder / "responses")) as database:
        blobs = "SELECT record AS data FROM responses UNION ALL SELECT data FROM segments"
        [(size, rows)] = database.execute(f"SELECT sum(length(data)), count(*) FROM ({blobs})")
        [(charged,)] = database.execute("SELECT sum(size) FROM holdings")
    assert size < 1 << 20 and charged == size + 300 * rows


def test_a_long_conversation_leaves_another_keys_response(stand_in):
    flags = "--api-key", "dummy-a", "dummy-b", "--store-max-mb", 1
    with serving(stand_in("hermes"), *flags) as server:

        def send(key, method, path="", **body):
            return server.send(method, f"/v1/responses{path}", body or None, {"x-api-key": key})

        cue = server.cue("Yes.")
        mine = json.load(send("dummy-b", "POST", input=cue))["id"]
        padded = {"input": cue, "metadata": {"a": " " * 100_000}}
        others = [json.load(send("dummy-a", "POST", **padded))["id"] for _ in range(15)]
        assert [send("dummy-a", "GET", f"/{others[at]}").status for at in (0, -1)] == [404, 200]
        assert send("dummy-b", "POST", input=cue, previous_response_id=mine).status == 200


@contextmanager
def files_of_at_most(size):
    """To a writer, this is a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_on_a_full_disk_health_says_so_and_deleting_makes_room(stand_in, tmp_path):
    with serving(stand_in("hermes"), "--store", f"sqlite:///{tmp_path}/store") as server:
        body = {"input": server.cue("Yes."), "metadata": {"a": " " * 500_000}}
        with files_of_at_most(8 << 20):
            replies = [server.send("POST", "/v1/responses", body) for _ in range(40)]
            ids = [json.load(reply)["id"] for reply in replies if reply.status == 200]
            assert len(ids) > 9 and json.load(replies[-1])["error"]["code"] == "store_unavailable"
            health = json.load(server.send("GET", "/health"))
            assert health == {"status": "degraded", "faults": ["store"]}
            assert {server.send("DELETE", f"/v1/responses/{id}").status for id in ids} == {200}
            assert server.send("POST", "/v1/responses", body).status == 200
            assert json.load(server.send("GET", "/health")) == {"status": "ready"}


def test_a_conversation_that_is_larger_than_the_log_is_deleted_too(tmp_path):
    store, number = opened(f"sqlite:///{tmp_path}/store"), 0
    with files_of_at_most(8 << 20), pytest.raises(UnavailableError):
        while number := number + 1:
            put(store, number, "x" * 500_000, after=number - 1)
    with files_of_at_most(1 << 20):
        for each in range(1, number):
            store.delete("key", name(each))


def test_on_a_full_disk_the_default_store_evicts_and_hints_stay_at_home(tmp_path):
    Journal.create(tmp_path)
    store, index = in_folder(tmp_path), PrefixIndex(1 << 20, 1 << 20, Peers(0, 2, tmp_path))
    put_as(store, "other", 0, 100_000)
    with files_of_at_most(4 << 20):
        for number in range(1, 30):
            put_as(store, "key", number, 400_000)
    with files_of_at_most(1):
        index.keep_replica((Scope(), 7), 3)
        assert index.find(Scope(), iter([7])).replica == 3
        assert kept(store, "other", [0]) + kept(store, "key", [1, 29]) == [0, 29]
