import os

import pytest

from toolwire.cli.serve.flags import read_flags


@pytest.mark.parametrize(
    ("flags", "replicas"),
    [
        ("-tp 4 -dcp 2", 1),
        ("-dp 2 -dpa 127.0.0.1 -dpl 1", 2),
        ("--data_parallel_size=8", 8),
        ("-dp 8 -asc 1", 1),
        ("-dp 8 --data-parallel-rank 0", 1),
        ("-dp 8 --data-parallel-external-lb", 1),
        ("-dp 8 -dpl 2 --data-parallel-hybrid-lb", 2),
        ("-dp many", 1),
    ],
)
def test_each_replica_that_the_server_balances_has_a_front_end(flags, replicas):
    assert read_flags(["m", *flags.split()])[0].api_server_count == min(replicas, os.cpu_count())
