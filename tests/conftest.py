import functools
import gc
import os
import random
import signal
import tempfile
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests.kit.server import SMOLLM2, running

REAL_SERVERS = ("vllm", "transformers", "remote", "weights")
LONG_GROUPS = (
    *("vllm", "remote", "browser", "test_several_front_ends", "test_cases", "transformers"),
    *("weights", "test_configuration", "test_packaging", "test_images", "test_faults"),
)
RUNTIME_ADAPTERS = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.register_profile("thorough", deadline=None, database=None, max_examples=1500)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

os.environ.update(
    ANTHROPIC_OPEN_TELEMETRY="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    OMP_WAIT_POLICY="passive",  # Spinning threads crawl when the other worker has a core.
    OPENAI_AGENTS_DISABLE_TRACING="1",
    REPLAY_DIR=tempfile.gettempdir(),  # vLLM's own classes need a platform in this process too.
    VLLM_NO_USAGE_STATS="1",
    # A forked engine need not import vLLM again. The tests of processes spawn it, as users do.
    VLLM_WORKER_MULTIPROC_METHOD="fork",
)
# The libraries under test are millions of objects, which each full collection would walk.
gc.set_threshold(50_000, 20, 100)
# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--real-engine", action="store_true", help="start a real vLLM for every stand-in"
    )
    parser.addoption("--shuffle", type=int, metavar="SEED", help="run the tests in a random order")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if (seed := config.getoption("--shuffle")) is not None:
        chance = random.Random(seed)
        chance.shuffle(items)
        places = {item.path: chance.random() for item in items}
        items.sort(key=lambda item: places[item.path])  # A file's fixtures still start once.
    for item in items:
        if (group := group_of(item)) != "test_faults":  # Each of those spends a server of its own.
            item.add_marker(pytest.mark.xdist_group(group))
    # Left to the end, a long group would keep a worker busy while the other has nothing to do.
    items.sort(key=lambda item: [*LONG_GROUPS, group := group_of(item)].index(group))


def group_of(item):
    """Tests that share a real server or the browser go to one worker, so that it starts once."""
    chosen = item.callspec.params if hasattr(item, "callspec") else {}
    engines = {chosen.get("hermes"), chosen.get("engine")}
    shared = [name for name in REAL_SERVERS if name in engines or f"on_{name}" in item.fixturenames]
    return [*shared, "browser" if item.path.match("console/page/*") else item.path.stem][0]


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """stand_in(NAME): the folder of a weightless model with that family's real template."""

    @functools.cache
    def folder(name):
        from tests.kit import standins

        path = tmp_path_factory.mktemp("model")
        standins.write(standins.STAND_INS[name], path)
        return path

    return folder


@pytest.fixture(scope="session")
def seeing_stand_in(tmp_path_factory):
    """seeing_stand_in(NAME): the same, with that family's image processor."""

    @functools.cache
    def folder(name):
        from tests.kit import seeing_standins

        return seeing_standins.write(name, tmp_path_factory.mktemp("model"))

    return folder


@pytest.fixture(scope="session")
def shared_server(request, stand_in):
    """shared_server(NAME): one server on default settings for the whole run."""
    from tests.kit.in_process import serving

    start = running if request.config.getoption("--real-engine") else serving
    with ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(start(stand_in(name))))


@pytest.fixture(scope="session")
def on_vllm(stand_in):
    """The hermes stand-in behind the real command and vLLM's real engine."""
    with running(stand_in("hermes"), env={"REPLAY_DRAFTS": "1"}) as server:
        yield server


@pytest.fixture(scope="session")
def on_transformers():
    """SmolLM2's real weights behind the real command."""
    flags = "--engine", "transformers", "--dtype", "float32", "--enable-lora"
    with running(SMOLLM2, *flags, env=RUNTIME_ADAPTERS) as server:
        yield server


@pytest.fixture(scope="session")
def on_weights():
    """SmolLM2's real weights behind the real command and vLLM's real engine."""
    with running(
        SMOLLM2, "--enable-lora", env=RUNTIME_ADAPTERS | {"REPLAY_WEIGHTS": "1"}
    ) as server:
        yield server


@pytest.fixture(scope="session")
def on_remote(stand_in):
    """The hermes stand-in in this process, in front of a real `vllm serve`, which is `.vllm`."""
    from tests.models.engines.remote.kit import VLLM_FLAGS, in_front_of

    with (
        running(stand_in("hermes"), *VLLM_FLAGS, program="vllm") as vllm,
        in_front_of(vllm, vllm.url) as server,
    ):
        yield server


@pytest.fixture(scope="session")
def hermes(request, shared_server):
    is_real = getattr(request, "param", None) == "vllm"
    return request.getfixturevalue("on_vllm") if is_real else shared_server("hermes")


@pytest.fixture(scope="session")
def qwen_xml(shared_server):
    return shared_server("qwen-xml")
