import shutil

import pytest

from tests.kit.in_process import serving
from tests.server.console.kit import KEY, OTHER_KEY, ROOT

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session")
def recording(stand_in):
    """No keys, and an API that is open to all sites. No grammar holds a script unless asked to."""
    flags = "--record-requests", 100, "--allowed-origins", "*", "--tool-strict-level", "auto"
    with serving(stand_in("hermes"), *flags, max_length=131_072) as server:
        yield server


@pytest.fixture
def guarded(stand_in):
    """Keys, a root path, and little room for records, which no other test has used."""
    flags = "--record-requests", 5, "--record-max-mb", 1, "--root-path", ROOT
    with serving(stand_in("hermes"), *flags, "--api-key", KEY, OTHER_KEY) as server:
        yield server


@pytest.fixture
def seeing(seeing_stand_in):
    with serving(seeing_stand_in("qwen"), max_length=4096) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop on this thread, which other tests must find free."""
    from playwright.sync_api import sync_playwright

    names = "chromium", "chromium-browser", "google-chrome"
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("the console's pages need `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser):
    """The test fails if the page throws, breaks its policy, or asks another host for anything."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    clipboard = ["clipboard-read", "clipboard-write"]
    with browser.new_context(permissions=clipboard, reduced_motion="reduce") as context:
        page, faults, asked = context.new_page(), [], []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda request: asked.append(request.url))
        yield page
    assert [fault for fault in faults if "Failed to load resource" not in fault] == []
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in asked)
    assert not any(KEY in url for url in asked)
