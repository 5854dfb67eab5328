"""A free-text tool like the one with which Codex edits files."""

PATCH_GRAMMAR = r"""
start: "*** Begin Patch" LF edit+ "*** End Patch" LF?
edit: "*** Update File: " /.+/ LF (place | line)+
place: "@@" (" " /.+/)? LF
line: ("+" | "-" | " ") /.*/ LF
%import common.LF
"""
PATCH = "*** Begin Patch\n*** Update File: a.py\n@@\n-x = '1'\n+\tx = \"\\ä😀\"\n*** End Patch\n"


def custom(definition, syntax="lark"):
    form = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"type": "custom", "name": "apply_patch", "format": form}
