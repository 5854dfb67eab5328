"""A matcher for each request, over automata and masks that all requests with one grammar share."""

import json
import threading
from collections.abc import Collection, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy
from cachetools import LRUCache
from numpy.typing import NDArray

from toolwire.models.engines.masks.automaton import END, Automaton, State
from toolwire.models.engines.masks.trie import TokenTrie

CACHE_BYTES = 128 << 20
MOST_WORK, WORK_PER_MASK = 300_000, 3000
"""What a request may spend on new states at once, and what it gets back with each new mask.
The largest schemas fit. A pattern with endless states does not, and must not slow every step."""
Mask = NDArray[numpy.int32]


class Matchers:
    def __init__(self, vocabulary: Any, limit: int = CACHE_BYTES) -> None:
        """`vocabulary` is xgrammar's `TokenizerInfo`, so that both read a token alike."""
        self._stops, self.count = frozenset(vocabulary.stop_token_ids), vocabulary.vocab_size
        tokens = vocabulary.decoded_vocab[: vocabulary.vocab_size]
        tokens += [b""] * (32 * -(-vocabulary.vocab_size // 32) - len(tokens))
        for stop in self._stops:
            tokens[stop] = b""
        self.tokens: Sequence[bytes] = tokens
        self.trie = TokenTrie(tokens)
        self._in_use: WeakValueDictionary[object, _Grammar] = WeakValueDictionary()
        self._recent, self._lock = _Recent(limit, lambda grammar: grammar.size), threading.Lock()

    @property
    def size(self) -> int:
        return int(self._recent.currsize)

    def matcher(self, tag: str, stops: Collection[int]) -> "Matcher":
        """`tag` must be an `OwnTag`'s text. A stop token is allowed only where it may end."""
        key = tag, frozenset(stops) or self._stops
        if (grammar := self._in_use.get(key)) is None:
            grammar = self._in_use[key] = _Grammar(self, *key)
        self.keep(grammar)
        return Matcher(grammar)

    def keep(self, grammar: "_Grammar") -> None:
        """Note its use and its present size. Those that lose their place forget what they knew."""
        with self._lock:
            if grammar.size > self._recent.maxsize:
                grammar.forget()
            if grammar.size <= self._recent.maxsize:
                self._recent.pop(grammar, None)
                self._recent[grammar] = grammar


class _Grammar(Automaton):
    """An automaton with the mask of each state that a model has been in."""

    def __init__(self, owner: Matchers, tag: str, stops: frozenset[int]) -> None:
        super().__init__(json.loads(tag)["format"]["grammar"])
        self.owner, self.stops = owner, stops

    def forget(self) -> None:
        super().forget()
        self.masks: dict[State, Mask] = {}
        self._distinct: dict[bytes, Mask] = {}

    def new_mask(self, state: State, work: int) -> Mask:
        allowed, is_whole = self.owner.trie.allowed(self, state, work)
        allowed[[*self.stops]] = END in self.row(state)
        # If a mask's first zero lies past the vocabulary, xgrammar's CPU kernel writes there.
        allowed[self.owner.count :] = allowed[: self.owner.count].all()
        bits = numpy.packbits(allowed, bitorder="little").tobytes()
        mask: Mask = numpy.frombuffer(bits, numpy.int32)
        if is_whole:
            self.size += 0 if bits in self._distinct else len(bits)
            mask = self.masks[state] = self._distinct.setdefault(bits, mask)
        self.owner.keep(self)
        return mask


class _Recent(LRUCache[_Grammar, _Grammar]):
    def popitem(self) -> tuple[_Grammar, _Grammar]:
        item = super().popitem()
        item[0].forget()  # A running request may hold it for long.
        return item


class Matcher:
    """Stands in for xgrammar's `GrammarMatcher`.

    It runs on the engine's step loop, where an exception would end all requests. So a grammar that
    nests past Python's stack fails its own request, by refusing the next token.
    """

    def __init__(self, grammar: _Grammar) -> None:
        self._grammar, self._tokens = grammar, grammar.owner.tokens
        self._states: list[State | None] = [grammar.start()]
        """One for each accepted token. None follows the stop token."""
        self._work = MOST_WORK

    def mask(self) -> Mask | int:
        state = self._states[-1]
        assert state
        mask = self._grammar.masks.get(state)
        return self._new_mask(state) if mask is None else mask

    def fill_next_token_bitmask(self, bitmask: Any, index: int = 0) -> None:
        bitmask.numpy()[index] = self.mask()

    def accept_token(self, token: int) -> bool:
        state, grammar, tokens = self._states[-1], self._grammar, self._tokens
        is_stop = token in grammar.stops
        symbols = (END,) if is_stop else tokens[token] if 0 <= token < len(tokens) else b""
        if state is None or not symbols:
            return False
        try:
            for symbol in symbols:
                state = (grammar.rows.get(state) or grammar.row(state))[symbol]
        except (KeyError, RecursionError):
            return False
        self._states.append(None if is_stop else state)
        return True

    def rollback(self, tokens: int = 1) -> None:
        del self._states[len(self._states) - tokens :]

    def is_terminated(self) -> bool:
        return self._states[-1] is None

    def reset(self) -> None:
        del self._states[1:]

    def _new_mask(self, state: State) -> Mask | int:
        before, self._work = self._grammar.work, min(self._work + WORK_PER_MASK, MOST_WORK)
        try:
            return self._grammar.new_mask(state, self._work)
        except RecursionError:
            return -1
        finally:
            self._work = max(self._work - (self._grammar.work - before), 0)
