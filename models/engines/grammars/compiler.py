"""xgrammar's compiler in a process of its own, where it can be stopped and its memory bounded."""

import json
import os
import resource
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

import psutil
import xgrammar

from toolwire.models.allocator import return_freed_memory
from toolwire.parsers.masks.work import GrammarError

WORKING_BYTES, COMPILED_BYTES = 2 << 30, 256 << 20
# A compiler's cache of rules spares later grammars most of their time, but it outgrows its limit
# by some 250 bytes for each character compiled, and only the compiler's end frees that.
_RULE_CACHE_BYTES, _CHARACTERS_PER_COMPILER = 48 << 20, 200_000
_IDLE_SECONDS = 900


class Compilers:
    """A process for each compile that runs. One is kept for the next, as a start takes seconds."""

    def __init__(self, vocabulary: xgrammar.TokenizerInfo, working_bytes: int) -> None:
        self._vocabulary, self._working_bytes = vocabulary, working_bytes
        self._idle: dict[_Compiler, threading.Timer] = {}

    def compile(
        self, tag: str, key: str, is_dropped: Callable[[], bool]
    ) -> xgrammar.CompiledGrammar:
        compiler = self._take_idle() or _Compiler(self._vocabulary, self._working_bytes)
        try:
            return compiler.compile(tag, key, is_dropped)
        finally:
            if compiler.is_alive:
                self._close_idle()
                self._idle[compiler] = timer = threading.Timer(_IDLE_SECONDS, self._close_idle)
                timer.daemon = True
                timer.start()

    def _take_idle(self) -> "_Compiler | None":
        try:
            compiler, timer = self._idle.popitem()
        except KeyError:
            return None
        timer.cancel()
        return compiler if compiler.is_alive else None

    def _close_idle(self) -> None:
        if compiler := self._take_idle():
            compiler.close()


class _Compiler:
    def __init__(self, vocabulary: xgrammar.TokenizerInfo, working_bytes: int) -> None:
        self._vocabulary, self._is_new, self._working_bytes = vocabulary, True, working_bytes
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(working_bytes)],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def compile(
        self, tag: str, key: str, is_dropped: Callable[[], bool]
    ) -> xgrammar.CompiledGrammar:
        try:
            if self._is_new:
                self._is_new = False
                self._connection.send(self._vocabulary.serialize_json())
            self._connection.send((tag, key))
            while not self._connection.poll(0.1):
                if is_dropped():
                    raise EOFError
            if refusal := self._connection.recv():
                raise GrammarError(refusal)
            written = self._connection.recv_bytes().decode()
        except (EOFError, OSError):
            self.close()
            limit = self._working_bytes >> 20
            raise GrammarError(f"xgrammar cannot compile the grammar in {limit} MiB") from None
        return xgrammar.CompiledGrammar.deserialize_json(written, self._vocabulary)

    def close(self) -> None:
        self._connection.close()
        with self._process:
            self._process.kill()


def _serve(connection: Connection, working_bytes: int) -> None:
    # Its input ends with the engine, also in the middle of a compile.
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()
    vocabulary = xgrammar.TokenizerInfo.deserialize_json(connection.recv())
    os.nice(10)
    if psutil.LINUX:
        _, allowed = resource.getrlimit(resource.RLIMIT_DATA)
        limit = psutil.Process().memory_info().data + working_bytes
        resource.setrlimit(resource.RLIMIT_DATA, (min(limit, allowed % (1 << 63)), allowed))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    last_key, characters = None, 0
    while True:
        tag, key = connection.recv()
        if key != last_key or characters > _CHARACTERS_PER_COMPILER:
            compiler = xgrammar.GrammarCompiler(vocabulary, cache_limit_bytes=_RULE_CACHE_BYTES)
            last_key, characters = key, 0
        characters += len(tag)
        try:
            compiled = compiler.compile_structural_tag(_current_form(tag))
            if compiled.memory_size_bytes > COMPILED_BYTES:
                raise GrammarError(
                    f"the compiled grammar is larger than {COMPILED_BYTES >> 20} MiB"
                )
            written = compiled.serialize_json().encode()
        except Exception as error:
            if isinstance(error, MemoryError) or "bad_alloc" in str(error):
                os._exit(1)
            connection.send(str(error) or repr(error))
        else:
            connection.send(None)
            connection.send_bytes(written)
        compiled = written = None  # type: ignore[assignment]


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


if __name__ == "__main__":
    return_freed_memory()
    with suppress(EOFError, OSError, KeyboardInterrupt):
        _serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
    os._exit(0)
