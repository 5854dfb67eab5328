"""The keys in force.

Only the server's main process reads the file. Front ends take what it has published, so they all
change at the same moment, and one that restarts beside a broken file has the old keys too.
"""

import fcntl
import itertools
import logging
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from toolwire.models.peers import Peers, SharedArrays
from toolwire.models.request.errors import LoadError
from toolwire.server.exchange import Holder
from toolwire.server.guards.keys_file import MOST_NAMES, KeysFileError, digest_of, read_holders
from toolwire.server.settings import Settings

logger = logging.getLogger(__name__)

_LOOK_SECONDS, _SETTLE_SECONDS = 0.1, 1.0
_ENDS = (b"\n", b"}", b"]", b'"', b"'")
_hangups = 0


@dataclass(frozen=True)
class Ring:
    version: int = 0
    by_digest: dict[str, Holder] = field(default_factory=dict)
    by_scope: dict[str, Holder] = field(default_factory=dict)
    places: dict[str, int] = field(default_factory=dict)
    """Where each scope is counted. One that has left keeps its place until another needs it."""


class Keys:
    def __init__(self, settings: Settings, peers: Peers, is_supervisor: bool = False) -> None:
        """Raises LoadError."""
        digests = sorted({digest_of(key.encode()) for key in settings.api_keys})
        self._path = Path(settings.api_keys_file) if settings.api_keys_file else None
        # Without a file there are no ranks: all who get in may do all.
        self._bare = [Holder(one, digests=(one,), admin=not self._path) for one in digests]
        self.place_count = len(digests) + (2 * MOST_NAMES if self._path else 1)
        self._ring, self._read = Ring(), b""
        self._published = peers.folder / "ring" if peers.folder and self._path else None
        with SharedArrays(peers, "keys") as shared:
            self._version = shared.zeros("version", int, 1)
        self._is_reader = is_supervisor or not self._published
        if not self._path:
            self._ring = self._ring_of([] if digests else [Holder(admin=True)])
        elif self._is_reader:
            try:
                self._take(_contents(self._path))
            except KeysFileError as error:
                raise LoadError(f"--api-keys-file {self._path}{error}") from None

    @property
    def ring(self) -> Ring:
        if self._published and self._ring.version < self._version[0]:
            self._ring = pickle.loads(self._published.read_bytes())
        return self._ring

    @contextmanager
    def following(self, served: Callable[[], Collection[str]]) -> Iterator[None]:
        """Read the file again when it has changed, and on SIGHUP. It may grant what is `served`."""
        is_over, self._served = threading.Event(), served
        if self._path and self._is_reader:
            self._name_idle_grants()
            threading.Thread(target=self._follow, args=(self._path, is_over), daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    def _follow(self, path: Path, is_over: threading.Event) -> None:
        """By its bytes, which show a rename or a swapped link as they show any other change."""
        seen: bytes | str = self._read
        due, heard, has_waited = float("inf"), _hangups, False
        while not is_over.wait(_LOOK_SECONDS):
            is_asked, heard = heard != _hangups, _hangups
            if (found := _contents(path)) != seen:  # Its writer may not have finished.
                seen, due = found, time.monotonic() + _SETTLE_SECONDS
            if not (is_asked or time.monotonic() > due):
                continue
            # Lines that are yet to come may hold a name's models or limits.
            if _has_writer(path) or _contents(path) != found:
                if not has_waited:
                    logger.warning("Waiting for the writer of --api-keys-file %s to close it", path)
                due, has_waited = time.monotonic() + _SETTLE_SECONDS, True
                continue
            due, has_waited = float("inf"), False
            try:
                self._take(found)
            except KeysFileError as error:
                logger.error("The old keys stay in force: --api-keys-file %s%s", path, error)
            else:
                self._name_idle_grants()
                names = sum(bool(each.name) for each in self._ring.by_scope.values())
                logger.info("Read --api-keys-file %s again; names: %d", path, names)

    def _name_idle_grants(self) -> None:
        """They are no error: an adapter may come later, and servers may share a file."""
        served = self._served()
        idle = [
            f"item {number} for {holder.name}"
            for holder in self._ring.by_scope.values()
            for number, model in enumerate(holder.models or (), 1)
            if model not in served
        ]
        if idle:
            said = "--api-keys-file grants `models` that are not here: %.1000s; served: %.1000s"
            logger.warning(said, ", ".join(idle), ", ".join(served))

    def _take(self, found: bytes | str) -> None:
        if isinstance(found, str):
            raise KeysFileError(found)
        ring = self._ring_of(read_holders(found))
        if self._read.endswith(b"\n") and not found.endswith(_ENDS):
            # Half of a key is valid YAML too, and easy to guess.
            problem = "it looks cut off; end it with a line break, as before"
            raise KeysFileError(problem, found.count(b"\n") + 1)
        if self._published:
            try:
                (draft := self._published.with_suffix(".new")).write_bytes(pickle.dumps(ring))
                draft.replace(self._published)
            except OSError as error:
                raise KeysFileError(f"the front ends cannot be told: {error}") from None
        self._ring, self._read, self._version[0] = ring, found, ring.version

    def _ring_of(self, named: list[Holder]) -> Ring:
        taken = {digest for holder in named for digest in holder.digests}
        holders = [*named, *(bare for bare in self._bare if bare.scope not in taken)]
        by_scope, old = {holder.scope: holder for holder in holders}, self._ring.places
        gone = [scope for scope in old if scope not in by_scope]
        places = {scope: old[scope] for scope in gone}
        free = itertools.chain(range(len(old), self.place_count), map(places.pop, gone))
        for scope in by_scope:
            places[scope] = old[scope] if scope in old else next(free)
        by_digest = {digest: holder for holder in holders for digest in holder.digests}
        return Ring(self._ring.version + 1, by_digest, by_scope, places)


def heed_hangups() -> None:
    """From now on, SIGHUP has the file read again and does not end this process."""

    def count(*_: object) -> None:
        global _hangups
        _hangups += 1

    signal.signal(signal.SIGHUP, count)


def _has_writer(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Only its owner may ask."""
    with suppress(OSError):
        if sys.platform == "linux" and path.is_file():
            with path.open("rb") as file:
                fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # A writer's SIGIO would end us.
                try:
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                    fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
                except BlockingIOError:
                    return True
    return False


def _contents(path: Path) -> bytes | str:
    """Or why there are none."""
    try:
        if path.exists() and not path.is_file():
            return "it must be a regular file, which can be read again"
        return path.read_bytes()
    except OSError as error:
        return f"it cannot be read: {error.strerror}"
