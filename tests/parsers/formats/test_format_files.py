import os
import subprocess
import sys

import pytest

from tests.parsers.families import FORMATS
from toolwire.parsers import (
    FormatError,
    build_format,
    dump_format,
    format_names,
    load_format,
    parse,
)
from toolwire.parsers.formats.format_file import read_format
from toolwire.parsers.formats.registry import all_formats

KEYS = {"version": 1, "name": "at", "call": "@@call {name} {arguments} @@end"}
FILE = 'version = 1\nname = "at"\ncall = "@@call {name} {arguments} @@end"\n'
OBJECT = {"call": "@@{object}"}
TAGS = {"values": "tags", "call": "<f {name}>{arguments}</f>"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"version": 2, "new": 1}, "version: is 2, and this toolwire reads only version = 1"),
        ({"version": "1"}, "version: is '1'"),
        ({"version": True}, "version: must be a whole number"),
        ({"name": "two words"}, "name: must be one word of letters"),
        ({"seperator": ","}, "seperator: unknown key, did you mean separator?"),
        ({"values": "yaml"}, "values: must be 'json', 'tags', 'python' or 'gemma', not 'yaml'"),
        ({"call": 7}, "call: must be a string in quotes"),
        ({"call": "@@ {name}"}, "call: needs {name} and {arguments}"),
        ({"call": "@@ {arguments}"}, "call: needs {name} before {arguments}"),
        ({"call": "@@ {tool} {arguments}"}, "call: {tool} cannot be used here"),
        ({"call": "{name} {arguments}"}, "call: must begin with a marker"),
        ({"call": "@@ {name} {arguments} {id}"}, "call: needs a marker between the arguments and"),
        ({"call": "@@{name}_with {arguments}"}, "call: '_with' would be read as part of {name}"),
        ({"call": "@@{object}", "values": "python"}, 'call: {object} needs values = "json"'),
        ({"aliases": [["@@call", ""]]}, "call: must begin with a marker"),
        ({"section": "<calls>"}, "section: needs {calls} exactly once"),
        (TAGS, 'parameter: is needed with values = "tags"'),
        (TAGS | {"parameter": "{key}={value}"}, "parameter: nothing shows where a value ends"),
        (TAGS | {"parameter": "<p>{value}</{key}>"}, "parameter: needs {key} before {value}"),
        (TAGS | {"parameter": "<p {key}>{value}{type}"}, "parameter: only markers and {key}"),
        (TAGS | {"parameter": "{key}={value}\n", "item_key": "i"}, "item_key: nested elements"),
        ({"strings": "cdata"}, 'strings: has no effect unless values = "tags"'),
        ({"object": '{"{name}": {arguments}}'}, "object: has no effect unless call holds {object}"),
        (
            {"call": "@{name}{index}:{arguments}"},
            "call: calls written this way cannot be read back",
        ),
        (
            OBJECT | {"object": '{"name": {name}, "args": {arguments}}'},
            "object: must be one flat JSON",
        ),
        (
            OBJECT | {"object": '{"f": {"n": "{name}", "a": {arguments}}}'},
            "object: must be one flat JSON",
        ),
        (OBJECT | {"object": '{"name": "{name}"}'}, "object: needs {arguments} exactly once"),
        (OBJECT | {"object": '{"args": {arguments}}'}, 'object: needs "{name}" exactly once'),
        ({"opener_optional": True}, "opener_optional: a second marker must follow the first"),
        ({"reasoning": "<think>{text}"}, "reasoning: needs a marker after {text}"),
        ({"result": "Result:"}, "result: needs {text}"),
        ({"instructions": "Call tools."}, "instructions: needs {tools}"),
        ({"dialects": [{}, {"call": "@@"}]}, "dialects.1.call: needs {name}"),
        ({"dialects": [{"stops": "!"}]}, "dialects.0.stops: belongs above the first [[dialects]]"),
    ],
)
def test_a_wrong_key_is_named_with_the_cause(keys, message):
    with pytest.raises(FormatError) as fault:
        build_format(KEYS | keys)
    assert str(fault.value).startswith(message)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "version: is missing"),
        (b"version = 1\nname = at", "line 2, column 8): 'name = at'"),
        (FILE.encode() + b"[dialects]", "dialects: each dialect needs the heading [[dialects]]"),
        (b"version = 1", "name: is missing"),
        (FILE.encode("utf-16"), "cannot be read as UTF-8"),
        (None, "No such file"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(tmp_path, content, message):
    path = tmp_path / "at.toml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(FormatError) as fault:
        load_format(path)
    assert str(fault.value).startswith(f"{path}: ")
    assert message in str(fault.value)


def test_a_file_as_windows_saves_it(tmp_path):
    path = tmp_path / "at.txt"
    path.write_text(FILE, "utf-8-sig", newline="\r\n")
    assert load_format(path).dialects == build_format(KEYS).dialects


@pytest.mark.parametrize("name", FORMATS)
def test_a_dumped_format_loads_as_an_equal_one(name):
    """Loading also tries the format out, which is skipped for a built-in one."""
    format = FORMATS[name]
    for one in format, format.preferring(format.dialects[-1]):
        assert read_format(dump_format(one), name) == one


def test_a_dump_keeps_awkward_text_and_leaves_defaults_out():
    assert dump_format(build_format(KEYS)) == FILE
    awkward = {"call": "\x1b'\"\\{gap} a\nb {name}{gap} c{arguments}", "models": "\r\x7f'''\"\"\""}
    format = build_format(KEYS | awkward | {"reasoning": "<a>{gap}b{text}</a>"})
    assert read_format(dump_format(format), "dump") == format


def test_a_code_fence_can_be_the_marker():
    format = build_format(KEYS | {"call": "```tool\n{object}\n```"})
    reply = parse('```sh\nls\n```\n```tool\n{"name": "a", "arguments": {}}\n```', format)
    assert (reply.content, [call.name for call in reply.calls]) == ("```sh\nls\n```", ["a"])


def test_built_in_formats_share_no_name():
    formats = all_formats()
    assert [format.name for format in formats] == format_names()
    for key in "tool_parsers", "reasoning_parsers":
        names = [name for format in formats for name in getattr(format, key)]
        assert len(names) == len(set(names))


@pytest.fixture
def with_package(tmp_path):
    """Runs the command beside an installed package that registers formats."""
    (tmp_path / "at.toml").write_text(FILE)
    (tmp_path / "at_formats.py").write_text(
        "from pathlib import Path\n"
        "from toolwire.parsers import build_format\n"
        f"BUILT = build_format({KEYS!r})\n"
        "FILE = Path(__file__).with_name('at.toml')\n"
        "NUMBER = 7\n"
    )
    info = tmp_path / "at_formats-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: at-formats\nVersion: 1\n")
    entries = (f"{n.lower()} = at_formats:{n}" for n in ("BUILT", "FILE", "NUMBER", "ABSENT"))
    (info / "entry_points.txt").write_text("[toolwire.formats]\n" + "\n".join(entries))
    command = [sys.executable, "-c", "from toolwire.cli import main; raise SystemExit(main())"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    return lambda *flags, text="": subprocess.run(
        [*command, *flags], input=text, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", ["built", "file"])
def test_a_package_registers_a_format(with_package, name):
    done = with_package("parse", "--format", name, text='@@call dim {"level": 4} @@end')
    assert '[{"name": "dim", "arguments": {"level": 4}}]' in done.stdout


def test_broken_entry_points_are_named_and_hide_no_others(with_package):
    done = with_package("formats")
    assert done.returncode == 2
    assert "built\n    @@call dim_lamp" in done.stdout
    assert "`absent = at_formats:ABSENT` cannot be loaded: AttributeError" in done.stderr
    assert "`number = at_formats:NUMBER` must be a Format or the path" in done.stderr
