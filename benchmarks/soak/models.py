"""The two scripted models, of two families, and how each writes a reply."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.hostile import target
from tests.kit import standins
from tests.kit.client import Client, Json

HELPER_CONTEXT = 8192


class Model(NamedTuple):
    name: str
    write: Callable[[Path], object]
    call: Callable[[str, Json], str]
    reasons: bool

    def script(self, thought: str, text: str) -> str:
        return f"{thought}</think>{text}" if self.reasons else text


class Scripts(Client):
    """Each goes on where it was cut. It starts anew, and so is wrong, if a token got lost there."""

    def cue(self, text: str = "", **options: object) -> str:
        return super().cue(text=text, goes_on=True, **options)


def is_inside_a_call(written: str) -> bool:
    return written.count("<tool_call>") > written.count("</tool_call>")


def _hermes_call(name: str, arguments: Json) -> str:
    call = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return f"\n<tool_call>\n{call}\n</tool_call>"


def _glm_call(name: str, arguments: Json) -> str:
    pairs = (
        f"<arg_key>{key}</arg_key><arg_value>{arguments[key]}</arg_value>" for key in arguments
    )
    return f"<tool_call>{name}{''.join(pairs)}</tool_call>"


def _write_glm(folder: Path) -> None:
    standins.write(standins.STAND_INS["glm"], folder)


CODER = Model("coder", target.write_model, _hermes_call, reasons=False)
"""It has the replicas. It is listed first, and so gets the requests that name no model."""
HELPER = Model("helper", _write_glm, _glm_call, reasons=True)
"""It has one local engine, for which its turns have to wait."""
MODELS = CODER, HELPER
