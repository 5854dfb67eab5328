"""Run the grammars that clients write with xgrammar, any call of which may take minutes."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from weakref import WeakValueDictionary, finalize

import numpy
import xgrammar

from toolwire.models.allocator import return_freed_memory
from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.engines.grammars.compiler import COMPILED_BYTES, WORKING_BYTES, Compilers
from toolwire.models.keyed_threads import KeyedThreads
from toolwire.parsers.masks.work import GrammarError, Mask, Work, allows

CACHE_BYTES = 128 << 20
_MASK_SECONDS = 10
"""Under an ambiguous grammar each mask takes more time and memory than the last, up to this."""


class ClientGrammars:
    def __init__(
        self,
        vocabulary: xgrammar.TokenizerInfo,
        limit: int = CACHE_BYTES,
        working_bytes: int = WORKING_BYTES,
    ) -> None:
        self._compilers = Compilers(vocabulary, working_bytes)
        self._kept: BoundedCache[tuple[str, str], xgrammar.CompiledGrammar] = BoundedCache(
            limit, lambda compiled: 2 * compiled.memory_size_bytes
        )
        self._in_use = WeakValueDictionary[tuple[str, str], xgrammar.CompiledGrammar]()
        self._held, self._lock = Counter[str](), threading.RLock()
        self._compiles, self._fills = KeyedThreads(2, "compile"), KeyedThreads(4, "mask")

    def matcher(
        self,
        tag: str,
        stops: Collection[int],
        key: str,
        is_dropped: Callable[[], bool] = bool,
        written: Sequence[int] = (),
    ) -> "Future[ClientMatcher]":
        """It waits only for its own key's compiles. One that fails raises GrammarError."""

        def make(compiled: xgrammar.CompiledGrammar | None) -> ClientMatcher:
            compiled = compiled or self._compile(tag, key, is_dropped)
            return ClientMatcher(compiled, stops, partial(self._fills.submit, key), written)

        compiled = self._find(tag, key)
        return (self._fills if compiled else self._compiles).submit(key, partial(make, compiled))

    def _find(self, tag: str, key: str) -> xgrammar.CompiledGrammar | None:
        return self._kept.get((key, tag)) or self._in_use.get((key, tag))

    def _compile(
        self, tag: str, key: str, is_dropped: Callable[[], bool]
    ) -> xgrammar.CompiledGrammar:
        # Requests hold their grammars beyond the cache's bound, so a key's next waits for room.
        while not is_dropped() and self._held[key] > COMPILED_BYTES and not self._find(tag, key):
            time.sleep(0.05)
        if is_dropped():
            raise GrammarError("its request has ended")
        if compiled := self._find(tag, key):
            return compiled
        return_freed_memory()  # Not sooner: the process may be the one that runs the model.
        compiled = self._in_use[key, tag] = self._compilers.compile(tag, key, is_dropped)
        self._count(key, compiled.memory_size_bytes)
        finalize(compiled, self._count, key, -compiled.memory_size_bytes)
        self._kept.put((key, tag), compiled, key)
        return compiled

    def _count(self, key: str, size: int) -> None:
        with self._lock:
            self._held[key] += size


class ClientMatcher:
    """xgrammar's matcher runs on its key's threads. The engine's own thread only reads masks."""

    clock = staticmethod(time.perf_counter)

    def __init__(
        self,
        compiled: xgrammar.CompiledGrammar,
        stops: Collection[int],
        submit: Callable[[Callable[[], list[Mask]]], Future[list[Mask]]],
        written: Sequence[int] = (),
    ) -> None:
        self._compiled, self._submit, self._lock = compiled, submit, threading.Lock()
        self._matcher = xgrammar.GrammarMatcher(compiled, override_stop_tokens=list(stops) or None)
        self._stops, self._is_over = frozenset(self._matcher.stop_token_ids), False
        self._words = -(-compiled.tokenizer_info.vocab_size // 32)
        self._unread = deque(written)
        self._ahead: deque[tuple[int, Mask]] = deque()
        """Each draft, and the mask after it."""
        self.mask: Mask | None = None

    def masks(self, drafts: Sequence[int] = ()) -> Work[list[Mask]]:
        """They are begun at once, so that all of a step's are made while it waits for the first."""
        return self._wait(self._submit(partial(self._fill, [*drafts])), drafts)

    def accept_token(self, token: int) -> bool:
        if self._is_over:
            return False
        if self.mask is None:
            with self._lock:
                self._catch_up()
                if not self._matcher.accept_token(token):
                    return False
        elif allows(self.mask, token):
            self._unread.append(token)
        else:
            return False
        if self._ahead and self._ahead[0][0] == token:
            self.mask = self._ahead.popleft()[1]
        else:
            self._ahead.clear()
            self._is_over = token in self._stops
            self.mask = numpy.full(self._words, -1, numpy.int32) if self._is_over else None
        return True

    def is_terminated(self) -> bool:
        return self._is_over

    def _wait(self, filled: Future[list[Mask]], drafts: Sequence[int]) -> Work[list[Mask]]:
        while not filled.done():
            yield
            with suppress(TimeoutError):
                filled.exception(0.0005)
        masks = filled.result()
        self.mask, self._ahead = masks[0], deque(zip(drafts, masks[1:], strict=False))
        return masks

    def _catch_up(self) -> None:
        while self._unread:
            if not self._matcher.accept_token(self._unread.popleft()):
                raise GrammarError("xgrammar refuses a token that its mask allowed")

    def _fill(self, drafts: list[int]) -> list[Mask]:
        rows, count = numpy.full((1 + len(drafts), self._words), -1, numpy.int32), 0
        if self._is_over:
            return [rows[0]]
        with self._lock:
            start = time.thread_time()
            self._catch_up()
            self._matcher.fill_next_token_bitmask(rows)
            if time.thread_time() - start > _MASK_SECONDS:
                raise GrammarError(f"the grammar takes over {_MASK_SECONDS} s for one token")
            for draft in drafts:
                is_allowed = draft not in self._stops and allows(rows[count], draft)
                if not is_allowed or not self._matcher.accept_token(draft):
                    break
                count += 1
                self._matcher.fill_next_token_bitmask(rows, count)
            if count:
                self._matcher.rollback(count)
        return [*rows[: 1 + count]]
