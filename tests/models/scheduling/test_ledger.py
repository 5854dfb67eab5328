"""Who counts for which tokens, and what holds after any order of events."""

import random

import numpy
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import CensoredData, ecdf

from tests.models.scheduling.simulation import new_policy, turn_of
from toolwire.models.ids import packed
from toolwire.models.scheduling.ledger import CHUNK_TOKENS, ROWS, chunk_hashes
from toolwire.models.scheduling.pauses import chances
from toolwire.models.scheduling.policy import Turn


def piece(name):
    return random.Random(name).choices(range(150_000), k=CHUNK_TOKENS)


def turn(names, marks=()):
    """A chunk for each name, and 10 tokens more."""
    ids = packed([*(token for name in names for token in piece(name)), *range(10)])
    return Turn(chunk_hashes(ids, marks), len(ids))


@given(st.lists(st.text("ab", max_size=6), max_size=12))
def test_running_turns_count_each_beginning_once(prompts):
    policy = new_policy(10**6)
    for prompt in prompts:
        policy.arrive(turn(prompt), 1)
    distinct = {prompt[: end + 1] for prompt in prompts for end in range(len(prompt))}
    assert policy.use(0).running == len(distinct) * CHUNK_TOKENS + 10 * len(prompts)


def test_another_salt_or_image_is_shared_only_up_to_where_it_stands():
    policy = new_policy(10**6)
    for marks in [], [(0, 5)], [(2 * CHUNK_TOKENS + 1, 5)], [(9 * CHUNK_TOKENS, 5)]:
        policy.arrive(turn("abc", marks), 1)
    assert policy.use(0).running == (3 + 3 + 1 + 0) * CHUNK_TOKENS + 40


def test_prompts_that_differ_only_in_the_order_of_tokens_share_nothing():
    one, other = (
        chunk_hashes(packed([*start, *range(999)]), ()) for start in ([1, 0, 4], [4, 0, 1])
    )
    assert not set(one) & set(other)


def crowded():
    """A turn fills most of the cache and has written its first token."""
    policy = new_policy(10_000)
    policy.grow(row := policy.arrive(turn_of(0, 6000), 1), 1)
    return policy, row


def test_a_conversation_whose_last_message_is_replaced_keeps_its_place():
    policy = new_policy(40 * CHUNK_TOKENS)
    policy.grow(first := policy.arrive(turn([*range(20), "reminder"]), 1), 1)
    other = policy.arrive(turn(range(100, 120)), 1)
    policy.end(first, True, 0, 2)
    assert not policy.is_held(policy.arrive(turn([*range(22), "another"]), 2.1))
    assert policy.is_held(other)


def test_a_retry_has_the_place_of_the_request_that_was_given_up():
    policy, running = crowded()
    first, second = (policy.arrive(turn_of(name, 6000), name) for name in (2, 3))
    policy.abandon(first, 4)
    again = policy.arrive(turn_of(2, 6000), 5)
    policy.abandon(running, 6)
    policy.admit(6)
    assert (policy.is_held(again), policy.is_held(second)) == (False, True)


def test_a_flood_of_short_turns_takes_only_what_is_kept_for_them():
    policy, _ = crowded()
    policy.arrive(turn_of(1, 6000), 1)
    rows = [policy.arrive(turn_of(name, 400), 2) for name in range(2, 12)]
    assert [policy.is_held(row) for row in rows] == [False] * 2 + [True] * 8


def test_turns_beyond_the_ledger_pass_and_ended_ones_make_way():
    policy = new_policy(10**9)
    rows = [policy.arrive(turn_of(0, 10), 1) for _ in range(ROWS + 1)]
    assert rows.pop() is None and len(set(rows)) == ROWS
    policy.end(rows[5], False, 0, 2)
    assert policy.arrive(turn_of(0, 10), 3) == rows[5]


EVENTS = st.tuples(
    st.sampled_from(["arrive", "arrive", "end", "abandon"]),
    st.integers(0, 5),
    st.integers(1, 15_000),
    st.sampled_from([0, 0.1, 5, 50]),
)


@given(st.lists(EVENTS, max_size=40), st.booleans())
def test_no_turn_waits_too_long_or_for_an_idle_engine_and_none_leaks(events, offloads):
    policy, now, arrived = new_policy(10_000, 60, offloads), 1, {}
    for kind, name, tokens, seconds in events:
        now += seconds
        if kind == "arrive":
            new = turn_of(name, tokens, 256, key=name % 2, priority=name // 3)
            arrived[policy.arrive(new, now)] = now
        elif arrived:
            del arrived[row := [*arrived][name % len(arrived)]]
            if kind == "end" and not policy.is_held(row):
                policy.end(row, name % 2, tokens, now)
            else:
                policy.abandon(row, now)
        with numpy.errstate(all="raise"):
            policy.admit(now)
        held = [since for row, since in arrived.items() if policy.is_held(row)]
        assert all(now - since < 60 for since in held)
        assert len(held) == policy.use(0).held and (not held or len(held) < len(arrived))
    for row in arrived:
        policy.abandon(row, now)
    assert policy.use(0).running == policy.use(0).held == 0


PAUSES = st.lists(st.integers(1, 500), min_size=2, max_size=30, unique=True)


@given(PAUSES, st.integers(1, 29), st.integers(0, 500))
def test_the_chance_of_a_return_is_that_of_scipys_estimate(pauses, split, within):
    ended, lasting = numpy.array(pauses[:split], float), numpy.array(pauses[split:], float)
    theirs = ecdf(CensoredData(ended, right=lasting)).cdf.evaluate(within + 0.5)
    assert abs(chances(ended, lasting, numpy.zeros(1), within + 0.5)[0] - theirs) < 0.002
