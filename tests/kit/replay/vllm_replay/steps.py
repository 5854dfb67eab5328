"""With REPLAY_STEP_LOG=1, each step adds a line to REPLAY_DIR/steps.

A line has the monotonic clock, the seconds since the worker took the step before, and how many of
them the engine's loop was on the CPU.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path


def logged(execute: Callable) -> Callable:
    if not os.environ.get("REPLAY_STEP_LOG"):
        return execute
    log = Path(os.environ["REPLAY_DIR"], "steps").open("a", buffering=1)  # noqa: SIM115
    last = time.monotonic(), 0.0

    def step(*args, **options):
        nonlocal last
        now = time.monotonic()
        log.write(f"{now} {now - last[0]} {time.thread_time() - last[1]}\n")
        output = execute(*args, **options)  # Reading a script is no work of the engine's.
        last = time.monotonic(), time.thread_time()
        return output

    return step
