"""Where `toolwire serve` listens."""

import argparse
import ipaddress
import os
import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from toolwire.cli import UsageError
from toolwire.server.runtime.tls import Tls
from toolwire.server.settings import HOST_NAME, Settings

_BACKLOG = 2048
_OPEN_FILES = 65535


@contextmanager
def listening(flags: argparse.Namespace) -> Iterator[socket.socket]:
    _allow_many_connections()
    try:
        check_guarded(flags)
        listener = _on_path(flags.uds) if flags.uds else _on_port(flags.host, flags.port)
    except (OSError, OverflowError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else error
        place = flags.uds or f"{flags.host}:{flags.port}"
        hint = "--uds" if flags.uds else "--host and --port"
        raise UsageError(f"cannot listen on {place}: {cause}; see {hint}") from None
    try:
        with listener:
            yield listener
    finally:
        if flags.uds:
            flags.uds.unlink(missing_ok=True)


def check_guarded(flags: argparse.Namespace) -> None:
    has_keys = bool(flags.api_keys or flags.api_keys_file or Settings().api_keys)
    if flags.no_api_key and has_keys:
        raise UsageError(
            "--no-api-key contradicts --api-key, --api-keys-file, "
            "$TOOLWIRE_API_KEY or $VLLM_API_KEY"
        )
    is_guarded = has_keys or flags.ssl_cert_reqs == ssl.CERT_REQUIRED
    if not (is_guarded or flags.no_api_key or flags.uds or _is_local(flags.host)):
        raise UsageError(
            f"on --host {flags.host!r}, all who reach this machine could use the server; "
            "set $TOOLWIRE_API_KEY or --api-key, or give --no-api-key to allow that"
        )


def allowed_hosts(flags: argparse.Namespace) -> list[str]:
    """Other machines have their own names for this one, and with TLS a browser checks the name."""
    if flags.allowed_hosts:
        return list(flags.allowed_hosts)
    with suppress(OSError):  # Listening will fail, and say why.
        if flags.uds or flags.ssl_certfile or not _is_local(flags.host):
            return ["*"]
    return [flags.host] if HOST_NAME.fullmatch(flags.host) else []


def address_of(listener: socket.socket, is_encrypted: bool) -> str:
    address = listener.getsockname()
    if isinstance(address, str):
        return f"unix:{address}"
    return f"{_scheme(is_encrypted)}://{_in_url(address[0])}:{address[1]}/v1"


def root_url(listener: socket.socket, is_encrypted: bool) -> str:
    """For a client on this machine."""
    address = listener.getsockname()
    if isinstance(address, str):
        return f"{_scheme(is_encrypted)}://localhost"
    host = "127.0.0.1" if address[0] in ("0.0.0.0", "::") else address[0]
    return f"{_scheme(is_encrypted)}://{_in_url(host)}:{address[1]}"


def tls_of(flags: argparse.Namespace) -> Tls | None:
    others = flags.ssl_keyfile, flags.ssl_ca_certs, flags.ssl_cert_reqs, flags.ssl_ciphers
    if not flags.ssl_certfile:
        if any(others) or flags.enable_ssl_refresh:
            raise UsageError("the --ssl flags need --ssl-certfile")
        return None
    if flags.ssl_cert_reqs and not flags.ssl_ca_certs:
        raise UsageError("--ssl-cert-reqs needs --ssl-ca-certs, to check the clients against")
    try:
        return Tls(flags.ssl_certfile, *others, refreshing=flags.enable_ssl_refresh)
    except OSError as error:
        raise UsageError(
            f"TLS needs a PEM certificate with its key, and known ciphers; see --ssl-*: {error}"
        ) from None


def _is_local(host: str) -> bool:
    """Raises OSError for a name that is not known."""
    found = socket.getaddrinfo(host.encode() or "0.0.0.0", None, _family(host))
    return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def _scheme(is_encrypted: bool) -> str:
    return "https" if is_encrypted else "http"


def _in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _on_port(host: str, port: int) -> socket.socket:
    listener = socket.create_server(
        (host, port), family=_family(host), backlog=_BACKLOG, dualstack_ipv6=host == "::"
    )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _on_path(path: Path) -> socket.socket:
    if path.is_socket():
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(str(path)):
                path.unlink()  # A server that was killed has left it.
    return socket.create_server(str(path), family=socket.AF_UNIX, backlog=_BACKLOG)


def _allow_many_connections() -> None:
    if sys.platform == "linux":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
