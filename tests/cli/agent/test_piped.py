import gzip
import io
import json
import os
import pty
import socket
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from toolwire.cli import main


@pytest.fixture
def run(hermes, capfd, monkeypatch):
    """run(STDIN, WORDS...): the status, the prompts sent, and what else the user was told."""

    def command(stdin, *words):
        monkeypatch.setattr(sys, "stdin", stdin)
        server = ["--base-url", hermes.base_url, "--api-key", "dummy"]
        status = main(["run", *words, *server, "--tools", "grep", "--debug"])
        lines = capfd.readouterr().err.splitlines()
        sent = [line.split(" ", 2)[2] for line in lines if line.startswith("debug: request")]
        prompts = [json.loads(body)["messages"][-1]["content"] for body in sent]
        return status, prompts, [line for line in lines if not line.startswith("debug:")]

    return command


@pytest.fixture
def pipe():
    with ExitStack() as stack:

        def holding(data, ends=True):
            reader, writer = map(stack.enter_context, map(open, os.pipe(), ["r", "wb"]))
            writer.write(data)
            writer.close() if ends else writer.flush()
            return reader

        yield holding


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_piped_text_follows_the_prompt(hermes, run, pipe, encoding, newline):
    cue, data = hermes.cue("Done."), f"  é{newline}5 €{newline}".encode(encoding)
    assert run(pipe(data), cue) == (0, [f"{cue}\n\n  é\n5 €\n"], [])


@pytest.mark.parametrize("words", [[], ["-"], ["--stdin"], ["-", "--stdin"]])
def test_piped_text_can_be_the_whole_prompt(hermes, run, pipe, words):
    cue = hermes.cue("Done.")
    assert run(pipe(cue.encode()), *words) == (0, [cue], [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (gzip.compress(b"text", mtime=0), "is not text"),
        (b"a.txt\0" + b"b" * 200, "NUL bytes"),
    ],
)
def test_what_is_no_text_is_named_before_any_request(run, pipe, data, cause):
    status, prompts, [told] = run(pipe(data), "Read.", "--stdin")
    assert (status, prompts) == (2, [])
    assert cause in told


def test_no_stdin_leaves_an_open_pipe_unread(hermes, run, pipe):
    cue, stdin = hermes.cue("Done."), pipe(b"for another reader\n", ends=False)
    assert run(stdin, cue, "--no-stdin") == (0, [cue], [])
    assert os.read(stdin.fileno(), 100) == b"for another reader\n"


def test_a_slow_writer_is_waited_for_and_the_user_is_told(hermes, run, monkeypatch):
    near, far = socket.socketpair()
    monkeypatch.setattr(sys, "stderr", told := io.StringIO())

    def write_once_the_user_is_told():
        with far:
            while "--no-stdin" not in told.getvalue():
                time.sleep(0.05)
            far.sendall(b"At last.")

    threading.Thread(target=write_once_the_user_is_told, daemon=True).start()
    with os.fdopen(near.detach()) as stdin:
        assert run(stdin, hermes.cue("Done."))[0] == 0
    assert r"\n\nAt last." in told.getvalue()


def test_what_holds_no_text_adds_nothing(hermes, run, pipe):
    cue, (ours, terminal) = hermes.cue("Done."), pty.openpty()
    assert run(pipe(b""), cue) == (0, [cue], [])
    with os.fdopen(ours):
        for descriptor in terminal, *(os.open(os.devnull, m) for m in (os.O_RDONLY, os.O_WRONLY)):
            with os.fdopen(descriptor) as stdin:
                assert run(stdin, cue) == (0, [cue], [])


def test_piped_text_leaves_it_open_what_follows_memory(run, pipe):
    status, prompts, [told] = run(pipe(b"Text."), "--memory", "chat.sqlite")
    assert (status, prompts) == (2, []) and "--memory" in told


def test_a_closed_standard_input(hermes, run):
    cue = hermes.cue("Done.")
    assert run(None, cue) == (0, [cue], [])
    assert run(None, cue, "--stdin")[0] == 2
