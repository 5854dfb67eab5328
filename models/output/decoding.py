"""From token ids to what the parser makes of them, up to a stop string."""

import codecs
from collections.abc import Mapping, Sequence

from toolwire.models.output.stops import StopFinder
from toolwire.models.request.request import Sampling
from toolwire.parsers import Event, OutputParser, Text


class Decoder:
    def __init__(
        self,
        token_bytes: Mapping[int, bytes],
        parser: OutputParser,
        sampling: Sampling,
        content_stops: Sequence[str] = (),
        trims: bool = False,
    ) -> None:
        """Reasoning and calls run on past `content_stops`. The other stops count anywhere."""
        self._bytes_of, self._parser = token_bytes.__getitem__, parser
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._has_stops, self._min_tokens = bool(sampling.stop), sampling.min_tokens
        anywhere = [stop for stop in sampling.stop if stop not in content_stops]
        self._in_output = StopFinder(anywhere, sampling.keep_stop)
        self._in_content = StopFinder(
            content_stops, sampling.keep_stop, trims and bool(content_stops)
        )
        self.tokens = 0
        """How many were read. Those after a stop string are not."""
        self.stop_string: str | None = None

    def feed(self, ids: Sequence[int]) -> list[Event]:
        if not self._has_stops:
            self.tokens += len(ids)
            return self._parser.feed(self._utf8.decode(b"".join(map(self._bytes_of, ids))))
        events: list[Event] = []
        for token_id in ids:
            self.tokens += 1
            text = self._utf8.decode(self._bytes_of(token_id))
            text = self._in_output.feed(text, self.tokens > self._min_tokens)
            events += self._before_stop(self._parser.feed(text))
            if self.stop_string:
                break
        return events

    def finish(self, cut: bool) -> list[Event]:
        if self._in_content.found:
            return []
        rest = "" if self.stop_string else self._in_output.flush() + self._utf8.decode(b"", True)
        parsed = self._parser.feed(rest) + self._parser.finish(cut and not self.stop_string)
        events = self._before_stop(parsed)
        return [*events, Text(held)] if (held := self._in_content.flush()) else events

    def _before_stop(self, parsed: list[Event]) -> list[Event]:
        events: list[Event] = []
        finder, may_stop = self._in_content, self.tokens > self._min_tokens
        for event in parsed:
            if text := finder.feed(event.text, may_stop) if type(event) is Text else finder.flush():
                events.append(Text(text))
            if finder.found:
                break
            if type(event) is not Text:
                events.append(event)
        self.stop_string = finder.found or self._in_output.found
        return events
