"""Run a real server process on loopback, with vLLM on the replay platform."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.kit.client import Client

BIN = Path(sys.executable).parent
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
START_SECONDS = 600
SPAWNED = {"VLLM_WORKER_MULTIPROC_METHOD": "spawn"}


class Server(Client):
    def __init__(self, port, scripts, process, model):
        super().__init__(port, scripts)
        self.process, self.model = process, str(model)

    def log(self):
        return (self.scripts / "server.log").read_text()

    def running_requests(self):
        return self.metric("vllm:num_requests_running")

    def wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                if self.send("GET", "/health").status == 200:
                    return
            time.sleep(0.1)
        raise RuntimeError(f"the server did not start:\n{self.log()[-6000:]}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(model, *flags, program="toolwire", env=None, wait=True, port=None):
    """Start `PROGRAM serve MODEL FLAGS`, and afterwards end it with all that it started."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as folder, (Path(folder) / "server.log").open("w") as log:
        address = ["--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(
            [BIN / program, "serve", str(model), *address, *flags],
            env={**os.environ, "REPLAY_DIR": folder, "VLLM_NO_USAGE_STATS": "1", **(env or {})},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        server = Server(port, Path(folder), process, model)
        try:
            if wait:
                server.wait_until_ready()
            yield server
        finally:
            _end(process)


@contextmanager
def renewing(start):
    """For a server that some tests end: a function that gives one which runs, in any order."""
    with ExitStack() as stack:
        latest = None

        def server():
            nonlocal latest
            if not latest or latest.process.poll() is not None:
                stack.close()
                latest = stack.enter_context(start())
            return latest

        yield server


def _end(process):
    if process.poll() is not None:
        return
    children = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(15)
    process.kill()
    process.wait()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.kill()
