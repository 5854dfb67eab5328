"""From token ids to text, up to a stop string."""

import codecs
from collections.abc import Mapping, Sequence

from toolwire.models.request.request import Sampling


class Decoder:
    def __init__(self, token_bytes: Mapping[int, bytes], sampling: Sampling) -> None:
        self._bytes_of = token_bytes.__getitem__
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self._sampling = sampling
        self._first_characters = {stop[0] for stop in sampling.stop}
        self._held = ""
        self.tokens = 0
        """How many were read. Those after a stop string are not."""
        self.stop_string: str | None = None

    def feed(self, ids: Sequence[int]) -> str:
        if not self._first_characters:
            self.tokens += len(ids)
            return self._utf8.decode(b"".join(map(self._bytes_of, ids)))
        pieces = []
        for token_id in ids:
            self.tokens += 1
            pieces.append(self._before_stop(self._utf8.decode(self._bytes_of(token_id))))
            if self.stop_string:
                break
        return "".join(pieces)

    def finish(self) -> str:
        return "" if self.stop_string else self._held + self._utf8.decode(b"", final=True)

    def _before_stop(self, new: str) -> str:
        text, stops = self._held + new, self._sampling.stop
        ends = [(at + len(stop), at, stop) for stop in stops if (at := text.find(stop)) >= 0]
        if ends and self.tokens > self._sampling.min_tokens:
            end, start, self.stop_string = min(ends)
            return text[: end if self._sampling.keep_stop else start]
        for at, character in enumerate(text):
            if character in self._first_characters:
                rest = text[at:]
                if any(stop.startswith(rest) and stop != rest for stop in stops):
                    self._held = rest
                    return text[:at]
        self._held = ""
        return text
