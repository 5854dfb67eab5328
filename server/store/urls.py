"""Open the store that `--store` names. No message repeats the URL, which may hold a password."""

import re
import shutil
from pathlib import Path
from urllib.parse import unquote, urlsplit

from toolwire.models.peers import ALONE, Peers
from toolwire.models.request.errors import LoadError
from toolwire.server.settings import Limits, Settings
from toolwire.server.store.access import StoreAccess
from toolwire.server.store.backend import FOREVER, BackendError, StoreBackend
from toolwire.server.store.bounded_backend import BoundedBackend
from toolwire.server.store.records import StoreVersionError
from toolwire.server.store.responses import ResponseStore
from toolwire.server.store.sqlite_backend import SqliteBackend

_FORMS = (
    "--store takes sqlite:///RELATIVE/FILE, sqlite:////ABSOLUTE/FILE or "
    "redis[s]://[[USER]:PASSWORD@]HOST[:PORT][/NUMBER][?OPTIONS], with the password percent-encoded"
)


def open_store(settings: Settings, peers: Peers = ALONE) -> ResponseStore:
    if settings.store_expiry < 1:
        raise LoadError("--store-expiry must be at least 1")
    url, expiry = settings.store, min(settings.store_expiry, FOREVER)
    try:
        if url is None:
            backend = _bounded(peers.folder, expiry, settings.store_max_mb << 20)
        else:
            backend = (_sqlite if url.startswith("sqlite:") else _redis)(url, expiry)
    except (BackendError, StoreVersionError) as error:
        name = "the temporary store" if url is None else "--store"
        raise LoadError(f"{name} cannot be opened: {error}") from None
    return ResponseStore(StoreAccess(backend, expiry), settings)


def empty_store() -> ResponseStore:
    return ResponseStore(StoreAccess(_bounded(None, FOREVER, 0), FOREVER), Limits())


def _bounded(folder: Path | None, expiry: int, max_bytes: int) -> StoreBackend:
    if not folder:
        return BoundedBackend(None, FOREVER, max_bytes)
    path = folder / "responses"
    room = shutil.disk_usage(folder).free + (path.stat().st_size if path.exists() else 0)
    return BoundedBackend(path, expiry, min(max_bytes, room // 2))


def _sqlite(url: str, expiry: int) -> StoreBackend:
    form = re.fullmatch(r"sqlite:///([^?]+)", url)
    if not form or form[1] == ":memory:":
        raise LoadError(_FORMS)
    return SqliteBackend(Path(unquote(form[1])), expiry)


def _redis(url: str, expiry: int) -> StoreBackend:
    try:
        parts = urlsplit(url)
        # After a bare / ? or # in a password, its first half would be taken for the address.
        is_plain = (
            re.fullmatch(r"/?|/\d+", parts.path) and "@" not in parts.query and "#" not in url
        )
        if parts.scheme not in ("redis", "rediss") or not (parts.hostname and is_plain):
            raise LoadError(_FORMS)
        from toolwire.server.store.redis_backend import RedisBackend

        return RedisBackend(url, expiry)
    except (TypeError, ValueError):
        raise LoadError(_FORMS) from None
