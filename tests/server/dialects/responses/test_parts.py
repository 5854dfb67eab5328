"""The store's bounds, and free text however it is split."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolwire.models.request.conversation import Message
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.free_text import FreeText
from toolwire.server.dialects.responses.store import Past, Store, Stored


def stored(characters):
    return Stored(b"{}", Past().then([Message("user", "x" * characters)]), {})


def is_kept(store, key, response_id):
    try:
        return bool(store.get(key, response_id))
    except RequestError as error:
        assert error.status == 404
        return False


def test_the_least_recently_used_response_is_evicted():
    store = Store(100_000)
    for name in "abc":
        store.put("", name, stored(30_000))
    store.get("", "a")
    store.put("", "d", stored(30_000))
    store.put("", "e", stored(200_000))
    assert [name for name in "abcde" if is_kept(store, "", name)] == ["a", "c", "d"]


def test_one_key_cannot_reach_the_responses_of_another():
    store, item = Store(), Message("user", "Mine.")
    store.put("mine", "resp_1", Stored(b"{}", Past(), {"msg_1_0": item}))
    for use in store.get, store.delete, lambda key, _: store.item(key, "msg_1_0", "input"):
        with pytest.raises(RequestError, match="not found"):
            use("other", "resp_1")
    assert store.item("mine", "msg_1_0", "input") is item


@given(
    st.text(st.sampled_from('a"\\\n\x00uä😀{}') | st.characters(codec="utf-8")),
    st.booleans(),
    st.lists(st.integers(1, 7), min_size=1),
)
def test_free_text_is_whole_characters_as_soon_as_they_are_known(text, escaped, sizes):
    rest = json.dumps({"input": text}, ensure_ascii=escaped)
    reader, pieces = FreeText(), []
    cycle = itertools.cycle(sizes)
    while rest:
        size = next(cycle)
        pieces.append(reader.feed(rest[:size]).encode())
        rest = rest[size:]
    assert b"".join(pieces).decode() == text
    assert reader.finish() == (text, "")
