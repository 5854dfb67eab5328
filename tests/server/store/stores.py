"""What the tests of stores share."""

import sqlite3
from contextlib import closing

import pytest
import redis

from toolwire.models.request.conversation import Message, PastCall
from toolwire.server.dialects.responses.items import Item
from toolwire.server.settings import Settings
from toolwire.server.store.responses import Past, Stored
from toolwire.server.store.urls import open_store

only_durable = pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)

ODD = 'ä😀 "\\\n\x00 \ud83d, \ud83d\ude00'
CALL = PastCall("grep", {ODD: [10**40, 0.1, 1.0, float("inf"), None, True, {}]}, "call_1")
TOOL = {"name": "grep", "description": ODD, "parameters": {"maximum": 10**40, "default": None}}
CHANGES = [
    {"type": "additional_tools", "tools": [{"type": "namespace", "name": "a", "tools": [TOOL]}]},
    {
        "type": "configuration_update",
        "tools": {"replace": [], "add": [{"definition": TOOL}], "remove": [{"name": "b"}]},
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "json_schema", "schema": {"const": ODD}}},
    },
]
MESSAGES = [
    Message("user", ODD, name="Ann"),
    Message("assistant", "Looking.", ODD, [CALL]),
    Message("tool", "Nothing.", call_id="call_1"),
    Message("assistant", "No."),
]


def name(number):
    return f"resp_{number:032x}"


SAMPLE = Stored(
    b'{"id": "\\ud83d",\n"text": "\xc3\xa4"}',
    Past().then(MESSAGES, list(map(Item.model_validate, CHANGES))),
)


def assert_has_sample(store):
    """Compares how values are written, since 1, 1.0 and True are equal."""
    past = store.past("key", name(1), "previous_response_id")
    assert store.get("key", name(1)) == SAMPLE.response
    assert repr(list(past.messages)) == repr(MESSAGES)
    assert repr(list(past.changes)) == repr(list(SAMPLE.past.changes))


def opened(url, **settings):
    return open_store(Settings(store=url, **settings))


def turn(text):
    return [Message("user", text), Message("assistant", "Yes.")]


def put(store, number, text, after=None):
    past = store.past("key", name(after), "previous_response_id") if after else Past()
    store.put("key", name(number), Stored(b"{}", past.then(turn(text))))


def asked(store, number):
    messages = store.past("key", name(number), "previous_response_id").messages
    return [message.content for message in messages[::2]]


def contents(url):
    """The bytes of each record and segment in the database."""
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
            query = "SELECT record FROM responses UNION ALL SELECT data FROM segments"
            return [data for (data,) in database.execute(query)]
    with redis.Redis.from_url(url) as client:
        return [b"".join(client.hvals(key)) for key in client.keys("toolwire:*:*")]
