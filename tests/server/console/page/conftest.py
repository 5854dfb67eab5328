import shutil

import pytest

from tests.kit.in_process import serving
from tests.server.console.kit import KEY, OTHER_KEY, ROOT
from tests.server.console.page.kit import WORD_KEY

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--no-proxy-server",
    # Each window would render the address bar's popups. The rest repeats Playwright's own list.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,AimEnabled,HttpsUpgrades,LensOverlay,"
    "MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="package")
def keyed(stand_in):
    """Keys and a root path."""
    flags = "--record-requests", 100, "--root-path", ROOT, "--api-key", KEY, OTHER_KEY, WORD_KEY
    with serving(stand_in("hermes"), *flags, "--tool-strict-level", "auto") as server:
        yield server


@pytest.fixture
def seeing(seeing_stand_in):
    with serving(seeing_stand_in("qwen"), max_length=4096) as server:
        yield server


@pytest.fixture(scope="package")
def context():
    """Playwright runs an event loop on this thread, which other tests must find free."""
    from playwright.sync_api import sync_playwright

    names = "chromium", "chromium-browser", "google-chrome"
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("the console's pages need `chromium` on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        clipboard = ["clipboard-read", "clipboard-write"]
        context = browser.new_context(permissions=clipboard, reduced_motion="reduce")
        context.set_default_timeout(60_000)
        context.new_page()  # It keeps the window open. A new one takes a second of CPU.
        yield context


@pytest.fixture
def page(context):
    """A new tab, which leaves nothing stored.

    The test fails if a tab throws, breaks its policy, or asks another host for anything.
    """
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    faults, asked = [], []
    listeners = {
        "weberror": lambda error: faults.append(str(error.error)),
        "console": lambda line: line.type == "error" and faults.append(line.text),
        "request": lambda request: asked.append(request.url),
    }
    for event, listener in listeners.items():
        context.on(event, listener)
    yield context.new_page()
    for tab in context.pages[1:]:
        tab.close()
    for event, listener in listeners.items():
        context.remove_listener(event, listener)
    tools = context.new_cdp_session(context.pages[0])
    for origin in {"/".join(url.split("/")[:3]) for url in asked if url.startswith("http")}:
        kinds = "indexeddb,local_storage"
        tools.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": kinds})
    tools.detach()
    assert [fault for fault in faults if "Failed to load resource" not in fault] == []
    assert all(url.startswith(("http://127.0.0.1:", "data:", "blob:")) for url in asked)
    assert not any(KEY in url for url in asked)
