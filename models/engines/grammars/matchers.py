"""A matcher for each request, over what a key's requests with one grammar have learnt."""

import time
from collections.abc import Collection, Sequence
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import numpy

from toolwire.models.bounded_cache import BoundedCache
from toolwire.parsers.masks.automaton import Automaton
from toolwire.parsers.masks.nodes import END
from toolwire.parsers.masks.reading import Grammar
from toolwire.parsers.masks.trie import TokenTrie
from toolwire.parsers.masks.work import GrammarError, Mask, Work, allows, finish

CACHE_BYTES = 128 << 20
_GRAMMAR_SHARE = 4
"""One grammar's states and masks may fill this part of the cache. Then they are made anew."""
_TRIES, _MASK_BYTES, _BYTES_AT_ONCE = 3, 100, 64
Name = tuple[str, str, frozenset[int]]
"""An API key's stand-in, a tag and the stop tokens. Time so tells no key of another's tools."""


class Matchers:
    """`matcher` may be called on any thread. All else is for the one that runs the model."""

    def __init__(self, vocabulary: Any, limit: int = CACHE_BYTES) -> None:
        """`vocabulary` is xgrammar's `TokenizerInfo`, so that both read a token alike."""
        self._stops, self.count = frozenset(vocabulary.stop_token_ids), vocabulary.vocab_size
        tokens = vocabulary.decoded_vocab[: vocabulary.vocab_size]
        tokens += [b""] * (32 * -(-vocabulary.vocab_size // 32) - len(tokens))
        for stop in self._stops:
            tokens[stop] = b""
        self.tokens: Sequence[bytes] = tokens
        self.trie, self.any_token = TokenTrie(tokens), numpy.full(len(tokens) // 32, -1, "int32")
        self._grammars: WeakValueDictionary[Name, Grammar] = WeakValueDictionary()
        self._kept: BoundedCache[Name, _Place] = BoundedCache(limit, lambda kept: kept.known.size)
        self._litter: list[dict[Any, Any]] = []

    @property
    def size(self) -> int:
        return self._kept.currsize

    def matcher(
        self, tag: str, stops: Collection[int], key: str = "", written: Sequence[int] = ()
    ) -> "Matcher":
        """`tag` must be an `OwnTag`'s text. A stop token is allowed only where it may end.

        It begins after the `written` tokens, which it reads as part of its first mask's work.
        """
        return Matcher(self, (key, tag, frozenset(stops) or self._stops), written)

    def known(self, name: Name) -> Work["_Known"]:
        if name not in self._kept and name not in self._grammars:
            yield
            grammar = Grammar(self.trie.depth)
            yield from grammar.add_rules(msgspec.json.decode(name[1].encode())["format"]["grammar"])
            self._grammars.setdefault(name, grammar)
        if (place := self._kept.get(name)) is None:
            place = _Place(_Known(self._grammars[name]), self._litter)
            self._kept.put(name, place, name[0])
        return place.known

    def note(self, name: Name, known: "_Known") -> Work[None]:
        """Take its present size. Whoever makes the cache grow frees what had to go for that."""
        if known.is_kept and (place := self._kept.pop(name)):
            if known.size - known.grammar.size <= self._kept.maxsize // _GRAMMAR_SHARE:
                self._kept.put(name, place, name[0])
            del place
        while self._litter:
            entries = self._litter[-1]
            for _ in range(min(len(entries), 1000)):
                entries.popitem()
            if not entries:
                self._litter.pop()
            yield


class _Known(Automaton):
    """An automaton with the mask of each state that a model has been in."""

    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar)
        self.first, self.is_kept = self.start(), True
        self.tables = self.rows, self.layouts, self.targets, self.classes
        self.masks: dict[int, Mask] = {}
        self.distinct: dict[bytes, Mask] = {}
        self.mask_bytes = 0

    @property
    def size(self) -> int:
        return super().size + self.grammar.size + self.mask_bytes


class _Place:
    """Only the cache holds it. Running requests hold what it knew, and leave at their next mask."""

    def __init__(self, known: _Known, litter: list[dict[Any, Any]]) -> None:
        self.known, self._litter = known, litter

    def __del__(self) -> None:
        self.known.is_kept = False
        self._litter += self.known.numbers, self.known.distinct, self.known.masks


class Matcher:
    clock = staticmethod(time.thread_time)

    def __init__(self, owner: Matchers, name: Name, written: Sequence[int]) -> None:
        self._owner, self._name, self._tokens, self._stops = owner, name, owner.tokens, name[2]
        self._known: _Known | None = None
        self._state, self._is_over = 0, False
        self._unread: Sequence[int] = memoryview(b"".join(self._tokens[i] for i in written))
        """Later the last token, if its mask allowed it and following it takes work."""
        self.mask: Mask | None = None

    def masks(self, drafts: Sequence[int] = ()) -> Work[list[Mask]]:
        tries, behind = 0, len(self._unread)
        while (tries := tries + 1) <= _TRIES:
            masks: list[Mask] = []
            known = self._known
            if not known or not known.is_kept:
                known = yield from self._owner.known(self._name)
            work, noted = self._masks(known, drafts, masks), None
            for _ in work:
                noted = known.size if noted is None else noted
                if known.size > noted + (1 << 18):
                    noted = known.size
                    yield from self._owner.note(self._name, known)
                yield
                if not known.is_kept:
                    break
            else:
                if noted is not None:
                    yield from self._owner.note(self._name, known)
                return masks
            if len(self._unread) < behind:  # A long output fills the cache many times over.
                tries, behind = 0, len(self._unread)
        raise GrammarError("the grammar has more states within one token than the engine can hold")

    def accept_token(self, token: int) -> bool:
        known, state, tokens = self._known, self._state, self._tokens
        is_stop = token in self._stops
        symbols = (END,) if is_stop else tokens[token] if 0 <= token < len(tokens) else b""
        if self._is_over or not symbols:
            return False
        if known and not self._unread:
            rows, layouts, targets, classes = known.tables
            for symbol in symbols:
                state = targets[rows[state] + classes[layouts[state]][symbol]]
            if state and not is_stop:
                self._state, self.mask = state, known.masks.get(known.likes[state])
                return True
        if self.mask is None:
            try:
                known, state = finish(self._catch_up())
                state = finish(known.after(state, symbols))
            except GrammarError:
                return False
            if not state:
                return False
            self._state = state
        elif allows(self.mask, token):
            self._unread = symbols
        else:
            return False
        self._is_over, self.mask = is_stop, self._owner.any_token if is_stop else None
        return True

    def is_terminated(self) -> bool:
        return self._is_over

    def fill_next_token_bitmask(self, bitmask: Any, index: int = 0) -> None:
        """As xgrammar's matcher does, however long it takes."""
        bitmask.numpy()[index] = finish(self.masks())[0] if self.mask is None else self.mask

    def _catch_up(self, known: _Known | None = None) -> Work[tuple[_Known, int]]:
        known = known or self._known or (yield from self._owner.known(self._name))
        state = self._state if self._known else known.first
        if self._known and self._known is not known:
            state = yield from known.adopt(self._known, state)
        while True:
            state = yield from known.after(state, self._unread[:_BYTES_AT_ONCE])
            if not state:
                raise GrammarError("the grammar does not admit the output so far")
            self._known, self._state = known, state
            self._unread = self._unread[_BYTES_AT_ONCE:]
            if not self._unread:
                return known, state
            yield

    def _masks(self, known: _Known, drafts: Sequence[int], masks: list[Mask]) -> Work[None]:
        if self._is_over:
            return masks.append(self._owner.any_token)
        _, state = yield from self._catch_up(known)
        self.mask = yield from self._mask(known, state)
        masks.append(self.mask)
        for draft in drafts:
            if draft in self._stops or not allows(masks[-1], draft) or not self._tokens[draft]:
                break
            state = yield from known.after(state, self._tokens[draft])
            masks.append((yield from self._mask(known, state)))

    def _mask(self, known: _Known, state: int) -> Work[Mask]:
        state, count = known.likes[state], self._owner.count
        if (mask := known.masks.get(state)) is None:
            yield
            allowed = yield from self._owner.trie.allowed(known, state)
            allowed[[*self._stops]] = bool((yield from known.after(state, [END])))
            # If a mask's first zero lies past the vocabulary, xgrammar's CPU kernel writes there.
            allowed[count:] = allowed[:count].all()
            bits = numpy.packbits(allowed, bitorder="little").tobytes()
            known.mask_bytes += _MASK_BYTES + (bits not in known.distinct) * (len(bits) + 200)
            mask = known.distinct.setdefault(bits, numpy.frombuffer(bits, numpy.int32))
            known.masks[state] = mask
        return mask
