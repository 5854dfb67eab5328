"""The speed benchmark's own logic. Nothing here is timed."""

import asyncio

import aiohttp
import openai

from benchmarks import unseen
from benchmarks.hostile.clients import HangingHost, Hostile
from benchmarks.soak import hostile
from benchmarks.speed import bystander, fairness, grammar_load, material
from benchmarks.speed.compare import GROUPS
from benchmarks.speed.figures import Over, Row
from benchmarks.speed.live import describe_prefill, run_agent
from benchmarks.speed.report import table
from benchmarks.speed.servers import Subject
from benchmarks.speed.workloads import Workloads, prefilled_again


def printed(name, servers=None, **changes):
    """Each row's cells, where every figure is 100 but for those given by server."""
    group = GROUPS[name]
    figures = {
        server: dict.fromkeys(group.rows, 100.0) | changes.get(server.replace("-", "_"), {})
        for server in servers or group.servers
    }
    lines = table(group.rows, group.peer, {"hermes": figures}).splitlines()[2:]
    return {row: line[2:-2].split(" | ")[1:] for row, line in zip(group.rows, lines, strict=True)}


def test_a_cell_has_the_figure_of_each_family():
    families = {
        "qwen-xml": {"toolwire": {"cpu": 30}, "rust": {"cpu": 20}, "python": {}},
        "hermes": {"toolwire": {"cpu": 1500}, "rust": {"cpu": 3000}, "python": {}},
    }
    assert table({"cpu": Row("CPU", "{:,.0f} ms")}, "rust", families).splitlines() == [
        "| `qwen-xml` / `hermes` | toolwire | vLLM Rust | vLLM Python | Of vLLM Rust |",
        "|---|---|---|---|---|",
        "| CPU | 30 / 1,500 ms | 20 / 3,000 ms |  | 1.50 / 0.50 |",
    ]


def test_grammar_ratios_refer_to_the_peer_with_grammars_and_need_it():
    assert printed("grammars", rust_grammars={"new_200": 400})["new_200"][-1] == "0.25"
    assert printed("grammars", ["toolwire", "rust"])["new_200"] == ["100 ms", "100 ms"]
    assert printed("grammars", ["rust-grammars"])["new_200"] == ["100 ms"]


def test_a_wait_that_was_broken_off_is_printed_as_a_bound():
    waits = {
        "alone": fairness.longest_wait([0, 1], 31),
        "tools_gap": fairness.longest_wait([0, 2], 3),
    }
    rows = printed("fairness", rust_grammars=waits)
    assert rows["alone"][2:4] == ["over 30,000 ms", "under 0.003"]
    assert rows["tools_gap"][2:4] == ["2,000 ms", "0.05"]
    assert printed("fairness", toolwire={"alone": Over(30_000)})["alone"][3] == "over 300.00"


def test_calls_to_unseen_tools_arrive_as_they_were_scripted(hermes, qwen_xml):
    tools = unseen.tools(6)  # The last has every kind of argument.
    for subject in Subject(hermes, "hermes"), Subject(qwen_xml, "qwen-xml"):
        assert grammar_load.call_ms(subject, tools, unseen.call_to(tools[-1])) > 0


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
    assert Workloads(Subject(hermes, "hermes")).prefilled_again() < 10
    assert Workloads(Subject(qwen_xml, "qwen-xml")).prefilled_again() < 10


def test_the_agent_runs_against_a_base_url(hermes):
    client = openai.OpenAI(base_url=hermes.base_url, api_key="dummy", max_retries=0)
    report = run_agent(client, "any", files=2, turns=2, max_tokens=50)
    assert "Turns that ended in a call: 0 of 3" in report
    assert "unknown" not in report


def test_no_two_files_are_alike():
    assert len({material.source_file(50) for _ in range(100)}) == 100


def test_the_soak_and_the_benchmark_run_every_hostile_client():
    acts = {name for name in vars(Hostile) if not name.startswith("_")}
    assert set(hostile.PAUSES) == acts
    assert {case.act.__name__ for case in bystander.CASES.values() if case.at_once} == acts


def test_the_quick_hostile_clients_get_their_right_replies(hermes):
    async def run():
        async with aiohttp.ClientSession() as session:
            client = Hostile(hermes, session, "dummy", HangingHost())
            for name in "nested_repeats", "long_repeats", "foreign_id", "small_tool":
                await getattr(client, name)()  # It raises for any other reply.

    asyncio.run(run())
