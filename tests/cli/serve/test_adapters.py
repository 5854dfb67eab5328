"""`--lora-modules`, in each of vLLM's spellings."""

import pytest

from toolwire.cli import UsageError
from toolwire.cli.serve.adapters import read_adapters
from toolwire.cli.serve.flags import read_flags
from toolwire.server.settings import Settings

BOTH = (("a", "x/a=1,2"), ("b", "y"))


def adapters(*words):
    flags, engine_flags = read_flags(["m", "--enable_lora", *words])
    assert engine_flags == ["--enable-lora"]
    return read_adapters(flags.lora_modules, engine_flags)


@pytest.mark.parametrize(
    "words",
    [
        ["a=x/a=1,2", "b=y", ""],
        ["a=x/a=1,2", "--lora_modules=b=y"],
        ['{"name": "a", "path": "x/a=1,2", "base_model_name": "m"}', "b=y"],
        ['[{"name": "a", "path": "x/a=1,2"}, {"name": "b", "path": "y"}]'],
    ],
)
def test_adapters_come_from_the_command_line(words):
    assert adapters("--lora-modules", *words) == BOTH


def test_adapters_come_from_a_config_file(tmp_path):
    (tmp_path / "c.yaml").write_text("lora_modules:\n- a=x/a=1,2\n- name: b\n  path: y\n")
    assert adapters("--config", str(tmp_path / "c.yaml")) == BOTH


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["a=x", "a=y"], "'a' is given twice"),
        (["folder"], "NAME=PATH"),
        (["=folder"], "NAME=PATH"),
        (["[1]"], "NAME=PATH"),
        (['{"name": "a"'], "not JSON"),
        (['{"name": "a", "path": "x", "rank": 8}'], "'rank'"),
    ],
)
def test_a_wrong_adapter_is_named(words, cause):
    with pytest.raises(UsageError, match=cause):
        adapters("--lora-modules", *words)


@pytest.mark.parametrize(("value", "allowed"), [(" True", True), ("1", True), ("0", False)])
def test_vllms_variable_allows_loading_at_run_time(monkeypatch, value, allowed):
    monkeypatch.setenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING", value)
    assert Settings().runtime_adapters is allowed
