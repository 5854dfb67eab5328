"""Models in S3 and on ModelScope, fetched by vLLM and the real clients from local stand-ins."""

import os
import subprocess
import sys

import pytest

from tests.agent.scripts import says_call
from tests.kit.client import tool
from tests.kit.downloads import CACHE
from tests.kit.hubs import NAME, hub
from tests.kit.server import running

pytestmark = pytest.mark.compat

CLIENTS = {
    "modelscope": "modelscope==1.40.2 modelscope-hub==0.5.1",
    "s3": "runai-model-streamer==0.18.0 runai-model-streamer-s3==0.18.0 humanize==4.17.0 "
    "boto3==1.45.8 botocore==1.45.8 s3transfer==0.19.5 jmespath==1.1.0",
}


def installed(kind):
    """A folder for the import path. The project's environment has the rest that they need."""
    folder, packages = CACHE / f"client-{kind}", CLIENTS[kind]
    stamp = folder / "installed"
    if not stamp.exists() or stamp.read_text() != packages:
        install = ["install", "--quiet", "--no-deps", "--upgrade", "--target", folder]
        subprocess.run([sys.executable, "-m", "pip", *install, *packages.split()], check=True)
        stamp.write_text(packages)
    return folder


@pytest.mark.parametrize(("kind", "model"), [("s3", f"s3://{NAME}"), ("modelscope", NAME)])
def test_a_model_that_vllm_fetches_is_served(stand_in, tmp_path, kind, model):
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(installed(kind))]))
    with (
        hub(kind, stand_in("hermes"), tmp_path) as env,
        running(model, env=env | {"PYTHONPATH": paths}) as server,
    ):
        asked = [{"role": "user", "content": server.cue(says_call("grep", path="."))}]
        reply = server.chat(model=model, messages=asked, tools=[tool("grep", path="string")])
        assert [call["arguments"] for call in reply.calls] == ['{"path": "."}']
