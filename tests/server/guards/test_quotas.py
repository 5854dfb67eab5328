"""What a front end that has died had taken from a name's limits."""

import pytest

from toolwire.models.peers import Peers
from toolwire.server.errors import RateLimitError
from toolwire.server.guards.keys import Keys
from toolwire.server.guards.quotas import Quotas
from toolwire.server.settings import Settings


def test_a_successor_returns_its_forerunners_reserve_and_nothing_else(tmp_path):
    def front_end(index):
        peers = Peers(index, 2, tmp_path)
        return Quotas(Keys(Settings(), peers), peers)

    def wait():
        with pytest.raises(RateLimitError) as refusal:
            survivor.charge(0, 60, 0, 0, may_refuse=True)
        return int(refusal.value.headers["Retry-After"])

    dead, survivor = front_end(0), front_end(1)
    dead.charge(0, 60, tokens=1000, aside=2000, may_refuse=False)
    survivor.charge(0, 60, tokens=0, aside=4000, may_refuse=False)
    assert wait() == pytest.approx(7000, abs=200)  # A token a second.
    for _ in range(2):
        front_end(0)
        assert wait() == pytest.approx(5000, abs=200)
