import pytest

from tests.kit.server import running
from tests.server.clients.loop import Loop

# A suite's requests hold no cue, so the template supplies one. A later one overrides it.
CUES = "{{ 'replay#with-tools#' if tools else 'replay#without-tools#' }}"


def _cued(folder, tmp_path_factory):
    """So slow that clients also get keep-alives between any two tokens."""
    template = tmp_path_factory.mktemp("template") / "cued.jinja"
    template.write_text(CUES + (folder / "chat_template.jinja").read_text())
    flags = "--chat-template", str(template), "--sse-keep-alive-interval", "0.01"
    return running(folder, *flags, env={"REPLAY_STEP_MS": "30"})


@pytest.fixture(scope="session")
def server(stand_in, tmp_path_factory):
    with _cued(stand_in("hermes"), tmp_path_factory) as started:
        yield started


@pytest.fixture(scope="session")
def seeing_server(seeing_stand_in, tmp_path_factory):
    """Qwen3-VL's template and processor. It calls tools as the other does."""
    with _cued(seeing_stand_in("qwen"), tmp_path_factory) as started:
        yield started


@pytest.fixture
def loop(server):
    return Loop(server)
