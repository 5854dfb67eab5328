"""A keep-alive may come between any two events. It is an event itself, and changes no reply."""

import json

from tests.server.dialects.kit import CATS, fold_message, fold_response, named_events, said
from toolwire.models.output.events import Start
from toolwire.models.request.request import Sampling
from toolwire.models.request.trace import Finish, Usage
from toolwire.parsers import Arguments, CallEnd, CallStart, Reasoning, Text
from toolwire.server.dialects.messages.reply import MessagesWriter
from toolwire.server.dialects.messages.request import MessagesRequest
from toolwire.server.dialects.responses.reply import ResponsesWriter
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.responses.tools import Callee

EVENTS = [Reasoning("Hm."), Text("Look"), Text("ing.")]
for name, arguments in ("grep", CATS), ("shell", {"input": "ls\n"}):
    EVENTS += [CallStart(name), *map(Arguments, json.dumps(arguments)), CallEnd("whole", "")]


def with_keep_alives(writer):
    stream = writer.begin()
    for event in [*EVENTS, Finish("tool_calls", Usage())]:
        ping = writer.keep_alive()
        assert ping.startswith(b"event: ")
        stream += ping + writer.write(0, [event])
    return named_events((stream + writer.end()).decode())


def test_responses():
    callees = {"shell": Callee("shell", kind="custom")}
    writer = ResponsesWriter(ResponsesRequest(), "any", Sampling(), callees, None, {})
    output = fold_response(with_keep_alives(writer))["output"]
    assert list(map(said, output)) == ["Hm.", "Looking.", json.dumps(CATS), "ls\n"]


def test_messages():
    body = MessagesRequest(max_tokens=9, messages=[{"role": "user", "content": "Hi"}])
    writer = MessagesWriter(body, "any", Start([1], Sampling()), {})
    thinking, text, grep, _ = fold_message(with_keep_alives(writer))["content"]
    assert (thinking["thinking"], text["text"], grep["input"]) == ("Hm.", "Looking.", CATS)
