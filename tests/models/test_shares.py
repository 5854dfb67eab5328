"""Threads and caches are shared out by key."""

import sys
import threading
import weakref

import pytest
from cachetools import LRUCache
from hypothesis import given
from hypothesis import strategies as st

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.keyed_threads import KeyedThreads, current_key, waiting


@pytest.fixture
def gate():
    yield (event := threading.Event())
    event.set()


def test_a_key_waits_only_for_its_own_work(gate):
    threads = KeyedThreads(2, "test")
    blocked = [threads.submit("a", gate.wait) for _ in range(2)]
    queued = threads.submit("a", current_key.get)
    assert threads.submit("b", current_key.get).result(30) == "b"
    assert not queued.running() and not queued.done()
    gate.set()
    assert [each.result(30) for each in [*blocked, queued]] == [True, True, "a"]


def test_cancelled_work_is_let_go_at_once_and_an_error_frees_its_place(gate):
    threads = KeyedThreads(1, "test")
    failing = threads.submit("a", lambda: gate.wait() / 0)
    body = threading.Event()
    dropped, body = threads.submit("a", body.set), weakref.ref(body)
    assert dropped.cancel() and body() is None
    gate.set()
    assert isinstance(failing.exception(30), ZeroDivisionError)
    assert threads.submit("a", int).result(30) == 0


def test_a_thread_that_waits_gives_up_its_place(gate):
    def fetch():
        with waiting():
            return gate.wait()

    threads = KeyedThreads(1, "test")
    fetches = [threads.submit("a", fetch) for _ in range(20)]
    assert threads.submit("a", gate.set).result(30) is None
    assert all(each.result(30) for each in fetches)


@given(st.lists(st.tuples(st.integers(0, 9), st.none() | st.integers(1, 8))))
def test_one_owner_has_a_least_recently_used_cache(steps):
    ours, reference = BoundedCache(20, int), LRUCache(20, int)
    for key, size in steps:
        if size is None:
            assert ours.get(key) == reference.get(key)
        else:
            reference.pop(key, None)
            ours[key] = reference[key] = size
        assert (set(ours), ours.currsize) == (set(reference), reference.currsize)


@given(st.lists(st.integers(1, 120)))
def test_no_owner_flushes_one_that_holds_less_than_its_share(sizes):
    cache = BoundedCache(100, int)
    cache.put("kept", 49, "b")
    for key, size in enumerate(sizes):
        cache.put(key, size, "a")
        assert "kept" in cache and cache.currsize == sum(cache.values()) <= 100


def test_threads_may_read_while_others_evict():
    def churn():
        for step in range(10_000):
            cache[step % 50] = 3
            assert cache.get(step % 7, 3) == 3

    threads, cache, before = KeyedThreads(2, "test"), BoundedCache(60, int), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for each in [threads.submit(key, churn) for key in "aabc"]:
            each.result(120)
    finally:
        sys.setswitchinterval(before)
    assert cache.currsize == sum(cache.values()) == 60


def test_an_entry_is_charged_to_the_key_whose_thread_made_it():
    threads, cache = KeyedThreads(1, "test"), BoundedCache(10, int)
    threads.submit("b", lambda: cache.update(kept=3)).result(30)
    threads.submit("a", lambda: cache.update(dict.fromkeys(range(50), 3))).result(30)
    assert set(cache) == {"kept", 48, 49}
