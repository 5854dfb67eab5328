"""Keep what the console shows from other sites, whatever `--allowed-origins` opens to them."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers

from toolwire.server.errors import Refusal
from toolwire.server.guards.access import Access, is_address
from toolwire.server.settings import Settings

_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]
HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Privacy:
    def __init__(self, settings: Settings, access: Access) -> None:
        self._access = access if settings.has_keys else None

    def admit(self, headers: Headers) -> str:
        """What stands for the request's key."""
        if _is_foreign(headers):
            raise Refusal(403, "other sites may not read the console", code="origin_not_allowed")
        if self._access:
            return self._access.admit(headers).scope
        if not is_address(f"//{headers.get('host', '')}"):
            message = (
                "without --api-key, the console answers only at localhost or an IP address, "
                "since any site can point a name of its own at this machine"
            )
            raise Refusal(403, message, code="host_not_allowed")
        return ""


def _is_foreign(headers: Headers) -> bool:
    """Browsers send the first header only to localhost and over TLS."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    if (origin := headers.get("origin")) is None:
        return False
    try:
        own = filter(None, [headers.get("host"), headers.get("x-forwarded-host")])
        return urlsplit(origin).netloc not in own
    except ValueError:
        return True
