"""Fitting between the rounds of a tool that the server runs, and with state that it keeps."""

import json
import time

import pytest

from tests.kit.in_process import serving
from tests.kit.long_loops import ASKS_FOR_SUMMARY
from tests.kit.pictures import encoded
from tests.kit.searxng import running_searxng
from tests.server.dialects.kit import call, post
from tests.server.turns.fitting.kit import READ, items, page, pages_in, seen, user

SEARCHES = 14
RESPONSES = {"tools": [{"type": "web_search"}], "include": ["web_search_call.results"]}
MESSAGES = {"tools": [{"type": "web_search_20250305", "name": "web_search"}], "max_tokens": 999}


@pytest.fixture(scope="module")
def server(stand_in):
    with (
        running_searxng() as web,
        serving(stand_in("hermes"), "--web-search-url", web.url, max_length=2048) as started,
    ):

        def answer(query):
            content = f"{cue_after(started, int(query))} {page(query, 150)}"
            return 200, [{"url": "https://atlas.example/", "title": "Atlas", "content": content}]

        web.answer = answer
        yield started


def cue_after(server, number):
    said = call("web_search", query=str(number + 1)) if number < SEARCHES else "All read."
    summary = f"Read up to {number}. {server.cue(said, per_step=64)}"
    return server.cue(said, per_step=64, instead={ASKS_FOR_SUMMARY: summary})


@pytest.mark.parametrize(
    "fields", [{"truncation": "auto"}, {"context_management": [{"type": "compaction"}]}]
)
def test_a_response_outgrows_the_context_and_can_be_continued(server, fields):
    body = RESPONSES | {"input": f"The task. {cue_after(server, 0)}"}
    assert post(server, "/v1/responses", body)["status"] == "incomplete"
    reply = post(server, "/v1/responses", body | fields)
    kinds = [item["type"] for item in reply["output"]]
    assert (kinds.count("web_search_call"), kinds[-1]) == (SEARCHES, "message")
    assert ("compaction" in kinds) == ("context_management" in fields)
    stored, resent = (
        seen(server, "/v1/responses", RESPONSES | {"truncation": "auto"} | more).prompt
        for more in (
            {"input": "CUE", "previous_response_id": reply["id"]},
            {"input": [user(body["input"]), *reply["output"], user("CUE")]},
        )
    )
    assert stored == resent and 1 not in pages_in(stored) and "All read." in stored


@pytest.mark.parametrize("kind", ["clear_tool_uses_20250919", "compact_20260112"])
def test_a_message_outgrows_the_context(server, kind):
    body = MESSAGES | {"messages": [user(f"The task. {cue_after(server, 0)}")]}
    reply = post(server, "/v1/messages", body | {"context_management": {"edits": [{"type": kind}]}})
    kinds = [block["type"] for block in reply["content"]]
    assert (kinds.count("server_tool_use"), reply["content"][-1]["text"]) == (SEARCHES, "All read.")
    reports = reply["context_management"]["applied_edits"]
    assert (len(reports), "compaction" in kinds) == ((0, True) if "compact" in kind else (1, False))
    body["messages"] += [{"role": "assistant", "content": reply["content"]}, user("CUE")]
    if "compact" in kind:
        prompt = seen(server, "/v1/messages", body).prompt
        assert "The task." in prompt and 1 not in pages_in(prompt)


def test_a_conversation_is_compacted_in_the_background(short):
    named = {"conversation": post(short, "/v1/conversations", {})["id"], "tools": [READ]}
    given = [*items(10), user(short.cue("It is read.")), {"type": "compaction_trigger"}]
    reply = post(short, "/v1/responses", named | {"input": given, "background": True})
    while reply["status"] in ("queued", "in_progress"):
        time.sleep(0.01)
        reply = json.load(short.send("GET", f"/v1/responses/{reply['id']}"))
    prompt = seen(short, "/v1/responses", named | {"input": "CUE"}).prompt
    assert "It is read." in prompt and not pages_in(prompt)


def test_a_file_longer_than_the_context_is_summarised_whole(short):
    cue = short.cue("It is a long file.")
    text = "\n".join(f"{page(number, 900)} {cue}" for number in range(20))
    data = f"data:text/plain;base64,{encoded(text.encode())}"
    file = {"type": "input_file", "filename": "atlas.txt", "file_data": data}
    reply = post(short, "/v1/responses/compact", {"input": [user([file])]})
    assert 18_000 < reply["usage"]["input_tokens"] < 21_000
    body = {"input": [*reply["output"], user("CUE")]}
    assert "It is a long file." in seen(short, "/v1/responses", body).prompt
    asked = user([file, {"type": "input_text", "text": "Which page is last? CUE"}])
    body = {"input": [asked], "context_management": [{"type": "compaction"}]}
    prompt = seen(short, "/v1/responses", body).prompt
    assert "Which page is last?" in prompt and not pages_in(prompt)
