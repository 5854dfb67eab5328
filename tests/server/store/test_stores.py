"""One contract for the stores in memory, in SQLite and in Redis, and what the last two add."""

import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.kit.redis import PASSWORD
from tests.server.store.stores import (
    SAMPLE,
    asked,
    assert_has_sample,
    contents,
    name,
    only_durable,
    opened,
    put,
    turn,
)
from toolwire.models.request.conversation import Image, Message
from toolwire.models.request.errors import LoadError, UnavailableError
from toolwire.server.errors import Refusal
from toolwire.server.store import records
from toolwire.server.store.responses import Past, Stored

VERSION_1 = Path(__file__).with_name("version_1")


def assert_not_found(store, key, response_id):
    assert store.output(key, response_id) == {}
    for use, code in [
        (lambda: store.get(key, response_id), "response_not_found"),
        (lambda: store.past(key, response_id, "field"), "previous_response_not_found"),
        (lambda: store.delete(key, response_id), "response_not_found"),
    ]:
        with pytest.raises(Refusal) as caught:
            use()
        assert (caught.value.status, caught.value.code) == (404, code)


def test_all_that_a_response_carries_survives(url):
    store = opened(url)
    store.put("key", name(1), SAMPLE)
    assert_has_sample(store)
    assert_has_sample(opened(url) if url else store)


def test_only_its_key_and_its_id_reach_a_response(url):
    store = opened(url)
    store.put("key", name(1), SAMPLE)
    for key, response_id in ("other", name(1)), ("", name(1)), ("key", name(2)), ("key", "\ud83d"):
        assert_not_found(store, key, response_id)
    store.delete("key", name(1))
    assert_not_found(store, "key", name(1))


def test_branches_outlive_the_response_that_they_follow(url):
    store = opened(url)
    put(store, 1, "a")
    put(store, 2, "b", after=1)
    put(store, 3, "c", after=1)
    put(store, 4, "c", after=1)
    store.delete("key", name(1))
    store.delete("key", name(4))
    reader = opened(url) if url else store
    assert (asked(reader, 2), asked(reader, 3)) == (["a", "b"], ["a", "c"])


def test_a_response_may_be_deleted_while_the_next_is_written(url):
    store = opened(url)
    store.put("key", name(1), SAMPLE)
    past = store.past("key", name(1), "previous_response_id")
    store.delete("key", name(1))
    store.put("key", name(2), Stored(b"{}", past.then(turn("b"))))
    found = (opened(url) if url else store).past("key", name(2), "previous_response_id")
    assert list(found.messages) == [*past.messages, *turn("b")]
    assert list(found.changes) == list(past.changes)


@only_durable
@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1), (2, 1, 3)])
def test_deleting_every_response_leaves_nothing(url, order):
    store = opened(url)
    put(store, 1, "a")
    put(store, 2, "b", after=1)
    put(store, 3, "c", after=1)
    for number in order:
        store.delete("key", name(number))
    assert contents(url) == []


@only_durable
@pytest.mark.parametrize("by_id", [True, False])
def test_a_history_is_written_once_however_it_is_sent(url, by_id):
    stores, history = [opened(url), opened(url)], []
    for number in range(1, 7):
        store, text = stores[number % 2], f"question {number}"
        history += turn(text)
        if by_id:
            put(store, number, text, after=number - 1)
        else:
            store.put("key", name(number), Stored(b"{}", Past().then(history)))
    assert b"".join(contents(url)).count(b"question") == 6
    assert asked(opened(url), 6) == [f"question {number}" for number in range(1, 7)]


@only_durable
def test_a_response_expires_and_leaves_what_a_later_one_needs(url):
    brief, lasting = opened(url, store_expiry=1), opened(url)
    put(brief, 1, "needed")
    put(lasting, 2, "kept", after=1)
    put(brief, 3, "forgotten", after=2)
    time.sleep(1.05)
    assert_not_found(brief, "key", name(1))
    put(lasting, 4, "other")
    assert b"forgotten" not in b"".join(contents(url))
    assert len(contents(url)) == 2 + 3
    assert asked(opened(url), 2) == ["needed", "kept"]


@only_durable
def test_many_may_open_and_write_at_once(url):
    def converse(first):
        store = opened(url)
        for step in range(5):
            put(store, first + step, str(step), after=step and first + step - 1)
            if step:
                store.delete("key", name(first + step - 1))
        return asked(opened(url), first + 4)

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(converse, range(10, 70, 10))) == [list("01234")] * 6


