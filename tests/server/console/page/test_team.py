"""Several models, named keys, and records of each kind."""

import json
import re

from playwright.sync_api import expect

from tests.kit.documents import FILLED_FORM
from tests.server.console.kit import KEY, OTHER_KEY, get
from tests.server.console.page.kit import (
    NARROW,
    box,
    copied,
    fits_the_window,
    give_key,
    paste,
    press,
    report_of,
    say,
    stored,
    to_playground,
)
from tests.server.console.team import (
    LOSING_SEED,
    NAMES,
    SECRET,
    long_history,
    record_of,
    states,
    tool_loop,
    with_file,
)
from tests.server.helpers import wait_until


def enter(page, team, key, screen):
    page.goto(f"{team.url}/console#/{screen}")
    give_key(page, key)


def show(page, record):
    page.evaluate("name => location.hash = `#/requests/${name}`", record["record"])
    expect(box(page, "Request")).to_contain_text(record["id"])
    return box(page, "Request")


def test_each_model_has_its_state_its_cache_and_its_set_ups(page, team):
    enter(page, team, KEY, "overview")
    bar, fate = page.locator(".bar").get_by_role("status"), team.fates["helper"]
    helper, clients = box(page, "Models").get_by_label("helper"), box(page, "Connect a client")
    expect(box(page, "Models").get_by_label("embedder")).to_contain_text("EmbeddingsReady")
    expect(box(page, "KV cache of helper")).to_contain_text("Nobody waits")
    expect(clients).to_contain_text('model="coder"')
    box(page, "Model").select_option("embedder")
    expect(clients).to_contain_text('embeddings.create(model="embedder"')
    box(page, "Model").select_option("helper")
    expect(box(page, "Tool format")).to_contain_text("llama")
    try:
        fate.may_load.clear()
        fate.is_dead = True
        expect(helper).to_contain_text("RestartingThe engine has died")
        fate.failure = "the weights do not fit"
        fate.may_load.set()
        expect(helper).to_contain_text("FailedThe weights do not fit")
        expect(bar).to_have_text("2 of 3 ready")
        expect(clients).to_contain_text('model="helper"')
        page.set_viewport_size(NARROW)
        assert fits_the_window(page)
        to_playground(page)
        expect(box(page, "Model")).to_contain_text("helper (failed)")
    finally:
        fate.failure = None
        fate.may_load.set()
        wait_until(lambda: states(team)["helper"] == "ready")


def test_a_chat_keeps_its_model_and_follows_its_name(page, team):
    enter(page, team, KEY, "playground")
    choice, reply = page.get_by_role("combobox", name="Model"), page.get_by_role("article").last
    choice.select_option("helper")
    page.get_by_role("button", name="One call").click()
    say(page, f"A private question {team.cue('First.', 'Second.')}")
    expect(reply).to_contain_text(re.compile("First.*helper"))
    press(page, "Retry")
    expect(reply).to_contain_text(re.compile("Second.*helper"))
    box(page, "Tools").fill(json.dumps(tool_loop(team)["tools"]))
    press(page, "Copy as code")
    expect(page.locator(".remarks").first).to_contain_text("has no MCP servers")
    expect(page.get_by_role("dialog")).to_have_count(0)

    stored(page)
    team.keys.write_text(NAMES.replace(KEY, "dummy-rotated"))
    try:
        give_key(page, "dummy-rotated")
        expect(page.get_by_role("article").first).to_contain_text("A private question")
    finally:
        team.keys.write_text(NAMES)
        wait_until(lambda: get(team, "/console/status", KEY)[0] == 200)
    give_key(page, OTHER_KEY)
    expect(page.get_by_text("Try the model with tools")).to_be_visible()
    assert "private" not in page.content() and "coder" not in page.content()


def test_records_of_each_kind_are_shown_reported_and_opened(page, team):
    enter(page, team, KEY, "requests")
    shown = show(page, loop := record_of(team, tool_loop(team)))
    expect(box(page, "Round 2")).to_contain_text(re.compile(r"in · \d+ cached.*4173.*moon", re.S))
    expect(box(page, "The server's tool shop__order")).to_contain_text(
        re.compile("Failed.*moon.*not for sale", re.S)
    )
    expect(box(page, "Time")).to_contain_text(re.compile("server's tools.*18 of 24 drafted"))
    expect(box(page, "Cache in the first round")).to_be_visible()
    report = report_of(page, loop)
    assert SECRET not in report and json.loads(report)["request"]["steps"] == loop["steps"]

    compacting = [{"type": "compaction", "compact_threshold": 2000}]
    moving = {"model": "coder", "input": team.cue("On and on.", goes_on=True), "seed": LOSING_SEED}
    for body, text in (
        (long_history(team, 14, truncation="auto"), r"Truncated\. .*first \d+ rounds"),
        (long_history(team, 8, context_management=compacting), "a summary.*Compacted.*Round 2"),
        (moving, "another went on"),
    ):
        expect(show(page, record_of(team, body))).to_contain_text(re.compile(text, re.S))
    pooled = record_of(team, {"model": "embedder", "input": "A cat."}, "/v1/embeddings")
    pooled_report = report_of(page, pooled)
    expect(shown).to_contain_text(re.compile("Embeddings request.*not recorded.*and compute"))
    assert json.loads(pooled_report)["server"]["names"] == ["embedder"]

    filed = report_of(page, record_of(team, with_file(FILLED_FORM)))
    assert json.loads(filed)["server"]["format"]["name"].startswith("llama")
    page.get_by_role("tab", name="Body").click()
    for branch in "content: 2 items", "0: menu.pdf":
        page.locator("summary", has_text=branch).click()
    expect(shown).to_contain_text(f"file_data: A file, {len(FILLED_FORM)} bytes")
    press(page, "Open in playground")
    expect(page.get_by_role("article")).to_contain_text(f"File menu.pdf, {len(FILLED_FORM)} bytes")
    expect(page.get_by_role("combobox", name="Model")).to_have_value("helper")

    paste(page, report)
    expect(page.get_by_role("note")).to_contain_text("the first round")
    expect(box(page, "Tools")).to_have_value(re.compile("shop__stock"))
    press(page, "Copy as code")
    assert SECRET not in (code := copied(page)) and '"model": "coder"' in code
    press(page, "Close")
    for text, cause in (
        (pooled_report, "only chats"),
        (report.replace('"version": 2', '"version": 3', 1), "A newer toolwire"),
    ):
        paste(page, text)
        expect(page.get_by_role("dialog")).to_contain_text(cause)
        press(page, "Close")
