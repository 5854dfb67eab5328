"""Who sees the records, and how much of them is kept."""

import base64
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit import in_process
from tests.kit.in_process import serving
from tests.server.console.kit import (
    KEY,
    OTHER_KEY,
    ROOT,
    RULES,
    bearer,
    get,
    listed,
    recorded,
    user,
)
from toolwire.models.peers import Peers
from toolwire.server.app import app_for
from toolwire.server.console.recording.bodies import keep_body

HELLO = {"messages": [user("Hello")]}
DATA = ["status", "model", "requests", "feed", "requests/any"]


def with_images(*sizes, seed=0):
    """In a field that is ignored, since this model sees none."""
    data = [base64.b64encode(random.Random(seed).randbytes(size)).decode() for size in sizes]
    return HELLO | {"pictures": [f"data:image/png;base64,{each}" for each in data]}


def test_a_key_sees_only_its_own_records(guarded):
    secret = recorded(guarded, {"messages": [user(f"{RULES} Secret")]}, key=KEY)
    other = recorded(guarded, {"messages": [user(f"{RULES} Other")]}, key=OTHER_KEY)
    assert other["cache"] is None
    for name in secret["id"], secret["record"]:
        assert get(guarded, f"/console/requests/{name}", OTHER_KEY)[0] == 404
    assert listed(guarded, "search=secret", OTHER_KEY) == []
    assert len(listed(guarded, "search=secret", KEY)) == 1
    assert KEY not in json.dumps(secret)


def test_front_ends_share_a_keys_records_and_no_others(stand_in, tmp_path, monkeypatch):
    indices, flags = iter(range(2)), ["--record-requests", 3, "--api-key", KEY, OTHER_KEY]

    def as_a_peer(*arguments):
        return app_for(*arguments, Peers(next(indices), 2, tmp_path))

    monkeypatch.setattr(in_process, "app_for", as_a_peer)
    with serving(stand_in("hermes"), *flags) as one, serving(stand_in("hermes"), *flags) as other:
        sent = [(one, KEY), (other, KEY), (one, OTHER_KEY), (one, KEY)]
        names = [recorded(server, HELLO, key=key)["record"] for server, key in sent]
        for server in one, other:
            assert [each["record"] for each in listed(server, key=KEY)] == [names[3], names[1]]
            assert get(server, f"/console/requests/{names[2]}", KEY)[0] == 404


@pytest.mark.parametrize("path", DATA)
def test_all_data_needs_the_key(guarded, path):
    assert get(guarded, f"/console/{path}")[0] == 401
    assert get(guarded, f"{ROOT}/console/{path}", "wrong")[0] == 401


@pytest.mark.parametrize("path", DATA)
@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_no_other_site_reads_it_though_the_api_is_open(recording, path, headers):
    response = recording.send("GET", f"/console/{path}", None, headers)
    assert response.status == 403
    assert "access-control-allow-origin" not in response.headers


def test_with_keys_any_host_name_will_do(guarded):
    assert get(guarded, "/console/status", KEY, Host="models.example")[0] == 200


def test_with_recording_off_only_a_playground_is_explained_and_only_to_itself(hermes):
    own, other = ({"X-Toolwire-Playground": name} for name in ("own", "other"))
    for name, headers in ("agent", {}), ("played", own):
        hermes.send("POST", "/v1/chat/completions", HELLO, headers | {"X-Request-Id": name}).read()
    assert get(hermes, "/console/requests/played", **own)[1]["playground"] is True
    assert get(hermes, "/console/requests/played", **other)[0] == 404
    status, refusal = get(hermes, "/console/requests/agent")
    assert status == 404 and "--record-requests" in refusal["error"]["message"]
    assert listed(hermes) == []


def test_the_last_requests_are_kept_and_strangers_push_none_out(guarded):
    names = [recorded(guarded, HELLO, key=KEY)["record"] for _ in range(7)]
    assert guarded.send("POST", "/v1/chat/completions", HELLO, bearer("wrong")).status == 401
    assert [each["record"] for each in listed(guarded, key=KEY)] == names[:1:-1]
    page = get(guarded, "/console/requests?limit=2", KEY)[1]
    assert (len(page["requests"]), page["has_more"]) == (2, True)


