"""A real Redis on loopback: the one on PATH, or else conda-forge's."""

import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pytest
import redis

from tests.kit.downloads import CACHE

PASSWORD = "dummy-password"


def _program():
    folder = CACHE / "redis"
    if path := shutil.which("redis-server") or shutil.which(folder / "bin/redis-server"):
        return path
    if not shutil.which("micromamba"):
        pytest.skip("needs redis-server, or micromamba to fetch it")
    CACHE.mkdir(exist_ok=True)
    create = ["create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge"]
    subprocess.run(["micromamba", *create, "redis-server"], check=True)
    return folder / "bin/redis-server"


class RedisServer:
    """It can be stopped and started again, on the same port and with the same data."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.url, retry=None)
        self._folder = folder

    def start(self):
        options = {"bind": "127.0.0.1", "port": self.port, "requirepass": PASSWORD}
        options |= {"dir": self._folder, "logfile": "log"}
        words = [word for name, value in options.items() for word in (f"--{name}", str(value))]
        self._process = subprocess.Popen([_program(), *words])
        while True:
            try:
                return self.client.ping()
            except redis.ConnectionError:
                assert self._process.poll() is None, "Redis did not start"
                time.sleep(0.01)

    def stop(self):
        self._process.terminate()
        self._process.wait()


@contextmanager
def running_redis():
    with tempfile.TemporaryDirectory() as folder:
        server = RedisServer(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
