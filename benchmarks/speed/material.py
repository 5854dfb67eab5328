"""What an agent sends and writes: tools, source files and a long history."""

import argparse
import inspect
import json
import random
import sysconfig
import uuid
from functools import cache
from pathlib import Path

from tests.kit.client import Json, tool

FILE_CHARACTERS = 3000


@cache
def _library_source() -> str:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-p]*.py"))
    return "".join(path.read_text(encoding="utf-8") for path in modules)


def source_file(characters: int = FILE_CHARACTERS) -> str:
    """Real code, which no cache has seen."""
    code = _library_source()
    start = random.randrange(len(code) - characters)
    return f"# {uuid.uuid4().hex[:8]}\n{code[start : start + characters]}".strip()


def fixed_source(characters: int) -> str:
    """Real code that is the same for every server."""
    return inspect.getsource(argparse.HelpFormatter)[:characters].strip()


def tools(count: int = 20) -> list[Json]:
    files = [tool("write_file", path="string", content="string"), tool("read_file", path="string")]
    return files + [tool(f"search_{i}", query="string", limit="integer") for i in range(count - 2)]


def result(call_id: str, content: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def history(files: int) -> list[Json]:
    """A conversation in which this many files have been read, at about 1,000 tokens each."""
    task = f"Review project {uuid.uuid4()}. Read its files one by one, from 0.py upwards."
    messages = [{"role": "user", "content": task}]
    for number in range(files):
        function = {"name": "read_file", "arguments": json.dumps({"path": f"{number}.py"})}
        call = {"id": f"call{number:05}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append(result(call["id"], source_file()))
    return messages


def model_output(family: str, name: str, arguments: Json, tight: bool = False) -> str:
    """A thought and a call. A `tight` one has less whitespace than the template would give it."""
    thought = "That comes next." + ("" if tight else "\n") + "</think>\n\n"
    if family == "hermes":
        values = json.dumps(arguments, separators=(",", ":") if tight else None)
        thought, call = f"<think>\n{thought}", f'{{"name": "{name}", "arguments": {values}}}'
    else:
        texts = {k: v if isinstance(v, str) else json.dumps(v) for k, v in arguments.items()}
        lines = [f"<parameter={key}>\n{text}\n</parameter>" for key, text in texts.items()]
        call = "\n".join([f"<function={name}>", *lines, "</function>"])
    return f"{thought}<tool_call>\n{call}\n</tool_call>"
