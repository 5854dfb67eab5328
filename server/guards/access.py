"""Who may use the routes: holders of a key or, if there is none, all but foreign web pages."""

import ipaddress
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from toolwire.server.errors import Refusal
from toolwire.server.exchange import Holder
from toolwire.server.guards.keys import Keys
from toolwire.server.guards.keys_file import digest_of
from toolwire.server.settings import Settings

_CONTAINERS_HOSTS = "host.docker.internal", "host.containers.internal"


class Access:
    def __init__(self, settings: Settings, keys: Keys) -> None:
        self._keys, self._has_keys = keys, settings.has_keys
        self._origins = frozenset(settings.allowed_origins)
        self._names_hosts = bool(settings.allowed_hosts)
        self._hosts = {*_CONTAINERS_HOSTS, *map(str.lower, settings.allowed_hosts)}

    def host_refusal(self, headers: Headers, server: Sequence[Any] | None) -> Refusal | None:
        """A site that points its name at this machine sends no `Origin` with a GET."""
        if self._has_keys or "*" in self._hosts or not (host := headers.get("host")):
            return None
        name = host.partition(":")[0].lower()
        is_own = name in self._hosts or name.endswith(".localhost") or is_address(f"//{host}")
        if is_own or not (self._names_hosts or (server and _is_loopback(server[0]))):
            return None
        message = f"without a key, this server does not answer to {host!r:.200} (--allowed-hosts)"
        return Refusal(403, message, code="host_not_allowed")

    def admit(self, headers: Headers) -> Holder:
        if self._has_keys:
            return self._known_key(headers)
        origin = headers.get("origin")
        if origin is None or self._origins & {"*", origin} or _is_own(origin, headers):
            return self._keys.ring.by_scope[""]
        message = f"web pages on {origin!r:.200} may not use this server (--allowed-origins)"
        raise Refusal(403, message, code="origin_not_allowed")

    def holder_of(self, headers: Headers) -> Holder | None:
        """Only digests are compared, so the time that it takes tells nothing of a key."""
        known = self._keys.ring.by_digest
        found = (known.get(digest_of(key.encode("latin-1"))) for key in _offered(headers))
        return next(filter(None, found), None)

    def _known_key(self, headers: Headers) -> Holder:
        if holder := self.holder_of(headers):
            return holder
        message = "the API key is missing: send `Authorization: Bearer KEY` or `x-api-key: KEY`"
        message = "the API key is wrong" if _offered(headers) else message
        raise Refusal(401, message, code="invalid_api_key")


def _offered(headers: Headers) -> list[str]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    both = token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key")
    return list(filter(None, both))


def _is_loopback(address: str) -> bool:
    return address == "::1" or address.removeprefix("::ffff:").startswith("127.")


def _is_own(origin: str, headers: Headers) -> bool:
    return is_address(origin) and urlsplit(origin).netloc == headers.get("host")


def is_address(url: str) -> bool:
    """A domain name does not count, since its owner can point it at this machine."""
    try:
        if (host := urlsplit(url).hostname) != "localhost":
            ipaddress.ip_address(host or "")
    except ValueError:
        return False
    return True
