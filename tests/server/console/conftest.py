import pytest

from tests.kit.in_process import serving
from tests.kit.mcp_server import running_mcp
from tests.server.console.kit import KEY, OTHER_KEY, ROOT
from tests.server.console.team import serving_team


@pytest.fixture(scope="session")
def team(stand_in, tmp_path_factory):
    """Two chat models, an embedder, named keys and an MCP server."""
    keys = tmp_path_factory.mktemp("team") / "keys.yaml"
    with running_mcp() as shop, serving_team(stand_in, keys, shop) as server:
        yield server


@pytest.fixture(scope="session")
def recording(stand_in):
    """No keys, and an API that is open to all sites. No grammar holds a script unless asked to."""
    flags = "--record-requests", 100, "--allowed-origins", "*", "--tool-strict-level", "auto"
    with serving(stand_in("hermes"), *flags, max_length=131_072) as server:
        yield server


@pytest.fixture
def guarded(stand_in):
    """Keys, a root path, and little room for records, which no other test has used."""
    flags = "--record-requests", 5, "--record-max-mb", 1, "--root-path", ROOT
    with serving(stand_in("hermes"), *flags, "--api-key", KEY, OTHER_KEY) as server:
        yield server
