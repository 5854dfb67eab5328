"""Small values that can be claimed once, whichever front end or server is asked."""

import hashlib

from toolwire.server.store import records
from toolwire.server.store.access import StoreAccess
from toolwire.server.store.backend import Change


class Tickets:
    """Each is a ledger whose one entry is the value. These methods block."""

    def __init__(self, access: StoreAccess) -> None:
        self._access = access

    def put(self, key: str, name: str, value: bytes, seconds: int | None = None) -> None:
        """A ticket of that name that is still there stays as it is."""
        change = Change(seconds or self._access.expiry, records.dump({}), [value])
        self._access.change(f"{key}:{_ledger(name)}", "", change)

    def peek(self, key: str, name: str) -> bytes | None:
        found = self._access.find(key, _ledger(name))
        return found[1].entries[0] if found else None

    def claim(self, key: str, name: str) -> bytes | None:
        found = self._access.find(key, _ledger(name))
        return found[1].entries[0] if found and self._access.remove(found[0]) else None


def _ledger(name: str) -> str:
    return "ticket_" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
