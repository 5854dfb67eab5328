from pathlib import Path

import pytest
import yaml

RELEASES = ["0.1.0"]


@pytest.fixture(scope="session", params=RELEASES)
def folder(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture(scope="session")
def released(folder):
    recorded = yaml.safe_load((folder / "surface.yaml").read_text("utf-8"))
    assert all(recorded.values())  # So that no loop over it is empty.
    return recorded
