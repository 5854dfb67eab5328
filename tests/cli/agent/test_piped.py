import json
import os
import pty
import socket
import sys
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_piped_text_follows_the_prompt(hermes, run, pipe, encoding, newline):
    cue, data = hermes.cue("Done."), f"  é{newline}潮{newline}".encode(encoding)
    assert run(pipe(data), cue, "--stdin") == (0, [f"{cue}\n\n  é\n潮\n"], [])


@pytest.mark.parametrize("words", [["-"], ["--stdin"], ["-", "--stdin"]])
def test_piped_text_can_be_the_whole_prompt(hermes, run, pipe, words):
    cue = hermes.cue("Done.")
    assert run(pipe(cue.encode()), *words) == (0, [cue], [])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        ("a\ncafé\n".encode("cp1252"), "line 2 of standard input is not UTF-8"),
        ("text".encode("utf-16"), "line 1 of standard input is not UTF-8"),
        ("text".encode("utf-16-le"), "NUL bytes"),
    ],
)
def test_what_is_no_text_is_named_before_any_request(run, pipe, data, cause):
    status, prompts, [told] = run(pipe(data), "Read.", "--stdin")
    assert (status, prompts) == (2, [])
    assert cause in told


def test_without_the_flag_an_open_pipe_is_warned_of_and_left_unread(hermes, run, pipe):
    cue, stdin = hermes.cue("Done."), pipe(b"for another reader\n", ends=False)
    status, prompts, [told] = run(stdin, cue)
    assert (status, prompts) == (0, [cue])
    assert "--stdin" in told
    assert os.read(stdin.fileno(), 100) == b"for another reader\n"


def test_a_file_and_a_socket_are_warned_of_but_no_terminal_or_null_device(hermes, run):
    def warnings(descriptor):
        with os.fdopen(descriptor) as stdin:
            status, _, told = run(stdin, hermes.cue("Done."))
        assert status == 0
        return len(told)

    ours, terminal = pty.openpty()
    near, far = socket.socketpair()
    with far, os.fdopen(ours):
        assert warnings(os.open(__file__, os.O_RDONLY)) == warnings(near.detach()) == 1
        assert warnings(terminal) == warnings(os.open(os.devnull, os.O_RDONLY)) == 0


def test_a_closed_standard_input(hermes, run):
    cue = hermes.cue("Done.")
    assert run(None, cue) == (0, [cue], [])
    assert run(None, cue, "--stdin")[0] == 2
