"""Requests in three dialects, with what the prompt and the reply must hold."""

import json

import pytest

from tests.kit import cases
from tests.server.dialects.kit import message, post, respond, said
from tests.server.turns.test_cases import FAMILIES

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
CASES = [
    pytest.param(case, family, id=f"{case['id']}-{family}")
    for case in [*cases.load("requests-2"), *cases.load("requests-3")]
    for family in FAMILIES
    if case.get("family", family) == family
]


def chat(server, stream, **body):
    response = server.send("POST", CHAT, body | {"stream": stream})
    assert response.status == 200, response.read()
    lines = (
        [line[6:] for line in response if line.startswith(b"data: {")]
        if stream
        else [response.read()]
    )
    parts = [json.loads(line)["choices"][0]["delta" if stream else "message"] for line in lines]
    pieces = [
        call.get("function") or call["custom"] for p in parts for call in p.get("tool_calls", ())
    ]
    given = "".join(piece.get("arguments", piece.get("input")) for piece in pieces)
    calls = [
        (p["name"], given if "input" in p else json.loads(given)) for p in pieces if "name" in p
    ]
    return "".join(part.get("content") or "" for part in parts), calls


def responses(server, stream, **body):
    items = respond(server, stream, **body)["output"]
    text = "".join(said(item) for item in items if item["type"] == "message")
    return text, [
        (i.get("name", i["type"]), json.loads(said(i)) if "name" in i else said(i))
        for i in items
        if "call_id" in i
    ]


def messages(server, stream, **body):
    blocks = message(server, stream, **body)["content"]
    calls = [(block["name"], block["input"]) for block in blocks if block["type"] == "tool_use"]
    return "".join(block.get("text", "") for block in blocks), calls


@pytest.mark.parametrize(("case", "family"), CASES)
def test_a_request_is_read_as_its_client_means_it(shared_server, case, family):
    server = shared_server(family)
    ask = {CHAT: chat, RESPONSES: responses, MESSAGES: messages}[case.get("route", CHAT)]
    cue = server.cue(case.get("says", "Noted."), record=True)
    body, wanted = json.loads(json.dumps(case["body"]).replace("CUE", cue)), case.get("expect_call")
    for stream in False, True:
        text, calls = ask(server, stream, **body)
        assert text.strip() == case.get("expect_text", text.strip())
        assert calls == ([(wanted["name"], wanted["arguments"])] if wanted else [])
    prompt = post(server, "/detokenize", {"tokens": server.recorded_prompt(cue)})["prompt"]
    assert [text for text in case.get("expect_in_prompt", []) if text not in prompt] == []
    assert [text for text in case.get("expect_not_in_prompt", []) if text in prompt] == []
