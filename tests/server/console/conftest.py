import pytest

from tests.kit.in_process import serving
from tests.server.console.kit import KEY, OTHER_KEY, ROOT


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
