import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.server.helpers import wait_until
from toolwire.models.engines.transformers.time_slices import TimeSlices


def test_a_key_that_fills_every_place_keeps_no_other_key_waiting():
    rota, over, turns = TimeSlices(places=4), threading.Event(), []

    def endless(number):
        while not over.is_set():
            turns.append(number)
            time.sleep(0.002)
            yield None

    def short():
        for _ in range(40):
            time.sleep(0.002)
            yield len(turns)

    with ThreadPoolExecutor(9) as threads:
        try:
            for number in range(9):
                threads.submit(list, rota.run(endless(number), "busy"))
            wait_until(lambda: len(set(turns)) == 4)
            first, *_, last = rota.run(short(), "other")
            assert len(set(turns)) == 4
        finally:
            over.set()
    assert last - first < 120  # A share for each task would give the busy key 160 turns.
