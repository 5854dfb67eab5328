import json
from pathlib import Path

from tests.server.console.kit import ROOT

NARROW = {"width": 380, "height": 700}
WORD_KEY = "test"


def press(place, name):
    place.get_by_role("button", name=name, exact=True).last.click()


def box(page, label="Message"):
    return page.get_by_label(label, exact=True)


def say(page, text):
    box(page).fill(text)
    box(page).press("Enter")


def paste(page, given):
    press(page, "Paste…")
    box(page, "JSON").fill(given if isinstance(given, str) else json.dumps(given))
    press(page, "Load")


def copied(page):
    press(page, "Copy")
    return page.evaluate("navigator.clipboard.readText()")


def fits_the_window(page):
    widths = "all => all.map(each => each.scrollWidth - each.clientWidth)"
    return not any(page.locator("html, main, .scroller").evaluate_all(widths))


def give_key(page, key):
    box(page, "API key").fill(key)
    page.keyboard.press("Enter")


def enter(page, server, key, screen="playground"):
    page.goto(f"{server.url}{ROOT}/console#/{screen}")
    give_key(page, key)


def report_of(page, record):
    """The text of its bug report."""
    page.evaluate("name => location.hash = `#/requests/${name}`", record["record"])
    page.get_by_label("Request", exact=True).get_by_text(record["id"]).wait_for()
    with page.expect_download() as saving:
        press(page, "Save bug report")
    return Path(saving.value.path()).read_text()


def to_playground(page):
    page.get_by_role("link", name="Playground", exact=True).click()


def stored(page):
    """All the chats that the browser keeps for this site, of any key, as text."""
    return page.evaluate(
        """() => new Promise((done) => {
            indexedDB.open("toolwire").onsuccess = ({ target }) => {
                const all = target.result.transaction("chats").objectStore("chats").getAll();
                all.onsuccess = () => done(JSON.stringify(all.result));
            };
        })"""
    )


def reload(page):
    """A script is quicker than any user, and than the disk. A read waits for the writes."""
    stored(page)
    page.reload()
