"""The speed benchmark's own logic. Nothing here is timed."""

import openai

from benchmarks.speed import material
from benchmarks.speed.compare import SERVERS
from benchmarks.speed.live import describe_prefill, run_agent
from benchmarks.speed.report import ROWS, table
from benchmarks.speed.workloads import Workloads, prefilled_again


def test_a_missed_target_is_printed_as_missed():
    figures = {server: dict.fromkeys(ROWS, 100.0) for server in SERVERS}
    figures["toolwire"] |= {"token_cpu": 150, "turn_cpu": 121, "prefilled_again": 3}
    rows = {line.split(" | ")[0][2:]: line for line in table("hermes", figures).splitlines()}
    assert rows[ROWS["token_cpu"].label].endswith("| 1.50 | 1.50 | ≤ 1.5 of Rust: met |")
    assert rows[ROWS["turn_cpu"].label].endswith("MISSED |")
    assert rows[ROWS["prefilled_again"].label].endswith("≤ 10%: met |")


def test_tokens_count_as_prefilled_again_unless_the_next_turn_finds_them_cached():
    first = {"total_tokens": 300, "completion_tokens": 200}
    assert prefilled_again([first, {"prompt_tokens_details": {"cached_tokens": 250}}]) == 25
    assert prefilled_again([first, {"prompt_tokens_details": None}]) == 150


def test_a_short_reply_is_reported_with_its_counts():
    first = {"total_tokens": 150, "completion_tokens": 20}
    second = {"prompt_tokens_details": {"cached_tokens": 128}}
    assert describe_prefill([first, second]).startswith("110%, or 22 a turn for 20 generated.")
    assert describe_prefill([first, {}]).startswith("unknown")


def test_respaced_turns_stay_in_the_kv_cache(hermes, qwen_xml):
    assert Workloads(hermes, "hermes").prefilled_again() < 10
    assert Workloads(qwen_xml, "qwen-xml").prefilled_again() < 10


def test_the_agent_runs_against_a_base_url(hermes):
    client = openai.OpenAI(base_url=hermes.base_url, api_key="dummy", max_retries=0)
    report = run_agent(client, "any", files=2, turns=2, max_tokens=50)
    assert "Turns that ended in a call: 0 of 3" in report
    assert "unknown" not in report


def test_no_two_files_are_alike():
    assert len({material.source_file(50) for _ in range(100)}) == 100
