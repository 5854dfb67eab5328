"""Join a Messages request to its writer."""

from toolwire.models.chat import Model
from toolwire.server.dialects.messages.reply import MessagesWriter
from toolwire.server.dialects.messages.request import MessagesRequest
from toolwire.server.dialects.reading import Reading
from toolwire.server.dialects.shared.blocks import NoticeWriters

_NOTICES: NoticeWriters = {}


def read(body: MessagesRequest, model: Model, key: str) -> Reading:
    requests = [body.request(key, body.max_tokens or 1)]
    return Reading(requests, lambda starts: MessagesWriter(body, model.name, starts[0], _NOTICES))
