"""Write compaction items, and the reply of `/responses/compact`."""

from collections.abc import Sequence
from typing import ClassVar

from toolwire.models.request.conversation import Json
from toolwire.server.dialects.responses.fitting import COMPACTION
from toolwire.server.dialects.responses.items import Item
from toolwire.server.dialects.responses.reply import ResponsesWriter
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.shared.summaries import pack_summary
from toolwire.server.errors import Refusal
from toolwire.server.hosted.fitting import FAILED, Compacted, Compaction, Fitted, Fitting


class CompactRequest(ResponsesRequest):
    """It has no field by which a client could ask not to be stored."""

    NOT_BUILT: ClassVar[dict[str, object]] = ResponsesRequest.NOT_BUILT | {
        "stream": False,
        "background": False,
    }

    store: bool = False

    def fitting(self, kinds: Sequence[str]) -> Fitting:
        return Fitting(compaction=Compaction(is_asked=True))

    def echo(self) -> Json:
        return {"object": "response.compaction", "store": self.store}


def write_fitted(
    body: ResponsesRequest, changes: Sequence[Item], writer: ResponsesWriter, notice: Fitted
) -> bytes:
    """The item is announced only once it is whole, since a summary that fails has none."""
    if not isinstance(notice, Compacted):
        return b""
    writer.summary_usages += notice.usages
    if not notice.summary:
        if notice.is_final:
            raise Refusal(422, notice.fault, None, FAILED)
        return b""
    written = [item.model_dump(by_alias=True, exclude_unset=True) for item in changes]
    settings = list({repr(fields): fields for fields in reversed(written)}.values())[::-1]
    packed = pack_summary(notice.summary, bool(body.instructions), settings)
    place, added = writer.add_item(COMPACTION, "cmp", {"encrypted_content": packed})
    progress = writer.event("response.compaction.compacting", **place)
    return added + progress + writer.finish_item(place, {"status": "completed"})