def test_a_frozen_store_keeps_only_one_call_waiting(redis, caplog):
    store = opened(f"{redis.url}?socket_timeout=0.3")
    redis.client.client_pause(10_000, all=False)
    try:
        with pytest.raises(UnavailableError):
            put(store, 1, "a")
        with ThreadPoolExecutor(8) as threads:
            calls = [threads.submit(put, store, number, "a") for number in range(2, 10)]
    finally:
        redis.client.client_unpause()
    assert {call.exception().code for call in calls} == {"store_unavailable"}
    assert caplog.text.count("The store failed") < 5
    put(store, 10, "a")


def test_sqlite_waits_for_another_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    store = opened("sqlite:///relative.db")
    hold = (
        "import sqlite3, time; database = sqlite3.connect('relative.db');"
        "database.execute('BEGIN IMMEDIATE'); print(flush=True); time.sleep(0.2)"
    )
    with subprocess.Popen([sys.executable, "-c", hold], stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        put(store, 1, "a")
    assert asked(store, 1) == ["a"]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o600}


def test_a_sqlite_store_of_version_1_opens(tmp_path):
    """Never write this sample anew. A later version gets one of its own."""
    shutil.copy(VERSION_1 / "store.sqlite", tmp_path)
    assert_has_sample(opened(f"sqlite:///{tmp_path}/store.sqlite"))


def test_a_redis_store_of_version_1_opens(redis):
    """The sample is the commands that make its keys, in Redis's own protocol."""
    with socket.create_connection(("127.0.0.1", redis.port)) as connection:
        commands = (VERSION_1 / "store.resp").read_bytes()
        connection.sendall(b"AUTH %b\r\n%bQUIT\r\n" % (PASSWORD.encode(), commands))
        assert b"-" not in connection.makefile("rb").read()
    assert_has_sample(opened(redis.url))


def test_a_segment_with_images_is_of_version_2_and_opens():
    """Never write this sample anew."""
    sample = (
        b'{"version":2,"messages":[{"role":"tool","content":"Seen","reasoning":"","calls":[],'
        b'"call_id":"c","name":null,"parts":["Seen",'
        b'{"source":"data:,","kind":"input_image","is_optional":true}]}],"changes":[]}'
    )
    messages = [Message.of("tool", ["Seen", Image("data:,", "input_image", True)], "c")]
    assert records.read_segment("id", sample).messages == messages
    assert records.write_segment(messages, []) == sample
    assert records.write_segment([Message("user", "Hi")], []).startswith(b'{"version":1,')


def test_a_newer_version_is_named(redis, tmp_path):
    store, file = opened(redis.url), f"sqlite:///{tmp_path}/store.db"
    opened(file)
    with closing(sqlite3.connect(tmp_path / "store.db")) as database:
        database.execute("PRAGMA user_version = 2")
    redis.client.set("toolwire:version", 2)
    for url in redis.url, file:
        with pytest.raises(LoadError, match="format version 2, and this release reads up to 1"):
            opened(url)
    redis.client.hset(f"toolwire:response:key:{name(1)}", "record", b'{"version":2}\n')
    with pytest.raises(UnavailableError, match="format version 2") as caught:
        store.get("key", name(1))
    assert caught.value.code == "store_version_unknown"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "takes sqlite"),
        ("postgres://me:SECRET@127.0.0.1:{closed}", "takes sqlite"),
        ("sqlite://me:SECRET@host/file", "takes sqlite"),
        ("sqlite:///:memory:", "takes sqlite"),
        ("sqlite:///{folder}/missing/store.db", "No such file"),
        ("sqlite:///{folder}/text", "not a database"),
        ("sqlite:///{folder}/foreign", "of something else"),
        ("redis://:SECRET/x@127.0.0.1:{closed}", "takes sqlite"),
        ("redis://:SECRET@127.0.0.1:SECRET", "takes sqlite"),
        ("redis://127.0.0.1:{closed}/zero", "takes sqlite"),
        ("redis://127.0.0.1:{closed}?SECRET=1", "takes sqlite"),
        ("redis://:SECRET@127.0.0.1:{closed}", "refused"),
        ("rediss://:SECRET@127.0.0.1:{closed}", "refused"),
        ("redis://:SECRET@127.0.0.1:{port}", "invalid username-password"),
    ],
)
def test_a_store_that_cannot_be_used_stops_the_start(url, cause, tmp_path, redis):
    (tmp_path / "text").write_text("Some notes, and no database. " * 9)
    with closing(sqlite3.connect(tmp_path / "foreign")) as database:
        database.execute("CREATE TABLE notes (text)")
    with socket.socket() as closed, pytest.raises(LoadError, match=cause) as caught:
        closed.bind(("127.0.0.1", 0))
        opened(url.format(folder=tmp_path, port=redis.port, closed=closed.getsockname()[1]))
    assert "SECRET" not in str(caught.value)
    assert "\n" not in str(caught.value)
