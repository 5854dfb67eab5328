"""`toolwire serve` reads vLLM's command lines, and says in one line what is wrong with one."""

import itertools
import json
import os
import re
import socket
import subprocess
import sys
import threading
from dataclasses import fields
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit.server import BIN
from toolwire.cli import UsageError
from toolwire.cli.serve import flags as serve_flags
from toolwire.cli.serve.config import engine_values
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.listener import listening
from toolwire.cli.serve.vllm_flags import takes_list, takes_value
from toolwire.models.options import ModelOptions, token_count
from toolwire.models.request.errors import LoadError
from toolwire.server.settings import Limits, Settings, flag_of

MANUAL = Path(__file__).parents[3] / "docs/serve.md"


def own_flags():
    return set(serve_flags._parser()._option_string_actions)


def complaint(*words, env=None):
    """The one line with which the command gives up."""
    command = [BIN / "toolwire", "serve", *map(str, words)]
    env = os.environ | {"HF_ENDPOINT": "http://127.0.0.1:1"} | (env or {})
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=300)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("toolwire serve: ")
    return done.stderr.splitlines()[-1]


@pytest.fixture
def with_config(tmp_path):
    def read(text, *words, encoding="utf-8"):
        (tmp_path / "serve.yaml").write_bytes(text.encode(encoding))
        return read_flags(["--config", str(tmp_path / "serve.yaml"), *words])

    return read


@pytest.mark.parametrize(
    "line",
    [
        "m --port 9 -tp 2 --enforce_eager",
        "--port=9 -tp 2 m --enforce-eager",
        "--port 9 m -tp 2 --enforce-eager",
        "--port 9 -tp 2 --enforce-eager m",
        "-tp 2 --model m --enforce-eager --port 9 -asc 1 --no-enable-log-outputs",
        "m -tp 2 --enforce-eager --port 9 --chat-template-content-format string",
        "m -tp 2 --enforce-eager --port 9 --disable-log-requests --disable-offline-docs",
    ],
)
def test_a_command_line_is_split_between_the_server_and_the_engine(line):
    flags, engine_flags = read_flags(line.split())
    assert (flags.model, flags.port, engine_flags) == ("m", 9, ["-tp", "2", "--enforce-eager"])


@pytest.mark.parametrize(
    "line",
    [
        "--trust-remote-code MODEL --max-model-len 8192",
        "--max-model-len 8192 --no-enable-prefix-caching MODEL --dtype half",
        "-ep MODEL --tokenizer other/model",
        "--tokenizer other/model MODEL --ignore-patterns a b",
        "--ignore-patterns a b --enforce-eager MODEL -tp 2",
        "--dtype=half MODEL --seed -1",
    ],
)
def test_the_model_is_found_among_engine_flags(line):
    flags, engine_flags = read_flags(line.split())
    assert (flags.model, engine_flags) == ("MODEL", line.replace("MODEL", "").split())


def test_json_flags_take_vllms_spellings():
    line = """m --default-chat-template-kwargs {"a":1} --default-chat-template-kwargs.b.c false
    --default_chat_template_kwargs.reasoning_effort=low --allowed-origins ["https://A.test/"]
    --allowed-methods GET POST"""
    flags, engine_flags = read_flags(line.split())
    options = {"a": 1, "b": {"c": False}, "reasoning_effort": "low"}
    assert (flags.default_chat_template_kwargs, engine_flags) == (options, [])
    assert (flags.allowed_origins, flags.allowed_methods) == (["https://a.test"], ["GET", "POST"])


@pytest.mark.skipif(sys.platform != "linux", reason="vLLM is installed only on Linux")
def test_each_flag_of_vllms_server_is_known_and_no_engine_flag_is_taken():
    from vllm.engine.arg_utils import AsyncEngineArgs
    from vllm.entrypoints.common.cli_args import make_arg_parser
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    adders = AsyncEngineArgs.add_cli_args, make_arg_parser
    actions, every = (add(FlexibleArgumentParser())._option_string_actions for add in adders)
    engine, every = set(actions), set(every)
    switches = {flag for flag in engine if actions[flag].nargs == 0}
    lists = {flag for flag in engine if actions[flag].nargs == "+"}
    assert set(filter(takes_list, engine)) == lists - own_flags()
    assert {flag for flag in engine if not takes_value(flag)} == switches - {"-h", "--help"}
    assert {flag for flag in engine if not flag.startswith("--no-")} == ENGINE_FLAGS
    _check_kinds_of_values(actions)
    assert all(flag.replace("--no-", "--") in ENGINE_FLAGS for flag in engine)
    assert "--tensor-parallel-size" in engine and "--api-key" in every
    assert every - engine - own_flags() == set()
    taken = {flag for flag in own_flags() & engine if not flag.startswith("--no-")}
    assert taken <= {
        *("-h", "--help", "--model", "--served-model-name", "--shutdown-timeout", "--log-level"),
        *("--enable-log-requests", "--disable-log-requests"),
        *("--reasoning-parser", "--reasoning-parser-plugin"),
        *("--allowed-media-domains", "--allowed-local-media-path"),
        *("--tokens-only", "--data-parallel-multi-port-external-lb"),
    }


