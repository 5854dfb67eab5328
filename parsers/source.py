"""Text that arrives in pieces, read as if it were all there.

A reader is a generator. It yields when it needs text that has not come yet, and is resumed where it
stood, so nothing is scanned twice and the result cannot depend on how the text was split.
"""

import functools
import re
from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Reading = Generator[None, None, T]

SPACE = re.compile(r"[ \t\r\n]*")
TELLING_LENGTH = 32
"""Only so much of a marker is sought, since one that repeats a key may have any length."""


class Mismatch(Exception):
    """The text is not what the reader expected.

    The first argument says what that was, in words or as a tuple of markers. A second counts the
    characters that were read past the fault.
    """


class Source:
    def __init__(self, message_ends: tuple[str, ...] = (), trailers: tuple[str, ...] = ()) -> None:
        self.message_ends = message_ends  # No header runs past one.
        self.trailers = trailers  # After only these, a model has as good as stopped.
        self.text = ""
        self.position = 0
        self.ended = False
        self.cut = False  # By a token limit.
        self.starved = False  # A reader wanted more after the end.
        self._past: list[str] = []
        self._offset = 0  # Of `text` in the whole.

    def feed(self, piece: str) -> None:
        if self.position:
            self._past.append(self.text[: self.position])
            self._offset += self.position
        self.text = self.text[self.position :] + piece
        self.position = 0

    @property
    def cut_here(self) -> bool:
        """Whether the last reader stopped only because of the token limit."""
        return self.cut and self.starved

    def tell(self) -> int:
        return self._offset + self.position

    def seek(self, place: int) -> None:
        """Go back to a place that `tell` gave."""
        if place < self._offset:
            pieces = [self.text]
            while self._offset > place:
                piece = self._past.pop()
                if earlier := piece[: max(place - self._offset + len(piece), 0)]:
                    self._past.append(earlier)  # Or it would grow, and be copied, each time.
                pieces.append(piece[len(earlier) :])
                self._offset -= len(pieces[-1])
            self.text = "".join(reversed(pieces))
        self.position = place - self._offset
        self.starved = False

    def undo(self, place: int) -> None:
        """Go back, but remember whether the attempt met the end."""
        starved = self.starved
        self.seek(place)
        self.starved = starved

    def since(self, place: int) -> str:
        here = self.tell()
        self.undo(place)
        start, self.position = self.position, here - self._offset
        return self.text[start : self.position]

    def skip_rest(self) -> None:
        self.position = len(self.text)

    def more(self) -> Reading[bool]:
        """Wait for another piece, or say that none will come."""
        if self.ended:
            self.starved = True
            return False
        yield
        return True

    def peek(self) -> Reading[str]:
        """The next character, or nothing at the end."""
        while self.position == len(self.text) and (yield from self.more()):
            pass
        return self.text[self.position : self.position + 1]

    def take(self, count: int) -> Reading[str]:
        while len(self.text) - self.position < count:
            if not (yield from self.more()):
                raise Mismatch
        self.position += count
        return self.text[self.position - count : self.position]

    def span(self, characters: re.Pattern[str]) -> str:
        """Consume as much of a run of characters as has arrived."""
        found = characters.match(self.text, self.position)
        assert found, "a run may be empty, so it always matches"
        self.position = found.end()
        return found[0]

    def run(self, characters: re.Pattern[str]) -> Reading[str]:
        """Consume a whole run of characters."""
        pieces = [self.span(characters)]
        while self.position == len(self.text) and (yield from self.more()):
            pieces.append(self.span(characters))
        return "".join(pieces)

    def sees(self, *spellings: str) -> Reading[str | None]:
        """The first of the spellings that stands here."""
        for spelling in spellings:
            while True:
                ahead = self.text[self.position : self.position + len(spelling)]
                if ahead == spelling:
                    return spelling
                if not spelling.startswith(ahead) or not (yield from self.more()):
                    break
        return None

    def accept(self, *spellings: str) -> Reading[str | None]:
        found = yield from self.sees(*spellings)
        self.position += len(found or "")
        return found

    def expect(self, *spellings: str) -> Reading[str]:
        found = yield from self.accept(*spellings)
        if found is None:
            raise Mismatch(spellings)
        return found

    def up_to(self, *markers: str) -> Reading[str]:
        """Consume all before the next of these markers, or the end."""
        start, finder = self.tell(), marker_finder(*(s[:TELLING_LENGTH] for s in markers))
        while True:
            self.until(finder)
            if self.position == len(self.text):
                if not (yield from self.more()):
                    break
            elif (yield from self.sees(*markers)):
                break
            else:
                self.position += 1
        return self.since(start)

    def until(self, marker: re.Pattern[str], most: int | None = None) -> str:
        """Consume what has arrived, up to the next place where a marker may begin."""
        end = len(self.text) if most is None else min(self.position + most, len(self.text))
        found = marker.search(self.text, self.position, end)
        start, self.position = self.position, found.start() if found else end
        return self.text[start : self.position]


@functools.lru_cache(maxsize=256)
def marker_finder(*markers: str) -> re.Pattern[str]:
    """Finds any of the markers, or the beginning of one at the end of the text."""

    def whole_or_begun(marker: str) -> str:
        first, *rest = map(re.escape, marker)
        return first + "".join(rf"(?:{character}|\Z)" for character in rest)

    return re.compile("|".join(map(whole_or_begun, markers)))


def finish(reading: Reading[T]) -> T:
    """Run a reader whose source has ended, so that it cannot wait."""
    try:
        next(reading)
    except StopIteration as stop:
        result: T = stop.value
        return result
    raise AssertionError("the reader waited after the end of its source")
