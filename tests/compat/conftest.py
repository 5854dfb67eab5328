import pytest

from tests.kit.server import running
from tests.server.clients.loop import Loop

# A suite's requests hold no cue, so the template supplies one. A later one overrides it.
CUES = "{{ 'replay#with-tools#' if tools else 'replay#without-tools#' }}"


@pytest.fixture(scope="session")
def server(stand_in, tmp_path_factory):
    """So slow that clients also get keep-alives between any two tokens."""
    folder, template = stand_in("hermes"), tmp_path_factory.mktemp("template") / "cued.jinja"
    template.write_text(CUES + (folder / "chat_template.jinja").read_text())
    flags = "--chat-template", str(template), "--sse-keep-alive-interval", "0.01"
    with running(folder, *flags, env={"REPLAY_STEP_MS": "30"}) as started:
        yield started


@pytest.fixture
def loop(server):
    return Loop(server)
