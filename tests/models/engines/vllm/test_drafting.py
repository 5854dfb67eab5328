"""The default drafter, on vLLM's real scheduler and configuration."""

import json
import logging
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.agent.scripts import says_call
from tests.kit.client import tool
from tests.server.dialects.kit import post
from tests.server.helpers import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="vLLM is installed only on Linux")

TEXT = "The quick brown fox jumps over the lazy dog, and then it rests. " * 12
DRAFTED, ACCEPTED = (f"vllm:spec_decode_num_{name}_tokens_total" for name in ("draft", "accepted"))


def counted(server, ask):
    """The reply, and how many tokens were drafted and accepted for it."""
    before = [server.metric(name) for name in (DRAFTED, ACCEPTED)]
    reply = ask()
    return reply, server.metric(DRAFTED) - before[0], server.metric(ACCEPTED) - before[1]


def write(server, text=TEXT, **body):
    messages = [{"role": "user", "content": server.cue(says_call("write", text=text))}]
    tools = [tool("write", text="string")]
    reply = server.chat(messages=messages, tools=tools, reasoning_effort="none", **body)
    assert [json.loads(call["arguments"]) for call in reply.calls] == [{"text": text}]
    return reply


def test_a_call_that_repeats_itself_is_drafted_under_its_grammar(on_vllm):
    assert "Drafts are on, as this is a dense attention model" in on_vllm.log()
    reply, drafted, accepted = counted(on_vllm, lambda: write(on_vllm, TEXT * 3))
    assert accepted > 0.4 * reply.usage["completion_tokens"]
    logged = f"drafted_tokens={drafted:.0f} accepted_drafts={accepted:.0f}"
    wait_until(lambda: logged in on_vllm.log(), 10)


def test_a_seeded_sample_is_not_drafted(on_vllm):
    _, drafted, _ = counted(on_vllm, lambda: write(on_vllm, seed=1, temperature=0.7))
    assert not drafted


def test_drafts_pause_while_none_is_right_and_then_return(on_vllm):
    tokens = random.Random(0).sample(range(1000, 40_000), 900)
    body = {"prompt": on_vllm.cue(tokens=tokens), "max_tokens": len(tokens)}
    _, drafted, accepted = counted(on_vllm, lambda: post(on_vllm, "/v1/completions", body))
    assert not accepted and drafted < 8 * len(tokens) / 3
    reply, _, accepted = counted(on_vllm, lambda: write(on_vllm, TEXT * 3))
    assert accepted > 0.4 * reply.usage["completion_tokens"]


def test_replies_are_the_same_while_the_drafts_change_their_length(on_vllm):
    def ask(number):
        write(on_vllm, f"{number} {TEXT[: 9 * number]}.", seed=number if number % 5 == 0 else None)

    with ThreadPoolExecutor(70) as threads:
        list(threads.map(ask, range(70)))


@pytest.fixture
def chosen(stand_in, caplog, monkeypatch):
    """chosen(FLAGS): the drafter that is added, and what the start says."""
    from toolwire.models.engines.vllm import configuration, cores, drafting

    def choose(flags, choice="auto"):
        first, second = (
            cores._read_flags(str(stand_in("hermes")), flags.split(), []) for _ in range(2)
        )
        plain = configuration.configure(first, [])
        monkeypatch.setattr(configuration.logger, "handlers", [caplog.handler])
        with caplog.at_level(logging.INFO, configuration.logger.name):
            config = drafting.with_drafts(choice, second, [], plain)
        return config and config.speculative_config, caplog.messages[-1]

    return choose


MIXTURE = '--hf-overrides {"num_local_experts":8}'


@pytest.mark.parametrize(
    ("flags", "choice", "said"),
    [
        ("", "off", "--drafts off was given"),
        ("-sc.method ngram --spec-tokens 2", "on", "come from ngram"),
        (MIXTURE, "auto", "mixture of experts"),
        ("--enable-lora", "auto", "LoRA"),
        ("--max-num-seqs 2048", "auto", "2.0 GiB"),
        ("-dp 2 -dpl 1", "on", "each node"),
        ("--enable-lora --max-num-batched-tokens 1024", "on", "vLLM refuses them"),
    ],
)
def test_the_start_says_why_it_adds_no_drafter(chosen, flags, choice, said):
    added, line = chosen(flags, choice)
    assert added is None and said in line


@pytest.mark.parametrize(("flags", "choice"), [("", "auto"), (MIXTURE, "on")])
def test_the_drafter_keeps_no_replies_and_ends_under_load(chosen, flags, choice):
    added, line = chosen(flags, choice)
    assert (added.method, added.suffix_decoding_corpus_tokens) == ("suffix", 0)
    assert added.num_speculative_tokens_per_batch_size[-1][-1] == 0
    assert "Drafts are on" in line
