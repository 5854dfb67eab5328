"""Compile the grammars that clients write, with xgrammar, in bounded memory."""

import json
import threading
from collections.abc import Collection

import xgrammar

from toolwire.models.allocator import return_freed_memory
from toolwire.models.bounded_cache import BoundedCache

CACHE_BYTES = 128 << 20
# A compiler's cache of rules spares later grammars most of their time, but it outgrows its limit
# by some 250 bytes for each character compiled, and only the compiler's end frees that.
_RULE_CACHE_BYTES, _CHARACTERS_PER_COMPILER = 48 << 20, 200_000


class ClientGrammars:
    def __init__(self, vocabulary: xgrammar.TokenizerInfo) -> None:
        self._vocabulary, self._lock = vocabulary, threading.Lock()
        self._compiled: BoundedCache[str, xgrammar.CompiledGrammar] = BoundedCache(
            CACHE_BYTES, lambda compiled: 2 * compiled.memory_size_bytes
        )
        self._renew()

    def __contains__(self, tag: str) -> bool:
        return tag in self._compiled

    def matcher(self, tag: str, stops: Collection[int]) -> xgrammar.GrammarMatcher:
        """A new tag may take minutes. One that cannot be compiled raises RuntimeError."""
        with self._lock:
            if (compiled := self._compiled.get(tag)) is None:
                if self._characters > _CHARACTERS_PER_COMPILER:
                    self._renew()
                self._characters += len(tag)
            compiler = self._compiler
        if compiled is None:
            return_freed_memory()  # Not sooner: the process may be the one that runs the model.
            compiled = compiler.compile_structural_tag(_current_form(tag))
            with self._lock:
                self._compiled[tag] = compiled
        return xgrammar.GrammarMatcher(compiled, override_stop_tokens=list(stops) or None)

    def _renew(self) -> None:
        self._compiler = xgrammar.GrammarCompiler(
            self._vocabulary, cache_limit_bytes=_RULE_CACHE_BYTES
        )
        self._characters = 0


def _current_form(tag: str) -> str | xgrammar.StructuralTag:
    """vLLM also takes the older form, with `structures` and `triggers`."""
    given = json.loads(tag)
    if "structures" not in given:
        return tag
    items = [
        xgrammar.StructuralTagItem(begin=s["begin"], schema=json.dumps(s["schema"]), end=s["end"])
        for s in given["structures"]
    ]
    return xgrammar.StructuralTag.from_legacy_structural_tag(items, given["triggers"])
