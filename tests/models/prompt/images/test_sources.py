"""What may be fetched. The one host here has two names, of which only its address is allowed."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.kit.pictures import plain
from toolwire.models.options import ModelOptions
from toolwire.models.prompt.images.sources import Fetcher
from toolwire.models.request.errors import LoadError
from toolwire.models.request.trace import Trace

FILE = plain()


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        moves = {
            "/moved": "/a.png",
            "/away": f"http://localhost:{self.server.server_port}/private.png",
            "/circle": "/circle",
        }
        if self.path == "/slow":
            time.sleep(0.3)
        self.send_response(302 if self.path in moves else 404 if self.path == "/gone" else 200)
        self.send_header("Location", moves.get(self.path, "/"))
        self.end_headers()
        self.wfile.write(bytes((1 << 20) + 1) if self.path == "/huge" else FILE)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetched(url, **options):
    found = Fetcher(ModelOptions(max_image_mb=1, **options)).fetch([url], Trace())[url]
    return found if isinstance(found, bytes) else found.message


def test_nothing_is_fetched_or_read_until_it_is_allowed(site, tmp_path):
    (tmp_path / "a.png").write_bytes(FILE)
    assert "fetches no URLs (--allowed-media-domains)" in fetched(f"{site.url}/private.png")
    assert "reads no files (--allowed-local-media-path)" in fetched((tmp_path / "a.png").as_uri())
    assert "/private.png" not in site.asked


@pytest.mark.parametrize(
    ("url", "outcome"),
    [
        ("http://127.0.0.1:PORT/a.png", FILE),
        ("HTTP://127.0.0.1:PORT/moved", FILE),
        ("http://127.0.0.1:PORT/away", "redirects out of the --allowed-media-domains"),
        ("http://localhost:PORT/private.png", "not among the --allowed-media-domains"),
        ("http://127.0.0.1@localhost:PORT/private.png", "not among the --allowed-media-domains"),
        ("http://127.0.0.1:PORT/circle", "redirects more than 5 times"),
        ("http://127.0.0.1:PORT/gone", "answers 404"),
        ("http://127.0.0.1:PORT/huge", "larger than 1 MiB (--max-image-mb)"),
        ("http://127.0.0.1:port/", "URL is not valid"),
        ("a.png", "needs a data URL"),
    ],
    ids=range(10),
)
def test_a_fetch_stays_on_the_allowed_hosts(site, url, outcome):
    url = url.replace("PORT", str(site.server_port))
    assert outcome in fetched(url, allowed_media_domains=["127.0.0.1"])
    assert "/private.png" not in site.asked


def test_a_slow_host_is_given_up(site, monkeypatch):
    monkeypatch.setenv("VLLM_IMAGE_FETCH_TIMEOUT", "0.1")
    assert "more than 0.1 s" in fetched(f"{site.url}/slow", allowed_media_domains=["127.0.0.1"])


def test_a_file_must_lie_in_the_allowed_folder(tmp_path):
    (folder := tmp_path / "shots").mkdir()
    for path in folder / "ä b.png", tmp_path / "shots.png":
        path.write_bytes(FILE)
    (folder / "link.png").symlink_to(tmp_path / "shots.png")

    def read(name):
        return fetched(f"{folder.as_uri()}{name}", allowed_local_media_path=str(folder))

    assert read("/%C3%A4%20b.png") == read("/ä b.png") == FILE
    assert read("/none.png") == read("/") == "its file does not exist"
    for outside in ".png", "/../shots.png", "/link.png", "/../none.png":
        assert "not under the --allowed-local-media-path" in read(outside)


@pytest.mark.parametrize(
    "options",
    [{"allowed_media_domains": ["https://localhost"]}, {"allowed_local_media_path": __file__}],
)
def test_a_permission_that_could_never_apply_is_refused_at_the_start(options):
    with pytest.raises(LoadError, match="--allowed-"):
        Fetcher(ModelOptions(**options))
