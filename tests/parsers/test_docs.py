"""Each example in docs/formats.md prints the block that follows it, and its tables are complete."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.kit.server import BIN
from toolwire import parsers
from toolwire.parsers.formats.format_file import FormatKeys
from toolwire.parsers.formats.registry import ENTRY_POINTS, all_formats

PAGE = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S)
TABLES = {text: tomllib.loads(text) for language, text in BLOCKS if language == "toml"}
EXAMPLES = [
    pytest.param(language, code, BLOCKS[index + 1][1], id=f"{language}-{index}")
    for index, (language, code) in enumerate(BLOCKS)
    if language in ("python", "sh")
]


@pytest.mark.parametrize(("language", "code", "output"), EXAMPLES)
def test_example(tmp_path, monkeypatch, language, code, output):
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    for text, table in TABLES.items():
        if "name" in table:
            (tmp_path / f"{table['name']}.toml").write_text(text)
    done = subprocess.run([language, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (output, "")


def test_the_examples_are_found():
    assert len(EXAMPLES) >= 3


def test_every_format_key_and_public_name_is_listed():
    for format in all_formats():
        assert f"| `{format.name}` | {format.models} |" in PAGE
    for name in *FormatKeys.model_fields, *parsers.__all__:
        assert re.search(rf"^\|.*`{name}[`(]", PAGE, re.M), name
    assert f'[project.entry-points."{ENTRY_POINTS}"]' in PAGE