def _check_kinds_of_values(actions):
    """What is refused in a file without asking vLLM, vLLM would refuse too."""
    for name, choices in engine_values.CHOICES.items():
        assert sorted(actions[f"--{name}"].choices) == choices.split()
    from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
    from vllm.model_executor.model_loader import _LOAD_FORMAT_TO_MODEL_LOADER
    from vllm.v1.attention.backends.registry import AttentionBackendEnum

    registries = {
        "attention-backend": ["auto", *map(str.lower, AttentionBackendEnum.__members__)],
        "load-format": _LOAD_FORMAT_TO_MODEL_LOADER,
        "quantization": QUANTIZATION_METHODS,
    }
    for name, known in engine_values.REGISTERED.items():
        action = actions[f"--{name}"]
        assert sorted(registries.get(name) or action.choices or action.metavar) == known.split()
    for text in "8_192", "1.5k", "8K", "2m", "1G":
        assert token_count(text) == actions["--max-model-len"].type(text)
    for names, samples in [
        ("max-model-len", {"auto": True, "-1": True, "1.5K": False}),
        (f"{engine_values.COUNTS} {engine_values.WHOLE}", {"8": True, "8.5": False, "8k": False}),
        (engine_values.SIZES, {"8_192": True, "1.5k": True, "8G": True, "8 k": False}),
        (f"{engine_values.SHARES} {engine_values.NUMBERS}", {"5e-1": True, "50%": False}),
        (engine_values.OBJECTS, {"{}": True, "{": False}),
    ]:
        for name, (text, is_taken) in itertools.product(names.split(), samples.items()):
            ours = partial(engine_values.check_value, f"--{name}", [f"--{name}={text}"])
            theirs = partial(actions[f"--{name}"].type, text)
            assert _passes(ours) == is_taken and (is_taken or not _passes(theirs)), (name, text)


def _passes(check):
    try:
        check()
    except Exception:
        return False
    return True


def test_the_manual_lists_every_flag_option_and_limit():
    manual = MANUAL.read_text("utf-8")
    flags = {action.option_strings[0] for action in serve_flags._parser()._actions} - {"-h"}
    assert flags - set(re.findall(r"--[\w-]+", manual)) == set()
    for option in fields(ModelOptions):
        assert f"`{option.name}`" in manual
    for limit in fields(Limits):
        assert f"| `{flag_of(limit.name)}` | {limit.default:,} |" in manual


WRONG_FLAGS = [
    ("", "name a model"),
    ("m --port eighty", "--port"),
    ("m --port 99999", "--port"),
    ("m --api-key=", "API key must not be empty"),
    ("m --max-tools 0", "--max-tools"),
    ("m --shutdown-timeout nan", "--shutdown-timeout"),
    ("m --allowed-origins page.test", "--allowed-origins"),
    ("m --allowed-origins [*]", "--allowed-origins"),
    ("m --default-chat-template-kwargs []", "must be a JSON object"),
    ("m --ssl-certfile missing.pem", "missing.pem"),
    (f"m --ssl-certfile {os.devnull}", "--ssl-certfile"),
    (f"m --ssl-certfile {sys.executable}", "PEM certificate"),
    (f"m --ssl-keyfile {sys.executable}", "need --ssl-certfile"),
    ("m --middleware no.such", "--middleware no.such"),
    ("m --config missing.yaml", "missing.yaml"),
    ("m --trust-request-chat-template", "--trust-request-chat-template cannot be honoured"),
    ("m --lora-modules a=b c=d", "--lora-modules needs --enable-lora"),
    ("m --store-expiry 2592000", "needs --store"),
    ("m --api-server-count 0", "--api-server-count"),
]
ONE_AFTER_ANOTHER = """
import contextlib, io, json, sys
from toolwire.cli import main
for line in sys.argv[1:]:
    with contextlib.redirect_stderr(io.StringIO()) as said:
        print(json.dumps([line, main(["serve", *line.split()]), said.getvalue()]))
"""


@pytest.fixture(scope="module")
def complaints():
    """The command's status and standard error for each line. One process spares the imports."""
    command = [sys.executable, "-c", ONE_AFTER_ANOTHER, *dict(WRONG_FLAGS)]
    env = os.environ | {"HF_ENDPOINT": "http://127.0.0.1:1"}
    printed = subprocess.check_output(command, env=env, timeout=300)
    return {line: rest for line, *rest in map(json.loads, printed.splitlines())}


@pytest.mark.parametrize(("line", "named"), WRONG_FLAGS)
def test_a_wrong_flag_is_named(complaints, line, named):
    status, said = complaints[line]
    assert status == 2 and said.startswith("toolwire serve: ") and said.count("\n") == 1
    assert named in said


def test_a_busy_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"127.0.0.1:{port}: Address already in use" in complaint("m", "--port", port)


