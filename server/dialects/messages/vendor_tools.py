"""The tools that Anthropic defines and the client runs. A request gives only their type."""

from toolwire.models.request.conversation import Json
from toolwire.server.dialects.shared.tool_schemas import integer, integers, one_of, shaped, text

_BASH = shaped(
    {
        "command": text("A whole command line, such as wc -l a.txt."),
        "restart": {"type": "boolean", "description": "True starts a new shell instead."},
    }
)
_FILE_KEYS = {
    "path": text("The file or folder."),
    "view_range": integers("The first and the last line, counted from 1; -1 is the end.", 2),
    "file_text": text("All that the file is to hold."),
    "old_str": text("Text that stands exactly once in the file."),
    "new_str": text("The text to put in."),
    "insert_line": integer("The line after which to insert; 0 is the top."),
    "insert_text": text("The text to insert."),
    "old_path": text("The present path."),
    "new_path": text("The path to move it to."),
}
_EDITS = {
    "view": "path view_range?",
    "create": "path file_text",
    "str_replace": "path old_str new_str",
    "insert": "path insert_line insert_text",
}
_MEMORY = _EDITS | {"delete": "path", "rename": "old_path new_path"}
_SCREEN_KEYS = {
    "coordinate": integers("x and y, in pixels from the top left.", 2),
    "start_coordinate": integers("Where a drag begins.", 2),
    "text": text("The text to type, or keys such as ctrl+s."),
    "duration": integer("In seconds."),
    "scroll_direction": {"type": "string", "enum": ["up", "down", "left", "right"]},
    "scroll_amount": integer("Notches of the wheel."),
    "region": integers("x and y of the top left corner, then of the bottom right.", 4),
}
_CLICKS = ["left_click", "right_click", "middle_click", "double_click"]
_FIRST_ACTIONS = dict.fromkeys(["screenshot", "cursor_position", *_CLICKS], "") | {
    "key": "text",
    "type": "text",
    "mouse_move": "coordinate",
    "left_click_drag": "coordinate",
}
_ACTIONS = _FIRST_ACTIONS | {
    **dict.fromkeys([*_CLICKS, "triple_click"], "coordinate? text?"),
    **dict.fromkeys(["left_mouse_down", "left_mouse_up"], ""),
    "left_click_drag": "start_coordinate coordinate",
    "scroll": "scroll_direction scroll_amount coordinate? text?",
    "hold_key": "text duration",
    "wait": "duration",
}


def vendor_tool(kind: str, screen: str, may_zoom: bool) -> tuple[str, Json] | None:
    """A description and a schema. A version that is newer than ours gets our newest."""
    family, _, version = kind.rpartition("_")
    match family if version.isdigit() else None:
        case "bash":
            return "Run a command in a bash shell, which keeps its state between calls.", _BASH
        case "text_editor":
            edits = _EDITS.copy()
            if version < "20250728":
                edits["insert"] = "path insert_line new_str"
            if version < "20250429":
                edits["undo_edit"] = "path"
            return "View, create and edit text files.", one_of("command", edits, _FILE_KEYS)
        case "memory":
            about = "Keep notes that outlast this conversation, as files under /memories."
            schema = one_of("command", _MEMORY, _FILE_KEYS)
            return f"{about} View that folder before you begin a task.", schema
        case "computer":
            actions = _FIRST_ACTIONS if version < "20250124" else _ACTIONS
            actions = actions | ({"zoom": "region"} if may_zoom else {})
            about = f"Look at a screen of {screen} pixels, and work its mouse and keyboard."
            return about, one_of("action", actions, _SCREEN_KEYS)
        case "wait":
            schema = shaped({"timeout_seconds": integer("The longest to wait.")})
            return "Wait until a call that is still running has a result.", schema
    return None
