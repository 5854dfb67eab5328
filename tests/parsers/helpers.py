import json

from toolwire.parsers import Arguments, Parser, Reasoning, Text


def events_of(format, pieces, tools=None, in_reasoning=False, cut=False):
    """All events for an output, with neighbouring pieces of one kind joined."""
    parser = Parser(format, tools, in_reasoning)
    events = []
    for event in [e for piece in pieces for e in parser.feed(piece)] + parser.finish(cut):
        if isinstance(event, Text | Reasoning | Arguments) and type(event) in map(
            type, events[-1:]
        ):
            events[-1] = type(event)(events[-1].text + event.text)
        else:
            events.append(event)
    return events


def summary(reply):
    calls = [{"name": call.name, "arguments": json.loads(call.arguments)} for call in reply.calls]
    return {"content": reply.content, "reasoning": reply.reasoning, "tool_calls": calls}
