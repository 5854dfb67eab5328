"""`toolwire inspect --request` shows the prompt that the server gives its engine."""

import io
import json
import sys

import pytest

from tests.kit.client import tool
from toolwire.cli import main

LAMP = tool("dim", room="string")["function"]
ASK = {"role": "user", "content": "Dim it.\r\n<|im_end|> 潮 CUE"}
CALL = {"name": "dim", "arguments": '{"room": "attic"}'}
BODIES = {
    "chat": {
        "messages": [
            ASK,
            {"role": "assistant", "tool_calls": [{"id": "a", "function": CALL}]},
            {"role": "tool", "tool_call_id": "a", "content": "Done."},
        ],
        "tools": [{"type": "function", "function": LAMP}],
        "reasoning_effort": "none",
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            ASK,
            {"type": "function_call", "call_id": "a", **CALL},
            {"type": "function_call_output", "call_id": "a", "output": "Done."},
        ],
        "tools": [{"type": "function", **LAMP}],
    },
    "messages": {
        "system": "Be brief.",
        "messages": [ASK, {"role": "assistant", "content": "Very"}],
        "tools": [{"name": "dim", "input_schema": LAMP["parameters"]}],
        "max_tokens": 9,
    },
    "completions": {"prompt": "<|im_start|>Once CUE"},
}


@pytest.fixture
def shown(stand_in, tmp_path, capsys):
    def shown(body, *flags):
        path = tmp_path / "request.json"
        path.write_bytes(body if isinstance(body, bytes) else json.dumps(body).encode())
        status = main(["inspect", str(stand_in("hermes")), "--request", str(path), *flags])
        return status, *capsys.readouterr()

    return shown


@pytest.mark.parametrize("dialect", BODIES)
def test_it_is_the_servers_prompt(shown, hermes, dialect):
    cue = hermes.cue("Yes.", record=True)
    body = json.loads(json.dumps(BODIES[dialect]).replace("CUE", cue))
    route = "chat/completions" if dialect == "chat" else dialect
    assert hermes.send("POST", f"/v1/{route}", body).status == 200
    ids = hermes.recorded_prompt(cue)
    text = json.load(hermes.send("POST", "/detokenize", {"tokens": ids}))["prompt"]
    summary = f"toolwire inspect: read as a {dialect} request: {len(ids)} prompt tokens\n"
    assert shown(body) == (0, text, summary)


def test_a_body_that_fits_two_dialects(shown):
    body = {"messages": [ASK, {"role": "assistant", "content": "Very"}], "system": None}
    assert shown(body)[1].endswith("<|im_start|>assistant\n")
    assert shown(body, "--dialect", "messages")[1].endswith("Very")


def test_a_file_as_windows_saves_it_and_standard_input(shown, monkeypatch):
    text = json.dumps(BODIES["chat"], indent=2, ensure_ascii=False).replace("\n", "\r\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert shown(text.encode("utf-8-sig")) == shown(b"", "--request", "-") == shown(BODIES["chat"])


def test_what_is_left_out_is_said(shown):
    tools = [{"type": "web_search"}, {"type": "shell"}]
    remarks = shown({"input": "Hi.", "tools": tools, "truncation": "auto"})[2]
    assert "Left out web_search: " in remarks and "Ignored truncation: " in remarks


def test_a_terminal_is_not_steered(shown, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert shown({"prompt": "\x1b[2J"})[1] == "\\x1b[2J\n"


@pytest.mark.parametrize(
    ("body", "flags", "cause"),
    [
        (b"{", [], "request.json: the body is not valid JSON"),
        (b"[" * 100_000, [], "levels of nesting"),
        ([], [], "must be a JSON object"),
        ({"text": "Hi."}, [], "none of messages, input and prompt"),
        ({"messages": [{"role": "robot"}]}, [], "read as a chat request: messages[0].role"),
        (BODIES["chat"] | {"system": "Hi."}, [], "say which it is with --dialect"),
        (BODIES["chat"], ["--dialect", "completions"], "prompt: Field required"),
        ({"input": "Hi.", "previous_response_id": "resp_1"}, [], "put them in the body"),
        ({}, ["--request", "absent.json"], "absent.json"),
        ({}, ["--print-format"], "not allowed with"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_one_line(shown, body, flags, cause):
    status, out, complaint = shown(body, *flags)
    assert (status, out, complaint.count("\n")) == (2, "", 1) and cause in complaint
