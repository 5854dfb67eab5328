"""The tools that OpenAI defines and the client runs. To the model, each is a function."""

from collections.abc import Callable
from typing import Any, NamedTuple

from toolwire.models.request.conversation import Json
from toolwire.server.dialects.shared.tool_schemas import integer, one_of, shaped, text, texts


class VendorTool(NamedTuple):
    name: str
    description: str
    schema: Json
    item_fields: Callable[[Json], Json]
    """Puts a call's arguments into the shape of its item, which is `name` with `_call`."""


_TIMEOUT = {"timeout_ms": integer("The longest that it may run, in milliseconds.")}
_SHELL = {
    "commands": texts('Whole command lines, run in turn, such as ["wc -l a.txt"].'),
    **_TIMEOUT,
}
_SHELL["max_output_length"] = integer("The most characters of output to return.")
_PROGRAM = {"command": texts('The program and its arguments, such as ["bash", "-c", "ls"].')}
_PROGRAM |= {"working_directory": text("Where to run it."), **_TIMEOUT}
_PROGRAM["env"] = {"type": "object", "additionalProperties": {"type": "string"}}
_PATCHES = {"create_file": "path diff", "update_file": "path diff", "delete_file": "path"}
_DIFF = (
    "Lines without any file header. In a new file, every line begins with +, as in +first line. "
    "In an update, each change begins with a line @@, and each of its lines with a space if it "
    "stays, with - if it goes, or with + if it is new. Give a few lines that stay, and no numbers."
)
_POINT = {"x": integer("Pixels from the left."), "y": integer("Pixels from the top.")}
_ACTIONS = {
    "screenshot": "",
    "click": "button x y keys?",
    "double_click": "x y keys?",
    "move": "x y keys?",
    "drag": "path keys?",
    "scroll": "x y scroll_x scroll_y keys?",
    "keypress": "keys",
    "type": "text",
    "wait": "",
}
_SCREEN_KEYS = _POINT | {
    "button": {"type": "string", "enum": ["left", "right", "wheel", "back", "forward"]},
    "path": {"type": "array", "items": shaped(_POINT, "x", "y"), "minItems": 2},
    "scroll_x": integer("Pixels to the right."),
    "scroll_y": integer("Pixels down."),
    "keys": texts("Keys that are held down together, such as CTRL and S."),
    "text": text("The text to type."),
}
_COMPUTER = VendorTool(
    "computer",
    "Look at a screen, and work its mouse and keyboard.",
    one_of("type", _ACTIONS, _SCREEN_KEYS),
    lambda action: {"actions": [action], "pending_safety_checks": []},
)

VENDOR_TOOLS = {
    "shell": VendorTool(
        "shell",
        "Run shell commands, and get their output.",
        shaped(_SHELL, "commands"),
        lambda action: {"action": action, "environment": {"type": "local"}},
    ),
    "local_shell": VendorTool(
        "local_shell",
        "Run a program, and get its output.",
        shaped(_PROGRAM, "command"),
        lambda action: {"action": {"type": "exec", **action, "env": action.get("env", {})}},
    ),
    "apply_patch": VendorTool(
        "apply_patch",
        "Create, update or delete one file.",
        one_of("type", _PATCHES, {"path": text("The file."), "diff": text(_DIFF)}),
        lambda operation: {"operation": operation},
    ),
    "computer": _COMPUTER,
    "computer_use_preview": _COMPUTER._replace(
        item_fields=lambda action: {"action": action, "pending_safety_checks": []}
    ),
}
VENDOR_CALLS = {f"{tool.name}_call": tool.name for tool in VENDOR_TOOLS.values()}


def as_written(given: Any) -> Any:
    """A past call's arguments without what `item_fields` or an SDK has added to them."""
    if isinstance(given, list):
        return as_written(given[0]) if len(given) == 1 else {"actions": given}
    if not isinstance(given, dict):
        return given
    return {
        name: value
        for name, value in given.items()
        if value is not None and (name, value) not in (("type", "exec"), ("env", {}))
    }
