import pytest

from tests.kit.in_process import serving
from tests.kit.long_loops import CONTEXT


@pytest.fixture(scope="session")
def short(stand_in):
    with serving(stand_in("hermes"), max_length=CONTEXT) as server:
        yield server