def test_an_image_is_kept_once_and_bytes_push_records_out(guarded):
    body = with_images(180_000)  # Nearly a quarter of all the room.
    assert [recorded(guarded, body, key=KEY)["body"] for _ in range(5)] == [body] * 5
    assert len(listed(guarded, key=KEY)) == 5
    for seed in range(1, 6):
        recorded(guarded, with_images(180_000, seed=seed), key=KEY)
    assert len(listed(guarded, key=KEY)) == 4


def test_one_key_pushes_out_only_its_own_records(guarded):
    mine = recorded(guarded, HELLO, key=OTHER_KEY)["record"]
    for seed in range(7):
        assert guarded.send("POST", "/v1/chat/completions", {}, bearer(KEY)).status == 400
        recorded(guarded, with_images(180_000, seed=seed), key=KEY)
    assert listed(guarded, key=OTHER_KEY)[0]["record"] == mine


def test_a_record_says_what_was_cut(guarded):
    pictured = recorded(guarded, with_images(300_000, 9000), key=KEY)
    assert pictured["cut"] == ["The data of 1 of the body's images and files was not kept."]
    assert [len(url) for url in pictured["body"]["pictures"]] == [22, 12_022]
    body = {"messages": [user("seven " * 12_000 + guarded.cue("word " * 200, per_step=64))], "n": 9}
    record = recorded(guarded, body, key=KEY)
    assert record["state"] == "ok" and record["body_text"].startswith('{"messages"')
    for part in "only its beginning", "tokens of the prompt", "8 choices", "tokens of output":
        assert part in " ".join(record["cut"])


@given(
    st.lists(st.sampled_from([b'"', b",", b"\\", b"\\/", b"A" * 5000, b"B" * 4000, b"=", b"\xff"]))
)
def test_a_body_comes_back_as_it_came(parts):
    raw, cuts = b"".join(parts), []
    assert (keep_body(raw, len(raw), len(raw), cuts).whole(), cuts) == (raw, [])


def test_a_browser_lands_on_the_console_and_others_do_not(hermes, guarded):
    browser = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
    assert hermes.send("GET", "/", None, browser).headers["location"] == "/console"
    for path in "/", ROOT, f"{ROOT}/":
        assert guarded.send("GET", path, None, browser).headers["location"] == f"{ROOT}/console"
    assert get(hermes, "/", Accept="*/*")[1]["error"]["code"] == "unknown_url"
    assert get(guarded, "/")[0] == 401


@pytest.mark.parametrize("root", ["", ROOT])
def test_the_page_needs_no_key_and_has_a_strict_policy(guarded, root):
    for path, kind in ("/console", "text/html"), ("/console/page/main.js", "text/javascript"):
        response = guarded.send("GET", root + path)
        policy = response.headers["content-security-policy"]
        assert (response.status, response.headers.get_content_type()) == (200, kind)
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert guarded.send("GET", f"{root}/console/page/../records.py").status == 404


def test_a_flag_turns_the_console_off(stand_in):
    with serving(stand_in("hermes"), "--disable-console") as server:
        for path in "/", "/console", "/console/status":
            assert server.send("GET", path, None, {"Accept": "text/html"}).status == 404


def test_the_feed_tells_of_changes_and_does_not_hold_up_a_stop(stand_in):
    with serving(stand_in("hermes"), "--record-requests", 1) as server:
        feed = server.send("GET", "/console/feed")
        news = (json.loads(line[6:]) for line in feed if line.startswith(b"data: "))
        assert next(news) == {"requests": [], "gone": [], "has_more": False}
        first = recorded(server, HELLO)["record"]
        assert next(news)["requests"][0]["record"] == first
        recorded(server, HELLO)
        assert first in next(each["gone"] for each in news if each["gone"])
    assert feed.read().strip() == b""  # It has ended in order, and was not dropped.
