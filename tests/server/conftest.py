import pytest

from tests.kit.redis import running_redis


@pytest.fixture(scope="session")
def shared_redis():
    with running_redis() as server:
        yield server


@pytest.fixture
def redis(shared_redis):
    shared_redis.client.flushall()
    return shared_redis


@pytest.fixture(params=["memory", "sqlite", "redis"])
def url(request, tmp_path):
    """That of an empty store."""
    if request.param == "redis":
        return request.getfixturevalue("redis").url
    return f"sqlite:///{tmp_path}/store.db" if request.param == "sqlite" else None
