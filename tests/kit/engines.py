"""Choose the engines on which a test runs. By default that is the scripted one alone."""

import pytest

also_on_vllm = pytest.mark.parametrize("hermes", ["scripted", "vllm"], indirect=True)
