import logging

import pytest


@pytest.fixture(autouse=True)
def debug_ends_with_the_test(monkeypatch):
    """`--debug` sets up logging for the whole process, which here runs many commands."""
    log = logging.getLogger("toolwire.agent")
    monkeypatch.setattr(log, "handlers", [])
    yield
    log.setLevel(logging.NOTSET)
