"""The server's certificate."""

import logging
import ssl
from pathlib import Path

logger = logging.getLogger(__name__)


class Tls:
    def __init__(
        self,
        certfile: Path,
        keyfile: Path | None,
        ca_certs: Path | None,
        cert_reqs: int,
        ciphers: str | None,
        refreshing: bool,
    ) -> None:
        """Raises OSError if a file or the ciphers cannot be used."""
        self._certfile, self._keyfile, self._ca_certs = certfile, keyfile, ca_certs
        self._refreshing, self._loaded = refreshing, self._versions()
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.verify_mode = ssl.VerifyMode(cert_reqs)
        if ciphers:
            self.context.set_ciphers(ciphers)
        self._load_into(self.context)

    def refresh(self) -> None:
        if not self._refreshing or (versions := self._versions()) == self._loaded:
            return
        self._loaded = versions
        try:
            # A new certificate beside the old key would spoil the context that is in use.
            self._load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
            self._load_into(self.context)
        except OSError as error:
            logger.warning("Keeping the old certificate: %s", error)
        else:
            logger.info("Loaded the new certificate")

    def _load_into(self, context: ssl.SSLContext) -> None:
        context.load_cert_chain(self._certfile, self._keyfile)
        if self._ca_certs:
            context.load_verify_locations(self._ca_certs)

    def _versions(self) -> list[int]:
        files = filter(None, [self._certfile, self._keyfile, self._ca_certs])
        return [file.stat().st_mtime_ns for file in files if file.exists()]