class Hub(BaseHTTPRequestHandler):
    """Like the real one, it lists a gated model's files and refuses to send them."""

    def do_GET(self):
        is_gated = "/gated" in self.path
        files = [{"rfilename": "config.json", "type": "file", "path": "config.json"}]
        files[0] |= {"size": 2, "oid": "0" * 40}
        listing = files if "/tree/" in self.path else {"id": "o/gated", "sha": "0" * 40}
        is_listed = is_gated and self.path.startswith("/api/")
        if isinstance(listing, dict):
            listing["siblings"] = files
        body = json.dumps(listing if is_listed else {}).encode()
        self.send_response(200 if is_listed else 401)
        self.send_header("X-Error-Code", "GatedRepo" if is_gated else "RepoNotFound")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET


@pytest.mark.parametrize(("model", "cause"), [("o/typo", "is neither"), ("o/gated", "is gated")])
def test_a_model_that_cannot_be_fetched_is_named(tmp_path, model, cause):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        env |= {"HF_TOKEN": "dummy", "HF_HUB_OFFLINE": "0"}
        try:
            assert f"{model} {cause}" in complaint(model, "--port", 0, env=env)
        finally:
            hub.shutdown()


def test_a_flag_that_transformers_cannot_honour_is_named(stand_in):
    assert "-tp" in complaint(stand_in("hermes"), "--port", 0, "--engine", "transformers", "-tp", 2)


def test_a_flag_that_vllm_does_not_know_is_named():
    from toolwire.models.engines.vllm.cores import Cores

    with pytest.raises(LoadError, match="--no-such-flag"):
        Cores("model", ["--no-such-flag", "2"], [], 1, "auto")


def test_several_front_ends_name_a_failure_once(tmp_path):
    words = tmp_path, "--port", 0, "-asc", 2, "--engine-url", "http://127.0.0.1:1"
    assert "--chat-template" in complaint(*words, "--chat-template", tmp_path / "missing.jinja")


def test_a_unix_socket_is_taken_over_only_from_a_dead_server(tmp_path):
    flags, _ = read_flags(["m", "--uds", str(tmp_path / "s")])
    with socket.create_server(str(flags.uds), family=socket.AF_UNIX):
        assert "already in use" in complaint("m", "--uds", flags.uds)
    with listening(flags) as listener:
        assert listener.getsockname() == str(flags.uds)
    assert not flags.uds.exists()


def test_beyond_loopback_the_command_ends_without_a_key_before_it_looks_for_the_model():
    assert "--no-api-key" in complaint("/missing", "--host", "0.0.0.0", "--port", 0)


@pytest.mark.parametrize(
    ("own", "vllm", "keys"), [("a b\n", "c", ["a", "b"]), ("", "c,d\n", ["c,d"]), ("", "", [])]
)
def test_keys_come_from_the_environment(monkeypatch, own, vllm, keys):
    monkeypatch.setenv("TOOLWIRE_API_KEY", own)
    monkeypatch.setenv("VLLM_API_KEY", vllm)
    assert Settings().api_keys == keys


def test_one_string_is_not_taken_for_a_list_of_one_letter_keys():
    with pytest.raises(ValueError, match="api_keys takes a list"):
        Settings(api_keys="dummy")


CONFIG = """\
# The team's server
model: from-file
port: 9
api_key: [one, 0123]
revision: 1.10
enforce-eager: true
enable-prefix-caching: false
quantization:
disable-log-requests: false
speculative-config: {method: ngram}
default-chat-template-kwargs:
  enable_thinking: false
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_file_is_read_as_written(with_config, encoding, newline):
    flags, engine_flags = with_config(CONFIG.replace("\n", newline), encoding=encoding)
    assert (flags.model, flags.port, flags.api_keys) == ("from-file", 9, ["one", "0123"])
    assert flags.default_chat_template_kwargs == {"enable_thinking": False}
    assert engine_flags == [
        *("--revision=1.10", "--enforce-eager", "--no-enable-prefix-caching"),
        '--speculative-config={"method": "ngram"}',
    ]


def test_the_command_line_overrides_the_file(with_config):
    flags, engine_flags = with_config(CONFIG, "m", "--api-key", "a", "--api-key=b", "--revision=2")
    assert (flags.model, flags.port, flags.api_keys) == ("m", 9, ["a", "b"])
    assert [flag for flag in engine_flags if "revision" in flag] == ["--revision=2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- port", "must map flags"),
        ("port: 1\nport: 2", "--port is given twice"),
        ("port: 1\napi-key: secret: x", "line 2"),
        ("api-key:", "api-key is empty"),
        ("[" * 5000, "--config"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_config_file_is_refused_without_quoting_it(with_config, text, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        with_config(text, "m")
    assert "secret" not in str(refusal.value)


@given(st.text(":-[]{}&*!|>?#'\"\n ,.a1=<~"))
def test_any_config_file_gives_flags_or_a_usage_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(text)
    try:
        assert read_flags(["m", "--config", str(path)])[0].model == "m"
    except UsageError as error:
        assert "\n" not in str(error)
