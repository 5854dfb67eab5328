"""Ledgers, the tickets that are made of them, and the scopes in which a key finds things."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.store.stores import asked, name, only_durable, opened, put, turn
from toolwire.server.errors import Refusal
from toolwire.server.store.backend import Change
from toolwire.server.store.responses import Past, Stored


def test_a_ledger_changes_only_for_who_has_seen_its_last_change(url):
    access = opened(url).access
    first = access.change("key:a", "", Change(60, b"head", [b"\x00\xff", b"1"]))
    assert access.change("key:a", "", Change(60, b"other")) is None
    second = access.change("key:a", first, Change(60, added=[b"2", b"3"], blanked=1))
    assert access.change("key:a", first, Change(60, added=[b"late"])) is None
    page = access.read("key:a")
    assert page[:3] == (second, b"head", 4) and page.age >= 0
    assert page.entries == [b"\x00\xff", b"", b"2", b"3"]
    assert [access.read("key:a", *at).entries for at in [(2, 1), (0, 0), (9,)]] == [[b"2"], [], []]
    assert [access.remove("key:a"), access.remove("key:a")] == [True, False]
    assert access.change("key:a", second, Change(60, added=[b"late"])) is None
    access.change("key:b", "", Change(60, b"head", [b""]))
    assert access.read("key:b").entries == [b""]
    access.change("key:a", "", Change(0, b"head", [b"expired"]))
    assert access.read("key:a") is None


@only_durable
def test_a_ticket_is_claimed_once_and_only_by_its_key(url):
    servers = [opened(url).tickets for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        for ticket in "a", "b:\ud83d", "":
            servers[0].put("key", ticket, b"value")
            assert servers[1].claim("other", ticket) is None
            assert servers[1].peek("key", ticket) == b"value"
            claims = [threads.submit(each.claim, "key", ticket) for each in servers * 2]
            assert [each.result() for each in claims if each.result()] == [b"value"]


@only_durable
def test_an_adopted_scope_stays_open_to_its_heir_alone(url):
    store = opened(url)
    put(store, 1, "Old.")
    store.tickets.put("key", "a", b"value")
    store.access.adopt("heir", ["key"])
    store.access.adopt("heir", ["rotated"])
    store = opened(url)
    past = store.past("heir", name(1), "").then(turn("New."))
    store.put("heir", name(2), Stored(b"{}", past))
    assert store.tickets.claim("heir", "a") == b"value"
    with pytest.raises(Refusal):
        asked(store, 2)
    store.delete("heir", name(1))
    assert list(store.past("heir", name(2), "").messages) == turn("Old.") + turn("New.")


def test_pinned_ledgers_are_not_evicted_and_leave_room_for_other_keys():
    store, block = opened(None, store_max_mb=2), bytes(100_000)

    def fill(key):
        for number in range(30):
            try:
                store.access.change(f"{key}:{number}", "", Change(60, block, is_pinned=True))
            except Refusal as refusal:
                assert refusal.code == "store_full"
                return number
        return None

    store.tickets.put("key", "loose", block)
    assert [fill("key"), fill("other")] == [10, 5]
    for number in range(30):
        assert store.put("key", name(number), Stored(block, Past().then(turn("Hi."))))
    assert store.tickets.peek("key", "loose") is None
    assert all(store.access.remove(f"key:{number}") for number in range(10))
    assert fill("key") == 7
