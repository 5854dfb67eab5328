"""A client's own grammar keeps nobody else waiting."""

import threading

from toolwire.models.engines.vllm.compiles import Compiles


def test_a_full_lane_delays_only_its_own_grammars_and_drops_those_of_clients_that_left():
    compiles, go_on, compiled, left = Compiles(), threading.Event(), [], set()

    def submit(tag, lane):
        def compile():
            if tag.startswith("slow"):
                go_on.wait()
            compiled.append(tag)
            return tag

        return compiles.submit(compile, lane, lambda: tag in left)

    slow = [submit(f"slow {n}", "busy") for n in range(10)]
    try:
        assert submit("new", "other").result(10) == "new"
        left.add("slow 9")
    finally:
        go_on.set()
    assert [each.result(10) for each in slow][-2:] == ["slow 8", None]
    assert "slow 9" not in compiled
