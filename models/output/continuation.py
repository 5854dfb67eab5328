"""Read an output that goes on with a message that the client began."""

from collections.abc import Callable

from toolwire.parsers import Event, OutputParser, Reasoning, Text


class Continuation:
    """Keeps the space that a parser trims off an output's start: here it stands between words."""

    def __init__(self, new_parser: Callable[[bool], OutputParser], in_reasoning: bool) -> None:
        self._parser = new_parser(in_reasoning)
        self._kind: type[Text | Reasoning] = Reasoning if in_reasoning else Text
        self._start: str | None = ""

    def feed(self, text: str) -> list[Event]:
        if self._start is not None and not self._start.strip():
            self._start += text
        return self._respaced(self._parser.feed(text))

    def finish(self, cut: bool = False) -> list[Event]:
        return self._respaced(self._parser.finish(cut))

    def _respaced(self, events: list[Event]) -> list[Event]:
        if events and self._start is not None:
            space = self._start.removesuffix(self._start.lstrip())
            if isinstance(first := events[0], self._kind):
                events[0] = self._kind(space + first.text.lstrip())
            self._start = None
        return events
