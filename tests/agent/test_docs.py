"""Each example in the agent's pages runs, and prints the block that follows it."""

import io
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.agent.scripts import says_call
from tests.kit.server import BIN
from toolwire.cli import main

DOCS = Path(__file__).parents[2] / "docs"
BLOCKS = [
    block
    for page in ("agent.md", "agent-tools.md")
    for block in re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
]
FILES = {found[1]: text for _, text in BLOCKS if (found := re.match(r"# (\w+\.py)\n", text))}
[FILES["mcp.json"]] = [text for _, text in BLOCKS if text.startswith('{"mcpServers"')]
EXAMPLES = [
    pytest.param(*block, *BLOCKS[index + 1], id=f"{block[0]}-{index}")
    for index, block in enumerate(BLOCKS)
    if block[0] in ("python", "sh") and block[1] not in FILES.values()
]
SCRIPTS = {
    "Find every place this project mentions cat.": (
        says_call("grep", path=".", pattern="cat"),
        "Only pets.txt, on line 2.",
    ),
    "Which animal sleeps?": ("The cat.",),
    "What is 6 times 7?": (says_call("calculator", expression="6 * 7"), "It is 42."),
    "What is the weather in Oslo?": (says_call("weather", city="Oslo"), "It is sunny."),
}


def test_every_example_is_found():
    assert (len(EXAMPLES), list(FILES)) == (10, ["my_tools.py", "mcp.json"])


@pytest.mark.parametrize(("language", "code", "output_language", "output"), EXAMPLES)
def test_example(hermes, tmp_path, monkeypatch, capfd, language, code, output_language, output):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOOLWIRE_BASE_URL", hermes.base_url)
    monkeypatch.setenv("TOOLWIRE_API_KEY", "dummy")
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    Path("notes").mkdir()
    for name, text in (FILES | {"notes/pets.txt": "The dog barks.\nThe cat sleeps.\n"}).items():
        Path(name).write_text(text)
    shutil.copy(Path(__file__).with_name("sums_server.py"), tmp_path)
    code = code.replace("http://127.0.0.1:8000", hermes.url)
    for prompt, turns in SCRIPTS.items():
        code = code.replace(prompt, f"{prompt} {hermes.cue(*turns)}")

    if language == "sh":
        if piped := re.match(r"cat (\S+) \| ", code):
            monkeypatch.setattr(
                sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(piped[1]).read_bytes()))
            )
            code = code[piped.end() :]
        assert main(shlex.split(code)[1:]) == 0
    else:
        exec(code, {"__name__": "__main__"})

    printed = capfd.readouterr().out
    if output_language == "json":
        call_id = json.loads(printed)["tool_calls"][0]["id"]
        assert json.loads(printed.replace(call_id, "call_1")) == json.loads(output)
    else:
        assert printed == output
