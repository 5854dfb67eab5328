"""Bodies with a Content-Encoding."""

import gzip
import json
import random
import zlib

import pytest
import zstandard

from tests.kit.in_process import serving
from tests.server.console.kit import get, listed
from tests.server.helpers import GENERATING, asking

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
each_encoding = pytest.mark.parametrize("encoding", PACKERS)


@pytest.fixture(scope="module")
def server(stand_in):
    with serving(stand_in("hermes"), "--max-body-mb", 1, "--record-requests", 5) as server:
        yield server


def send(server, data, encoding, path="/v1/chat/completions"):
    response = server.send("POST", path, data, {"Content-Encoding": encoding})
    return response.status, response.read().decode()


@each_encoding
@pytest.mark.parametrize("dialect", GENERATING)
def test_a_body_is_read_in_one_frame_or_several(server, dialect, encoding):
    noise = random.Random(0).randbytes(40_000).hex()
    path, body = asking(dialect, server.cue("Slack water."), user=noise)
    raw, pack = json.dumps(body).encode(), PACKERS[encoding]
    for data in pack(raw), pack(raw[:9]) + pack(raw[9:]):
        status, text = send(server, data, encoding.upper(), path)
        assert status == 200 and "Slack water." in text


@each_encoding
def test_the_limit_holds_after_decompression(server, encoding):
    raw = json.dumps(asking("chat", server.cue("Yes."))[1]).encode()
    assert send(server, PACKERS[encoding](raw.ljust(1 << 20)), encoding)[0] == 200
    status, text = send(server, PACKERS[encoding](raw.ljust((1 << 20) + 1)), encoding)
    assert status == 413 and "--max-body-mb" in text


@each_encoding
def test_a_damaged_body_is_blamed_on_its_encoding(server, encoding):
    whole = PACKERS[encoding](b'{"messages": []}')
    for data in b"", b'{"messages": []}', whole[:-3], whole + b"more", whole * 10_001:
        status, text = send(server, data, encoding)
        assert status == 400 and encoding in text and "JSON" not in text


def test_an_unknown_encoding_is_named(server):
    status, text = send(server, b"{}", "br")
    assert status == 415 and "'br'" in text


def test_the_console_shows_the_plain_body(server):
    body = asking("chat", server.cue("Yes."))[1]
    send(server, gzip.compress(json.dumps(body).encode()), "gzip")
    assert get(server, f"/console/requests/{listed(server)[0]['id']}")[1]["body"] == body
