"""Conversations stay on their data-parallel replica, and new ones spread."""

import json
import random
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit.client import as_message, tool
from tests.kit.server import running
from tests.models.prompt.helpers import TEMPLATES, TWO_TURNS, with_template
from toolwire.models.prefixes.replicas import Replicas
from toolwire.models.request.conversation import Message

HEADER = [2, 198, 1, 520, 9531, 198]  # The end of a message, and the start of the model's turn.
TOOLS = [tool("grep", path="string", pattern="string")]
SYSTEM = {"role": "system", "content": "You search this project for its users. " * 100}
CALL = json.dumps({"name": "grep", "arguments": {"path": ".", "pattern": "cat"}})
TURN = f"<think>\nSearch for it.\n</think>\n\n<tool_call>\n{CALL}\n</tool_call>"


def tokens(count, seed):
    return random.Random(seed).choices(range(1000, 50_000), k=count)


def rank_of(replicas, prompt, salt=None):
    with replicas.place(prompt, salt) as rank:
        return rank


@given(
    count=st.integers(2, 8),
    shared=st.integers(16, 9000),
    opening=st.integers(0, 16),
    turns=st.lists(st.tuples(st.integers(0, 11), st.integers(2, 5000)), max_size=30),
)
def test_conversations_spread_evenly_and_then_stay(count, shared, opening, turns):
    replicas, system, dropped = Replicas(count, 256), tokens(shared, "system"), [7] * opening
    histories, homes = {}, {}
    for seed, (conversation, length) in enumerate(turns):
        history = histories.get(conversation, system) + tokens(length, seed) + HEADER
        histories[conversation] = history
        rank = rank_of(replicas, history + dropped)
        assert rank == homes.setdefault(conversation, len(homes) % count)


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_vendor_template_spreads_first_turns_and_keeps_later_ones(name):
    model = with_template(TEMPLATES[name])
    system, _, *rest = TWO_TURNS.messages
    for options in {}, {"enable_thinking": False}:
        replicas = Replicas(8, 256, model.vocabulary.control.values())
        for turns in 0, 2, 4, 6:
            for home, task in enumerate(["1", "2", "10", "Dim the lamp."]):
                messages = [system, Message("user", task), *rest[:turns]]
                prompt = model.ids(replace(TWO_TURNS, messages=messages, template_options=options))
                assert rank_of(replicas, prompt) == home, (options, turns, task)


def test_a_history_rewritten_after_an_earlier_prompt_stays():
    replicas = Replicas(4, 256)
    first = tokens(3000, "question") + HEADER
    home = rank_of(replicas, first)
    assert rank_of(replicas, first + tokens(900, "with reasoning") + HEADER) == home
    assert rank_of(replicas, first + tokens(700, "without") + HEADER) == home


def test_prompts_that_differ_by_one_token_before_a_common_ending_spread():
    replicas, system, task = Replicas(4, 256), tokens(50_000, "system"), tokens(1500, "task")
    assert [rank_of(replicas, [*system, n, *task, *HEADER]) for n in range(4)] == [0, 1, 2, 3]


def test_the_same_prompt_under_another_salt_is_new():
    replicas, prompt = Replicas(2, 256), tokens(100, "same")
    assert [rank_of(replicas, prompt, salt) for salt in "abba"] == [0, 1, 1, 0]


@pytest.mark.parametrize("length", [0, 1, 15])
def test_tiny_prompts_take_turns(length):
    replicas = Replicas(2, 256)
    assert [rank_of(replicas, [5] * length) for _ in range(4)] == [0, 1, 0, 1]


@pytest.mark.parametrize(("batch_size", "stays"), [(256, 8), (2, 2)])
def test_a_conversation_leaves_an_overloaded_replica_for_good(batch_size, stays):
    replicas, prompt = Replicas(2, batch_size), tokens(500, "busy") + HEADER
    with ExitStack() as held:
        ranks = [held.enter_context(replicas.place(prompt, None)) for _ in range(stays + 1)]
    assert ranks == [0] * stays + [1]
    assert rank_of(replicas, prompt + tokens(50, "next") + HEADER) == 1


def test_a_failed_request_is_no_longer_load():
    replicas, prompt = Replicas(2, 1), tokens(100, "fails")
    with pytest.raises(RuntimeError), replicas.place(prompt, None):
        raise RuntimeError
    assert rank_of(replicas, prompt) == 0


class CountedPrompt(list):
    reads = 0

    def __getitem__(self, where):
        part = super().__getitem__(where)
        self.reads += len(part)
        return part


def test_a_long_prompt_is_placed_by_a_small_part_of_it():
    replicas, history = Replicas(2, 256), tokens(1_000_000, "long") + HEADER
    for ids in history, history + tokens(3000, "more") + HEADER:
        prompt = CountedPrompt(ids)
        assert rank_of(replicas, prompt) == 0
        assert 0 < prompt.reads < 10_000


@pytest.fixture(scope="module")
def pair(stand_in):
    # Without worker processes of their own, the replicas start sooner.
    flags = "--data-parallel-size", "2", "--distributed-executor-backend", "uni"
    with running(stand_in("hermes"), *flags, env={"VLLM_HOST_IP": "127.0.0.1"}) as server:
        yield server


def ask(server, messages, **options):
    """The reply, and the replica whose own metrics counted its prompt."""

    def counts():
        return [server.metric("vllm:prompt_tokens_total", engine=str(rank)) for rank in (0, 1)]

    before = counts()
    reply = server.chat(messages=messages, tools=TOOLS, **options)
    assert reply.finish == "tool_calls", reply
    (rank,) = [rank for rank, count in enumerate(counts()) if count > before[rank]]
    return reply, rank


@pytest.mark.parametrize("thinking", [True, False])
def test_two_replicas_share_the_conversations_and_keep_their_caches(pair, thinking):
    cue = pair.cue(TURN if thinking else TURN.partition("</think>\n\n")[2])
    options = {"chat_template_kwargs": {"enable_thinking": thinking}}
    tasks = [f"{cue} Task {n}: {'find every cat. ' * 50}" for n in range(6)]
    conversations = [[SYSTEM, {"role": "user", "content": task}] for task in tasks]
    first = [ask(pair, messages, **options) for messages in conversations]
    assert Counter(rank for _, rank in first) == {0: 3, 1: 3}
    for n in 0, 2, 5, 3, 4, 1:  # Not in turn, so that taking turns cannot pass.
        (earlier, home), messages = first[n], conversations[n]
        result = {"role": "tool", "tool_call_id": earlier.calls[0]["id"], "content": "cat " * 200}
        messages += [as_message(earlier), result]
        reply, rank = ask(pair, messages, stream=True, **options)
        assert rank == home
        cached = reply.usage["prompt_tokens_details"]["cached_tokens"]
        assert cached > earlier.usage["prompt_tokens"] - 80  # Less a block, and the opening.
        messages += [as_message(reply), result | {"tool_call_id": reply.calls[0]["id"]}]
        assert ask(pair, [*messages, {"role": "user", "content": "Again."}], **options)[1] == home
