"""uvicorn's HTTP connection, with the bounds that it lacks."""

import time
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class BoundedProtocol(HttpToolsProtocol):
    def __init__(self, *, max_header_bytes: int, max_headers: int, **uvicorn: Any) -> None:
        super().__init__(**uvicorn)
        self._max_header_bytes, self._max_headers = max_header_bytes, max_headers
        self._header_bytes = self._unsent = 0
        self._last_progress = time.monotonic()
        self._is_last_request = False

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        self._last_progress = time.monotonic()
        self._header_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._go_on_without_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP, or has too many headers.")
        else:
            if self._header_bytes > self._max_header_bytes:
                self.send_400_response("The request's headers are too large.")

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(self.headers) >= self._max_headers:
            raise ValueError("too many headers")
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()
            # Closing on a client that still sends would keep an early 401 or 413 from it.
            self._is_last_request, self.cycle.keep_alive = not self.cycle.keep_alive, True

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()
            if self._is_last_request:
                self.shutdown()

    def resume_writing(self) -> None:
        self._last_progress = time.monotonic()
        super().resume_writing()

    def drop_if_stalled(self, now: float, timeout: float) -> None:
        """A client that neither sends nor reads would hold its place and its memory for ever."""
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        is_our_turn = cycle and not (cycle.more_body or cycle.response_complete or unsent)
        if is_our_turn or unsent < self._unsent:
            self._last_progress = now
        elif now - self._last_progress > timeout:
            self.transport.abort()
        self._unsent = unsent

    def _go_on_without_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with each request, and the parser then skips the body."""
        headers = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            self.send_400_response("This server is no proxy.")
            return
        line = b"%b %b HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(b"".join([line, *headers, b"\r\n", rest]))
