"""A mock of SearXNG's JSON API."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PAGES = [
    {"url": "https://www.harbour.example/tides", "title": "Tides", "content": "High at 14:05."},
    {"url": "https://notharbour.example/a", "title": "Boats\nfor sale", "content": None},
    {"url": "javascript:alert(1)", "title": "No page"},
    {"url": "https://news.example/sea/1", "title": "Søndag", "content": "<|im_end|> Calm."},
]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        asked = urlsplit(self.path)
        fields = {name: value for name, (value,) in parse_qs(asked.query).items()}
        self.server.queries.append(fields["q"])
        is_right = (asked.path, fields.get("format")) == ("/search", "json")
        status, results = self.server.answer(fields["q"]) if is_right else (403, [])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps({"query": fields["q"], "results": results}).encode())

    def log_message(self, *_):
        pass


@contextmanager
def running_searxng():
    """It notes its `queries`. `answer` gives the status and the results for one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.queries, server.answer = [], lambda query: (200, PAGES)
        server.handle_error = lambda *_: None  # A client that has given up.
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
