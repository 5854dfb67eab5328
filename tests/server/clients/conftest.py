import pytest

from tests.server.clients.loop import Loop


@pytest.fixture
def loop(hermes):
    return Loop(hermes)
