"""The fleet's figures, on a server that evicts nothing."""

from argparse import Namespace

import openai
import pytest

from benchmarks.fleet.live import run_fleets
from benchmarks.fleet.modelled import compare, measure


def test_the_least_is_far_below_what_the_prompts_add_up_to(hermes):
    figures = measure(hermes, "0.5", 20_000, seed=1, speed=100)
    assert 10_000 < figures["least_tokens"] < 40_000
    assert 0 < figures["worst_wait"] < figures["median_job"] <= figures["makespan"]


def test_a_running_server_that_hides_its_caches_size_is_refused(hermes):
    client = openai.OpenAI(base_url=hermes.base_url, api_key="unused", max_retries=0)
    args = Namespace(cache_tokens=None, scenario=["one-call"], seed=1, base_url="here")
    with pytest.raises(ValueError, match="pass --cache-tokens"):
        run_fleets(client, hermes.model, args)


def test_kept_results_are_compared_without_starting_a_server(tmp_path):
    kept = tmp_path / "kept.json"
    kept.write_text(
        """{"seed 1, 150000 tokens, speed 5": {
        "vllm": {"3": {"makespan": 800, "prefilled_tokens": 70, "least_tokens": 10}},
        "toolwire": {"3": {"makespan": 200, "prefilled_tokens": 15, "least_tokens": 10}}}}"""
    )
    chosen = {"scenario": ["3"], "fleet_server": ["toolwire"], "keep": kept}
    table = compare(Namespace(cache_tokens=None, seed=1, speed=5, **chosen))
    assert table.endswith("| 3 | toolwire, no drafts | 200 | 0.25 | 1.50 |")
