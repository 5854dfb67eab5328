"""Every name resolves through a mock resolver, and every connection goes to a mock server."""

import gzip
import socket
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.agent.scripts import execute
from toolwire.agent import Registry, ToolCall, builtin_tools
from toolwire.agent.tools.builtins.web import MAX_BYTES, is_public

HTML = {"Content-Type": "text/html; charset=latin-1"}
PAGE = """<title>Café</title><style>p {}</style><script>hide("<p>")</script>
<p>One &amp;
   <b>two</b></p><pre>if x:\n    y</pre><table><tr><td>a<td>b</table>"""


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.headers["Host"].split(":")[0], self.path))
        inner = f"http://inner.test:{self.server.server_port}/page"
        status, headers, body = {
            "/page": (200, HTML, PAGE.encode("latin-1")),
            "/meta": (
                200,
                {"Content-Type": "text/html"},
                "<meta charset=koi8-r>да".encode("koi8-r"),
            ),
            "/bare": (200, {"Content-Type": "text/plain; charset=x"}, "café".encode("latin-1")),
            "/deep": (200, HTML, b"<div>a" * 2000),
            "/packed": (200, {"Content-Encoding": "unknown"}, gzip.compress(b"x")),
            "/moved": (302, {"Location": "/page"}, b""),
            "/inward": (302, {"Location": inner}, b""),
            "/circle": (302, {"Location": "/circle"}, b""),
            "/huge": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 2 * MAX_BYTES)),
            "/image": (200, {"Content-Type": "image/png"}, b"\x89PNG"),
            "/stall": (200, HTML, b"<p>"),
        }.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        if self.path == "/stall":
            self.rfile.read(1)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.seen, server.looked_up = [], []

        def resolve(host, port, *_, **__):
            if host != "127.0.0.1":  # Shared servers ask for that one in the background.
                server.looked_up.append(host)
            return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port or 0))]

        def fetch(path, host="outer.test", tools=None):
            tools = tools or builtin_tools(allow_private=["outer.test"])
            return execute(tools, "fetch", url=f"http://{host}:{server.server_port}{path}")

        server.fetch = fetch
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_page_comes_as_text_and_its_name_is_resolved_once_per_hop(site):
    assert site.fetch("/moved").result == "Café\nOne &\n two\n\nif x:\n    y\n\na\tb"
    assert site.seen == [("outer.test", "/moved"), ("outer.test", "/page")]
    assert site.looked_up == ["outer.test"] * 2


def test_a_pages_own_encoding_counts_and_what_is_left_out_is_marked(site):
    assert [site.fetch(path).result for path in ("/meta", "/bare")] == ["да", "café"]
    assert "\n[cut: " in site.fetch("/deep").result


def approving(**options):
    return builtin_tools(approve=lambda call: True, **options)


@pytest.mark.parametrize("host", ["outer.test", "127.0.0.1"])
def test_a_private_address_is_refused_unless_allowed(site, host):
    assert site.fetch("/page", host, approving()).error.code == "private_address"
    assert site.seen == []
    assert site.fetch("/page", host, approving(allow_private=True)).success


def test_a_redirect_is_checked_too(site):
    tools = approving(allow_private=["outer.test"])
    assert site.fetch("/inward", tools=tools).error.code == "private_address"
    assert site.seen == [("outer.test", "/inward")]


def test_a_host_is_not_even_looked_up_without_approval(site):
    tools = builtin_tools(allow_private=True, allow_hosts=["Outer.Test"])
    for host in ("inner.test", "a.outer.test", "outer.test@inner.test"):
        assert site.fetch("/page", host, tools).error.code == "denied"
    assert site.looked_up == []
    assert site.fetch("/moved", tools=tools).success


def test_each_host_is_asked_for_until_it_is_approved(site):
    asked, answers = [], [False, True, False, True]

    def approve(call):
        asked.append(urlsplit(call.arguments["url"]).hostname)
        return answers.pop(0)

    tools = builtin_tools(approve=approve, allow_private=True)
    results = [site.fetch("/inward", tools=tools.select()).success for _ in range(4)]
    assert results == [False, False, True, True]
    assert asked == ["outer.test", "outer.test", "inner.test", "inner.test"]
    assert [host for host, _ in site.seen].count("inner.test") == 2


def test_approving_a_paused_call_does_not_approve_its_redirect(site):
    call = ToolCall("fetch", {"url": f"http://outer.test:{site.server_port}/inward"})
    assert builtin_tools(allow_private=True).execute(call, approved=True).error.code == "denied"
    assert site.seen == [("outer.test", "/inward")]


def test_size_and_time_are_bounded(site):
    assert site.fetch("/huge").result == "x" * MAX_BYTES + "\n[cut: the page is over 2 MiB]"
    hasty = replace(builtin_tools(allow_private="outer.test").get("fetch"), timeout=0.5)
    assert site.fetch("/stall", tools=Registry([hasty])).error.code == "timeout"


@pytest.mark.parametrize(
    ("path", "cause"),
    [("/circle", "redirects"), ("/image", "not text"), ("/packed", "not text"), ("/gone", "404")],
)
def test_failures_name_their_cause(site, path, cause):
    assert cause in site.fetch(path).error.message


def test_only_http_is_fetched(tmp_path):
    assert (
        execute(builtin_tools(), "fetch", url=tmp_path.as_uri()).error.code == "invalid_arguments"
    )


def test_which_addresses_count_as_public():
    """A classification of strings: nothing is contacted."""
    private = "0.0.0.0 10.1.2.3 100.64.0.9 169.254.7.7 192.168.1.9 224.0.0.9 ::1 fd12::9 fe80::9"
    wrapped = "::ffff:10.1.2.3 64:ff9b::10.1.2.3 2002:a01:203:: ::10.1.2.3"
    assert not any(map(is_public, f"{private} {wrapped}".split()))
    assert all(map(is_public, ["93.184.216.34", "2606:2800::1", "64:ff9b::93.184.216.34"]))
