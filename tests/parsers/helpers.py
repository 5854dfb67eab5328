import json

from toolwire.parsers import Arguments, Parser, Reasoning, Text
from toolwire.parsers.formats.patterns import Markup, opener
from toolwire.parsers.reading.value_ends import followers


def events_of(format, pieces, tools=None, in_reasoning=False, cut=False, **options):
    """All events for an output, with neighbouring pieces of one kind joined."""
    parser = Parser(format, tools, in_reasoning, **options)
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


def ends_early(dialect, value, key="", keys=()):
    """Raw tags have no escapes, so no value can hold its closer followed by the next tag."""
    if not dialect.parameters or dialect.strings in ("json", "cdata"):
        return False
    if not dialect.is_closed and str(value).endswith("\n"):
        return True
    text = "".join(value.split()) if isinstance(value, str) else repr(value)
    text = "".join(f"{text}{json.dumps(value, ensure_ascii=False)}".split())
    form = dialect.parameters[0]
    if form.any_closer:
        return any(tag in text for tag in (*form.any_closer, *opener(form.head)))
    closers = [closer for form in dialect.parameters for closer in form.closers(key)] or [""]
    following = [*followers(dialect), *(() if form.has_telling_opener else keys)]
    following += filter(str.strip, [dialect.parameter_separator])
    return any("".join(f"{a}{b}".split()) in text for a in closers for b in following)


def markers(format):
    """Every piece of markup that a format reads."""
    blocks = [*format.reasoning, *filter(None, [format.answer])]
    patterns = [*format.ignore, *(side for block in blocks for side in (block.open, block.close))]
    for dialect in format.dialects:
        patterns += [dialect.start, dialect.head, dialect.tail, dialect.separator, dialect.end]
        patterns += [(*form.head, form.closer) for form in dialect.parameters]
        patterns += [(Markup("", (dialect.quote,)),)] * (dialect.values == "gemma")
    parts = (part for pattern in patterns for part in pattern if isinstance(part, Markup))
    return sorted({s.replace("{key}", "a") for part in parts for s in part.spellings})
