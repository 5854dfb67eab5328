"""How many tokens a text has by itself, remembered for the turns that bring it again."""

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.encoding.raw_prompts import PlainText
from toolwire.models.request.request import PlainPrompt

_MOST_ENTRIES = 100_000
_LONGEST = 100_000
"""Of a longer text, only so many characters are encoded, and stand for the rest."""


class TokenCounts:
    def __init__(self, plain_text: PlainText) -> None:
        self._plain_text = plain_text
        self._known: BoundedCache[tuple[str, int], int] = BoundedCache(_MOST_ENTRIES, lambda _: 1)

    def of(self, text: str, key: str) -> int:
        """`key` stands for the API key."""
        if not text:
            return 0
        if (count := self._known.get((key, hash(text)))) is None:
            sample = text[:_LONGEST]
            ids = self._plain_text.encode(PlainPrompt(sample, add_special_tokens=False), _LONGEST)
            count = len(ids) * len(text) // len(sample)
            self._known.put((key, hash(text)), count, key)
        return count
