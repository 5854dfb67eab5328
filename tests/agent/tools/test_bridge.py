import asyncio
import sys
import threading

import pytest

from toolwire.agent.tools.bridge import iterate


def test_ctrl_c_just_as_work_is_handed_over_still_cancels_it():
    """On a busy machine, the work may be far along before its caller begins to wait."""
    has_begun, cleaned_up = threading.Event(), []

    async def items():
        try:
            has_begun.set()
            yield await asyncio.sleep(60)
        finally:
            cleaned_up.append(True)

    def interrupt(frame, event, _):
        if (event, frame.f_code) == ("return", asyncio.run_coroutine_threadsafe.__code__):
            assert has_begun.wait(60)
            raise KeyboardInterrupt  # This also ends the profiling.

    with pytest.raises(KeyboardInterrupt):
        sys.setprofile(interrupt)
        next(iterate(items()))
    assert cleaned_up
