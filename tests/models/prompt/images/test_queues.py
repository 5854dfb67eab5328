"""No key waits for another's images, and a client that leaves takes its work along."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from PIL import Image

from tests.kit.in_process import serving
from tests.kit.pictures import chat_part, plain, saved
from tests.server.helpers import USER, error_of, started, wait_until
from toolwire.models.ids import packed
from toolwire.models.prompt.images.expansion import Picture
from toolwire.models.prompt.images.processing import Processed, ProcessedImages

CHAT = "/v1/chat/completions"
KEY, OTHER_KEY = {"x-api-key": "dummy-a"}, {"x-api-key": "dummy-b"}


@pytest.fixture(scope="module")
def server(seeing_stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shots")
    flags = ["--api-key", "dummy-a", "dummy-b", "--allowed-media-domains", "127.0.0.1"]
    flags += ["--allowed-local-media-path", folder, "--max-open-body-mb", 1]
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VLLM_IMAGE_FETCH_TIMEOUT", "3600")
            server = stack.enter_context(
                serving(seeing_stand_in("qwen"), *flags, max_length=100_000)
            )
        server.folder = folder
        yield server


def showing(source, **fields):
    return {"messages": [{"role": "user", "content": [chat_part(source)]}], **fields}


def test_fetches_that_hang_hold_up_nobody_and_end_with_their_clients(server):
    with socket.create_server(("127.0.0.1", 0)) as host, ExitStack() as fetches:
        host.settimeout(60)
        body = showing(f"http://127.0.0.1:{host.getsockname()[1]}/a.png")
        with ExitStack() as clients:
            for _ in range(20):
                clients.enter_context(closing(started(server, CHAT, body, KEY)))
            hanging = [fetches.enter_context(host.accept()[0]) for _ in range(20)]
            for key in OTHER_KEY, KEY:
                assert server.send("POST", CHAT, showing(plain(), max_tokens=1), key).status == 200
        for fetch in hanging:
            fetch.settimeout(60)
            while fetch.recv(1000):
                pass


def test_fetched_bytes_count_as_the_body(server):
    (file := server.folder / "a.png").write_bytes(plain() + bytes(2 << 20))
    body = showing(file.as_uri(), max_tokens=1)
    wait_until(lambda: not server.metric("toolwire_open_requests"))
    assert server.send("POST", CHAT, body, KEY).status == 200
    with closing(started(server, CHAT, {"messages": USER, "ignore_eos": True}, KEY)):
        wait_until(server.running_requests)
        assert error_of(server.send("POST", CHAT, body, KEY)) == ("openai", "overloaded")


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP"])
def test_the_reply_says_that_an_animation_was_cut(server, format):
    first, second = (Image.new("RGB", (64, 64), colour) for colour in ("red", "blue"))
    moving = saved(first, format, save_all=True, append_images=[second])
    for file, changed in (moving, "image"), (moving, "image"), (saved(first, format), None):
        response = server.send("POST", CHAT, showing(file, max_tokens=1), KEY)
        assert (response.status, response.getheader("x-toolwire-changed")) == (200, changed)


def test_large_images_take_turns_and_let_others_pass():
    began, go_on = [], threading.Event()

    def process(image, placeholder):
        if image.width > 1000:
            began.append(placeholder[0])
            assert go_on.wait(60)
        return Processed(image.size, None, 1)

    def get(name, file, key):
        return images.get(Picture(name, file, packed([ord(key)]), key)).expansion

    images, large = ProcessedImages(process, 1, True), saved(Image.new("1", (3000, 3000)))
    with ThreadPoolExecutor(6) as threads:
        try:
            waiting = [threads.submit(get, str(at), large, key) for at, key in enumerate("aaabcc")]
            wait_until(lambda: len(began) == 2)
            assert [get(key, plain(), key) for key in "ad"] == [(112, 84)] * 2
            assert len(began) == len(set(began)) == 2
        finally:
            go_on.set()
    assert [each.result() for each in waiting] == [(3000, 3000)] * 6
