import pytest

from tests.kit.in_process import serving
from tests.kit.mcp_server import running_mcp
from tests.server.turns.mcp.kit import KEY, OTHER_KEY


@pytest.fixture(scope="session")
def mocks():
    with running_mcp() as first, running_mcp() as second, running_mcp() as unlisted:
        yield first, second, unlisted


@pytest.fixture(scope="session")
def mcp_front(stand_in, mocks):
    flags = ["--allowed-mcp-hosts", mocks[0].host, mocks[1].host, "--api-key", KEY, OTHER_KEY]
    flags += ["--tool-timeout", 2, "--max-tool-rounds", 4]
    with serving(stand_in("hermes"), *flags, max_length=4096) as server:
        yield server


@pytest.fixture
def shop(mocks):
    for mock in mocks:
        mock.reset()
    return mocks[0]


@pytest.fixture
def server(mcp_front, shop):
    return mcp_front
