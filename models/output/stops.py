"""Cut a text that comes in pieces at the first of some stop strings."""

from collections.abc import Sequence


class StopFinder:
    def __init__(self, stops: Sequence[str], keeps_stop: bool, trims: bool = False) -> None:
        """With `trims`, the whitespace before a stop string goes with it."""
        self._stops, self._keeps_stop, self._trims = stops, keeps_stop, trims
        self._first_characters = {stop[0] for stop in stops}
        self._space = self._held = ""
        self.found: str | None = None

    def feed(self, new: str, may_stop: bool = True) -> str:
        """Gives the text that is now known to stand before any stop."""
        text, stops = self._held + new, self._stops
        ends = [(at + len(stop), at, stop) for stop in stops if (at := text.find(stop)) >= 0]
        if ends and may_stop:
            end, cut, self.found = min(ends)
            cut = end if self._keeps_stop else cut
        else:
            starts = (
                at for at, character in enumerate(text) if character in self._first_characters
            )
            cut = next((at for at in starts if self._may_begin(text, at)), len(text))
        sure, self._held = self._space + text[:cut], text[cut:]
        given = sure.rstrip() if self._trims else sure
        self._space = sure[len(given) :]
        return given

    def flush(self) -> str:
        rest, self._space, self._held = self._space + self._held, "", ""
        return "" if self.found else rest

    def _may_begin(self, text: str, at: int) -> bool:
        length = len(text) - at
        return any(len(stop) > length and stop.startswith(text[at:]) for stop in self._stops)
