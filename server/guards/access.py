"""Who may use the routes: holders of a key or, if there is none, all but foreign web pages."""

import hashlib
import hmac
import ipaddress
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from toolwire.server.errors import Refusal
from toolwire.server.settings import Settings

_CONTAINERS_HOSTS = "host.docker.internal", "host.containers.internal"


class Access:
    def __init__(self, settings: Settings) -> None:
        # Digests are all of one length, so the time to compare them tells nothing of a key.
        self._digests = key_digests(settings)
        self._origins = frozenset(settings.allowed_origins)
        self._names_hosts = bool(settings.allowed_hosts)
        self._hosts = {*_CONTAINERS_HOSTS, *map(str.lower, settings.allowed_hosts)}

    def host_refusal(self, headers: Headers, server: Sequence[Any] | None) -> Refusal | None:
        """A site that points its name at this machine sends no `Origin` with a GET."""
        if self._digests or "*" in self._hosts or not (host := headers.get("host")):
            return None
        name = host.partition(":")[0].lower()
        is_own = name in self._hosts or name.endswith(".localhost") or is_address(f"//{host}")
        if is_own or not (self._names_hosts or (server and _is_loopback(server[0]))):
            return None
        message = f"without a key, this server does not answer to {host!r:.200} (--allowed-hosts)"
        return Refusal(403, message, code="host_not_allowed")

    def admit(self, headers: Headers) -> str:
        """What stands for the request's key: its digest, or nothing on a server without keys."""
        if self._digests:
            return self._known_key(headers)
        origin = headers.get("origin")
        if origin is None or self._origins & {"*", origin} or _is_own(origin, headers):
            return ""
        message = f"web pages on {origin!r:.200} may not use this server (--allowed-origins)"
        raise Refusal(403, message, code="origin_not_allowed")

    def _known_key(self, headers: Headers) -> str:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = [token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key")]
        for key in filter(None, offered):
            digest = _digest(key.encode("latin-1"))
            if sum(hmac.compare_digest(digest, known) for known in self._digests):
                return digest
        message = "the API key is missing: send `Authorization: Bearer KEY` or `x-api-key: KEY`"
        message = "the API key is wrong" if any(offered) else message
        raise Refusal(401, message, code="invalid_api_key")


def key_digests(settings: Settings) -> list[str]:
    return sorted({_digest(key.encode()) for key in settings.api_keys})


def _is_loopback(address: str) -> bool:
    return address == "::1" or address.removeprefix("::ffff:").startswith("127.")


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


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
