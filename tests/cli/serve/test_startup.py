"""What `toolwire serve` says while it starts."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

from huggingface_hub import constants, hf_api

from tests.kit.hubs import NAME, hub
from toolwire.cli.serve.command import settings_of
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.listener import listening
from toolwire.cli.serve.startup import ways_in
from toolwire.models.checkpoint import hub_files
from toolwire.models.checkpoint.progress import Progress


def test_the_log_ends_with_a_console_link_and_a_curl_line_that_works(on_vllm):
    while not (line := re.search(r"Try it: +(curl .*)", on_vllm.log())):
        assert on_vllm.process.poll() is None
        time.sleep(0.05)
    assert f"Console:  {on_vllm.url}/console\n" in on_vllm.log()
    assert "Loading the model, " in on_vllm.log()
    env = os.environ | {"no_proxy": "127.0.0.1"}
    reply = subprocess.run(line[1], shell=True, capture_output=True, check=True, env=env)
    assert json.loads(reply.stdout)["choices"][0]["message"]["content"] == "No script."


def test_the_curl_line_suits_a_socket_and_shows_no_key(tmp_path):
    flags, _ = read_flags(["m", "--uds", str(tmp_path / "s"), "--api-key", "secret"])
    with listening(flags) as listener:
        said = "\n".join(ways_in(flags, settings_of(flags), listener))
    assert f"--unix-socket {flags.uds} http://localhost/v1/" in said and "Bearer $KEY" in said
    assert "secret" not in said and "Console" not in said


def test_a_download_is_followed_in_the_cache(tmp_path, monkeypatch):
    folder, cache = tmp_path / "model", tmp_path / "cache"
    folder.mkdir()
    sizes = {"a.safetensors": 3_000_000, "b.safetensors": 1_000_000, "pytorch_model.bin": 9}
    for name, size in sizes.items():
        (folder / name).write_bytes(os.urandom(size))
    flags, _ = hub_files.read_source_flags(["--download-dir", str(cache), "--hf-token", "dummy"])
    with hub("huggingface", folder, cache) as env:
        monkeypatch.setattr(hf_api.api, "endpoint", env["HF_ENDPOINT"])
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        weights = hub_files.Weights(NAME, flags)
        assert (weights.arrived(), weights.total) == (0, 4_000_000)
        fetch = {"cache_dir": cache, "token": "dummy"}
        hf_api.api.hf_hub_download(NAME, "b.safetensors", **fetch)
        assert weights.arrived() == 1_000_000
        blob = Path(hf_api.api.hf_hub_download(NAME, "a.safetensors", **fetch)).resolve()
    assert weights.arrived() == weights.total
    os.truncate(blob, 2_000_000)
    blob.rename(f"{blob}.0a1b2c3d.incomplete")
    shown = Progress("downloading", 0, weights.arrived(), weights.total)
    assert str(shown) == "Downloading the weights: 3 of 4 MB (75%)"
