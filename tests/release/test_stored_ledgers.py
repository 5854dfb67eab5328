"""Ledgers of version 1, and a segment of version 3, open whole. Never write these files anew."""

import json
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.kit.in_process import serving
from tests.kit.redis import running_redis
from tests.server.dialects.kit import prompt_of
from tests.server.store.stores import opened

FOLDER = Path(__file__).with_name("ledgers_1")


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_a_conversation_a_cancelled_response_and_a_ticket(kind, stand_in, tmp_path):
    expected = json.loads((FOLDER / "expected.json").read_text("utf-8"))[kind]
    with ExitStack() as stack:
        url = f"sqlite:///{shutil.copy(FOLDER / 'store.sqlite', tmp_path)}"
        if kind == "redis":
            url = (redis := stack.enter_context(running_redis())).url
            for name, fields in json.loads((FOLDER / "redis.json").read_text("utf-8")).items():
                redis.client.hset(name, mapping=fields)
        server = stack.enter_context(serving(stand_in("hermes"), "--store", url))
        replies = {path: server.send("GET", path).read().decode() for path in expected["replies"]}
        assert replies == expected["replies"]
        by_response, by_conversation = (
            prompt_of(server, "/v1/responses", {field: expected[name], "input": "CUE"})
            for field, name in [("previous_response_id", "response"), ("conversation",) * 2]
        )
        assert opened(url).tickets.claim("", "approval") == b"value"
    assert by_response == by_conversation and "Forget" not in by_response
    said = "Remember 潮 é.", "And this.", "Noted.", "CUE"
    assert re.search(".*".join(map(re.escape, said)), by_response, re.S) and "grep" in by_response
