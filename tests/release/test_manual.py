"""The flags, metrics and Python names that today's manual shows exist."""

import pkgutil
import re
from pathlib import Path

import pytest

from tests.release import surface
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS
from toolwire.models.checkpoint.hub_files import source_flags

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*[a-z0-9]")


@pytest.fixture(scope="module")
def parsers():
    return surface.commands()


@pytest.fixture(scope="module")
def taken(parsers):
    """Each command's flags, with those that it passes on."""
    found = {command: set(surface.flags(parser)) for command, parser in parsers.items()}
    found["toolwire serve"] |= ENGINE_FLAGS | {f"--no-{flag[2:]}" for flag in ENGINE_FLAGS}
    for command in "toolwire inspect", "toolwire parse":
        found[command] |= {*surface.flags(source_flags()), "--hf-overrides"}
    return found


def test_each_command_takes_the_flags_of_its_examples(taken):
    commands = "|".join(sorted(taken, key=len, reverse=True))
    examples = re.findall(rf"({commands}) ((?!-- )(?:(?! -- )[^`|#;&\n])*)", MANUAL)
    shown = {(name, flag) for name, rest in examples for flag in FLAG.findall(rest)}
    shown = {(name, flag) for name, flag in shown if name != "toolwire"}
    assert len(shown) > 15
    assert {(name, flag) for name, flag in shown if flag not in taken[name]} == set()


def test_each_flag_in_a_table_of_flags_is_taken_by_a_command(taken):
    tables = re.findall(r"^\| Flags? \|.*\n((?:\|.*\n)+)", MANUAL, re.M)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    shown = set(FLAG.findall(" ".join(cells)))
    assert len(shown) > 40
    assert shown - set().union(*taken.values()) == set()


def test_no_command_takes_a_shortened_flag(parsers):
    assert [command for command, parser in parsers.items() if parser.allow_abbrev] == []


def test_each_metric_is_served(hermes):
    shown = set(re.findall(r"\btoolwire_[a-z_]*(?:total|seconds|requests)\b", MANUAL))
    page = hermes.send("GET", "/metrics").read().decode()
    assert len(shown) > 5
    assert shown - set(re.findall(r"^# TYPE (\S+)", page, re.M)) == set()


def test_each_python_name_is_there():
    shown = set(re.findall(r"`(toolwire\.(?:agent|parsers|server)[\w.]*)", MANUAL))
    for package, names in re.findall(r"^from (toolwire\S*) import (.+)", MANUAL, re.M):
        shown.update(f"{package}.{name}" for name in names.split(", "))
    assert len(shown) > 10
    for name in shown:
        assert pkgutil.resolve_name(name)
