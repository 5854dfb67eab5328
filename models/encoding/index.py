"""Find the earlier prompts that a request continues, with all that they left for it.

A prompt is filed under a hash of its messages, which every later turn brings again. That only
suggests an earlier prompt: a template may have rewritten its turns, so each find is checked.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.encoding.turns import GeneratedTurn, TurnStart, with_turn
from toolwire.models.ids import NO_IDS, Ids, packed
from toolwire.models.peers import ALONE, Journal, Peers
from toolwire.models.prompt.images.expansion import Span
from toolwire.models.request.conversation import Message
from toolwire.models.request.request import Scope

Key = tuple[Scope, int]
"""The scope is all that sets two equal prompts apart in a KV cache."""

_RUN_TOKENS = 16
# A client's template may drop a prompt's last tokens, such as an opened <think>, from the next.
_UNSURE_TOKENS = 8
_PLACED_PROMPTS = 20_000
_BYTES_PER_HASH, _BYTES_PER_IMAGE, _ENTRY_OVERHEAD = 80, 500, 800


@dataclass(frozen=True, slots=True)
class Beginning:
    """A prompt up to its last stop token, which no piece and no turn reaches across."""

    text: str = ""
    stop: str = ""
    length: int = 0
    """In tokens."""
    hash: int = 0
    """Where `chain` has got to."""
    images: Sequence[tuple[str, int]] = ()
    """The digest of each, and the offset of its first token."""


@dataclass(frozen=True, slots=True)
class Encoded:
    ids: Ids
    beginning: Beginning
    block_hashes: Sequence[bytes] = ()
    spans: Sequence[Span] = ()


NOTHING_ENCODED = Encoded(NO_IDS, Beginning())


@dataclass(frozen=True, slots=True)
class Prefix:
    key: Key
    """This prompt's own."""
    earlier_key: Key | None
    earlier: Encoded
    """The conversation's last prompt."""
    turns: Sequence[GeneratedTurn]
    replica: int | None


class PrefixIndex:
    def __init__(self, prompt_bytes: int, turn_bytes: int, peers: Peers = ALONE) -> None:
        self._journal = Journal(peers.folder) if peers.folder else None
        self._encoded: BoundedCache[Key, Encoded] = BoundedCache(prompt_bytes, _encoded_size)
        self._turns: BoundedCache[Key, Sequence[GeneratedTurn]] = BoundedCache(turn_bytes, _size)
        self._replicas: BoundedCache[Key, int] = BoundedCache(_PLACED_PROMPTS, lambda _: 1)
        self._lock = threading.Lock()

    def find(self, scope: Scope, hashes: Iterator[int]) -> Prefix:
        """`hashes` stand for each place at which an earlier prompt may have ended."""
        keys = [(scope, each) for each in hashes][::-1]
        self._catch_up()
        last = next(filter(self._encoded.__contains__, keys), None)
        placed = next(filter(self._replicas.__contains__, keys), None)
        turns = [turn for found in filter(None, map(self._turns.get, keys)) for turn in found]
        earlier = (last and self._encoded.get(last)) or NOTHING_ENCODED
        return Prefix(keys[0], last, earlier, turns, self._replicas.get(placed) if placed else None)

    def keep(self, prefix: Prefix, encoded: Encoded) -> None:
        """A conversation keeps only its last prompt."""
        if prefix.earlier_key:
            self._encoded.pop(prefix.earlier_key)
        self._encoded.put(prefix.key, encoded, prefix.key[0].key)

    def keep_turn(self, key: Key, start: TurnStart, generated: Sequence[int]) -> None:
        """Takes a turn that ended on its stop token, which `generated` leaves out."""
        if self._turns.maxsize:
            self._share(key, GeneratedTurn(start, start.ids + packed(generated)))

    def replica(self, prefix: Prefix) -> int | None:
        """An equal prompt may have been placed since this one was looked up."""
        self._catch_up()
        return self._replicas.get(prefix.key, prefix.replica)

    def keep_replica(self, key: Key, replica: int) -> None:
        self._share(key, replica)

    def _share(self, key: Key, news: GeneratedTurn | int) -> None:
        """The next turn may come to another front end. An encoded prompt only saves time there."""
        if not (self._journal and self._journal.write((key, news))):
            with self._lock:
                self._learn(key, news)

    def _catch_up(self) -> None:
        if self._journal:
            with self._lock:
                for key, news in self._journal.unread():
                    self._learn(key, news)

    def _learn(self, key: Key, news: GeneratedTurn | int) -> None:
        if isinstance(news, int):
            self._replicas.put(key, news, key[0].key)
        else:
            self._turns.put(key, with_turn(self._turns.get(key) or (), news), key[0].key)


def message_hashes(messages: Sequence[Message]) -> Iterator[int]:
    """One for all that stands before each turn of the model's, the coming one included."""
    state, was_asked = 0, True
    for message in messages:
        if message.role == "assistant" and was_asked:
            yield state
        was_asked = message.role != "assistant"
        state = hash((state, message.mark))
        if message.parts:
            state = hash((state, *(image.digest for image in message.images)))
    if was_asked:
        yield state


def id_hashes(prompt: Ids) -> Iterator[int]:
    """For a prompt that came without messages."""
    state = hash(prompt[:_RUN_TOKENS].tobytes())
    yield state
    for end in range(2 * _RUN_TOKENS, len(prompt) - _UNSURE_TOKENS + 1, _RUN_TOKENS):
        state = hash((state, prompt[end - _RUN_TOKENS : end].tobytes()))
        yield state


def _encoded_size(encoded: Encoded) -> int:
    hashes = _BYTES_PER_HASH * len(encoded.block_hashes) + _BYTES_PER_IMAGE * len(encoded.spans)
    return sum(map(sys.getsizeof, [encoded.beginning.text, encoded.ids])) + hashes + _ENTRY_OVERHEAD


def _size(turns: Sequence[GeneratedTurn]) -> int:
    return sum(len(turn.ids) * turn.ids.itemsize + _ENTRY_OVERHEAD for turn in turns)
