"""Named keys on the real command: two front ends before a remote vLLM."""

import signal
from contextlib import closing, contextmanager

from tests.end_to_end.test_several_front_ends import front_ends
from tests.kit.server import running
from tests.server.guards.test_named_keys import CHAT, ENDLESS, key, status
from tests.server.helpers import logging_of, wait_until

NAMES = """\
platform: {key: dummy-platform, admin: true}
single: {key: dummy-single, max-open-requests: 1}
paced: {key: dummy-paced, tokens-per-minute: 60}
"""


@contextmanager
def without(front_end):
    front_end.suspend()
    try:
        yield
    finally:
        front_end.resume()


def test_two_front_ends_share_keys_limits_and_counts(on_remote, tmp_path):
    (file := tmp_path / "keys.yaml").write_text(NAMES)
    flags = "--engine-url", on_remote.vllm.url, "-asc", "2", "--api-keys-file", str(file)
    messages = [{"role": "user", "content": "Hi. " * 100 + on_remote.cue("Hello.")}]
    with running(on_remote.model, *flags) as server:
        wait_until(lambda: server.log().count("Ready to serve") == 2)
        one, other = front_ends(server)

        def ask(name):
            return server.chat(key(name), messages=messages)

        with without(other):
            usage = ask("paced").usage
        with without(one):
            assert ask("paced").status == 429
            for kind, field in ("prompt", "prompt"), ("generated", "completion"):
                counted = server.metric(
                    f"toolwire_{kind}_tokens_total", key("platform"), key="paced"
                )
                assert counted == usage[f"{field}_tokens"]
            cached = [ask("single").usage["prompt_tokens_details"]["cached_tokens"] for _ in "12"]
        assert server.metric("toolwire_cached_tokens_total") == sum(cached) > 0
        assert b"paced" not in server.send("GET", "/metrics").read()

        with logging_of(server, "again; names: 3"):
            server.process.send_signal(signal.SIGHUP)
        with logging_of(server, "again; names: 4"):
            file.write_text(NAMES + "late: {key: dummy-late}\n")
        with logging_of(server, "The old keys stay in force"):
            file.write_text("late: {key: [")

        with without(other):
            endless = server.send("POST", CHAT, ENDLESS, key("single"))
        with closing(endless):
            with without(one):
                assert (status(server, "late"), ask("single").status) == (200, 429)
            one.kill()
            wait_until(lambda: server.log().count("Ready to serve") == 3)
        with without(other):
            assert (status(server, "late"), status(server, "wrong")) == (200, 401)
            assert ask("single").status == 200
        assert server.log().count("Front end") == 1
