"""Write what fitting did: the edits that were applied, and compaction blocks."""

from toolwire.models.request.conversation import Json, ToolChange
from toolwire.server.dialects.messages.fitting import applied_edit
from toolwire.server.dialects.messages.reply import MessagesWriter
from toolwire.server.dialects.messages.request import MessagesRequest, system_messages
from toolwire.server.dialects.shared.summaries import pack_summary
from toolwire.server.hosted.fitting import Cleared, Compacted, Fitted

_SIGNATURE = "toolwire"
"""Clients expect one. Nothing is checked, since a summary is worth no more than a message."""


def write_fitted(body: MessagesRequest, writer: MessagesWriter, notice: Fitted) -> bytes:
    if isinstance(notice, Cleared):  # A later round's report includes the earlier ones.
        writer.applied_edits[id(notice.edit)] = applied_edit(notice)
    if not isinstance(notice, Compacted):
        return b""
    writer.summary_usages += notice.usages
    writer.ends_with_summary = notice.is_final
    block: Json = {"type": "compaction", "content": None, "encrypted_content": None}
    texts = {}
    if summary := notice.summary:
        packed = pack_summary(summary, len(system_messages(body.system)))
        texts = {"content": summary.text, "encrypted_content": packed}
        block |= {"signature": _SIGNATURE} if summary.is_asked else {}
        changes = [_change(change) for change in summary.tool_changes if change.name]
        block |= {"tool_changes": changes} if changes else {}
    delta = {"type": "compaction_delta", "content": None, "encrypted_content": None} | texts
    return writer.add_block(block | texts, block, delta)


def _change(change: ToolChange) -> Json:
    meant: Json = {"type": "tool_reference", "name": change.name}
    if (tool := change.tool) and not change.removes:
        schema = tool.parameters or {"type": "object"}
        definition = {"name": tool.name, "description": tool.description, "input_schema": schema}
        meant = {"type": "tool_definition", "definition": definition | {"strict": tool.strict}}
    return {"type": "tool_removal" if change.removes else "tool_addition", "tool": meant}
