"""Conversations stay on their data-parallel replica, and new ones spread."""

import random
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.prompt.helpers import TWO_TURNS
from toolwire.models.encoding.index import PrefixIndex, id_hashes, message_hashes
from toolwire.models.ids import packed
from toolwire.models.request.conversation import Message
from toolwire.models.request.request import Scope
from toolwire.models.request.trace import Trace
from toolwire.models.scheduling.replicas import Replicas

HEADER = [2, 198, 1, 520, 9531, 198]  # The end of a message, and the start of the model's turn.


def tokens(count, seed):
    return random.Random(seed).choices(range(1000, 50_000), k=count)


class Balancer:
    """Takes a conversation's messages, or the ids of a plain prompt."""

    def __init__(self, count, batch_size=256):
        self._index = PrefixIndex(0, 0)
        self._replicas = Replicas(self._index, count, batch_size)

    def find(self, prompt, salt=""):
        is_plain = not (prompt and isinstance(prompt[0], Message))
        hashes = id_hashes(packed(prompt)) if is_plain else message_hashes(prompt)
        return self._index.find(Scope(salt=salt), hashes)

    def place(self, prefix):
        return self._replicas.place(prefix, Trace())

    def rank_of(self, prompt, salt=""):
        with self.place(self.find(prompt, salt)) as rank:
            return rank


@given(
    count=st.integers(2, 8),
    shared=st.integers(16, 9000),
    opening=st.integers(0, 8),
    turns=st.lists(st.tuples(st.integers(0, 11), st.integers(24, 5000)), max_size=30),
)
def test_plain_conversations_spread_evenly_and_then_stay(count, shared, opening, turns):
    balancer, system, dropped = Balancer(count), tokens(shared, "system"), [7] * opening
    histories, homes = {}, {}
    for seed, (conversation, length) in enumerate(turns):
        history = histories.get(conversation, system) + tokens(length, seed) + HEADER
        histories[conversation] = history
        rank = balancer.rank_of(history + dropped)
        assert rank == homes.setdefault(conversation, len(homes) % count)


def test_first_turns_spread_and_later_ones_stay():
    balancer, (system, _, *rest) = Balancer(8), TWO_TURNS.messages
    for turns in 0, 2, 4, 6:
        for home, task in enumerate(["1", "2", "10", "Dim the lamp."]):
            assert balancer.rank_of([system, Message("user", task), *rest[:turns]]) == home


def test_a_history_rewritten_after_an_earlier_prompt_stays():
    balancer, first = Balancer(4), [Message("user", "Why?")]
    home = balancer.rank_of(first)
    for answer in "With reasoning.", "Without.":
        assert balancer.rank_of([*first, Message("assistant", answer), *first]) == home


def test_a_prefilled_turn_and_its_sequel_stay_together():
    balancer, first = Balancer(4), [Message("user", "Why?")]
    home = balancer.rank_of([*first, Message("assistant", "Be")])
    assert balancer.rank_of([*first, Message("assistant", "Because."), *first]) == home


def test_a_request_of_only_the_system_prompt_binds_no_conversation():
    balancer, system = Balancer(4), Message("system", "Be brief.")
    prompts = [[system], *([system, Message("user", task)] for task in "abc")]
    assert list(map(balancer.rank_of, prompts)) == [0, 1, 2, 3]


def test_equal_prompts_that_are_prepared_together_go_to_one_replica():
    balancer, ranks = Balancer(4), []
    for prefix in [balancer.find([Message("user", "Why?")]) for _ in range(3)]:
        with balancer.place(prefix) as rank:
            ranks.append(rank)
    assert ranks == [0, 0, 0]


def test_prompts_that_differ_by_one_token_before_a_common_ending_spread():
    balancer, system, task = Balancer(4), tokens(50_000, "system"), tokens(1500, "task")
    assert [balancer.rank_of([*system, n, *task, *HEADER]) for n in range(4)] == [0, 1, 2, 3]


def test_the_same_prompt_under_another_salt_is_new():
    balancer, prompt = Balancer(2), tokens(100, "same")
    assert [balancer.rank_of(prompt, salt) for salt in "abba"] == [0, 1, 1, 0]


@pytest.mark.parametrize("length", [1, 15])
def test_tiny_prompts_take_turns(length):
    balancer = Balancer(2)
    assert [balancer.rank_of([n] * length) for n in range(4)] == [0, 1, 0, 1]


@pytest.mark.parametrize(("batch_size", "stays"), [(256, 8), (2, 2)])
def test_a_conversation_leaves_an_overloaded_replica_for_good(batch_size, stays):
    balancer, prompt = Balancer(2, batch_size), tokens(500, "busy") + HEADER
    with ExitStack() as held:
        ranks = [
            held.enter_context(balancer.place(balancer.find(prompt))) for _ in range(stays + 1)
        ]
    assert ranks == [0] * stays + [1]
    assert balancer.rank_of(prompt + tokens(50, "next") + HEADER) == 1


def test_a_failed_request_is_no_longer_load():
    balancer, prompt = Balancer(2, 1), tokens(100, "fails")
    with pytest.raises(RuntimeError), balancer.place(balancer.find(prompt)):
        raise RuntimeError
    assert balancer.rank_of(prompt) == 0
