"""Whole fleets in virtual time, beside the same engine with no policy in front of it."""

from dataclasses import replace

import pytest

from benchmarks.fleet.plans import Job, Turn, plan
from tests.models.scheduling.simulation import Simulation, agents, new_policy

SIZE, MAX_HOLD = 100_000, 120


def fleet(pressure, seed=7, mix="agents", **fields):
    return agents(plan(pressure * SIZE, seed, mix), **fields)


def both(new_fleet, told=SIZE, offloads=False, **engine):
    policy = new_policy(told, MAX_HOLD, offloads)
    return Simulation(new_fleet(), SIZE, **engine), Simulation(new_fleet(), SIZE, policy, **engine)


@pytest.mark.parametrize(("seed", "mix"), [(7, "agents"), (8, "agents"), (9, "slow-tools")])
def test_a_crowd_keeps_its_caches_and_nobody_starves(seed, mix):
    plain, ours = both(lambda: fleet(3, seed, mix))
    assert ours.now < 0.65 * plain.now
    assert ours.prefilled < 2.2 * ours.least < plain.prefilled / 2
    assert ours.question_wait < 5 < plain.question_wait
    assert ours.worst_wait < MAX_HOLD + 15


@pytest.mark.parametrize("shared", [2816, 30_000])
def test_nothing_is_held_without_pressure_however_long_the_shared_prompt(shared):
    plain, ours = both(lambda: fleet(0.3, shared=shared))
    assert (ours.held_turns, ours.now) == (0, plain.now)


@pytest.mark.parametrize(
    "jobs",
    [
        plan(3 * SIZE, 7, "one-call"),
        [Job(seed, [Turn(seed / 20, 4000, 800)], False) for seed in range(60)],
    ],
    ids=["calls that nobody answers", "long answers"],
)
def test_no_room_is_kept_for_those_who_never_come_back(jobs):
    plain, ours = both(lambda: agents(jobs))
    assert ours.now < 1.12 * plain.now


def test_conversations_that_make_no_calls_are_learnt_to_come_back():
    plain, ours = both(lambda: fleet(3, calls=False))
    assert ours.now < 0.65 * plain.now


def test_keys_share_the_engine_equally_whatever_they_bring():
    job = Job(0, [Turn(0, 9000, 100), *[Turn(0.2, 50, 100)] * 12], False)

    def bringing(count, key):
        return agents([replace(job, seed=100 * key + n) for n in range(count)], key=key)

    def share_of_the_smaller(run):
        end = min(max(a.ends[-1] for a in run.fleet if a.key == key) for key in (0, 1))
        keys = [a.key for a in run.fleet for ended in a.ends if ended <= end]
        return sum(keys) / len(keys)

    plain, ours = both(lambda: bringing(30, 0) + bringing(6, 1))
    assert share_of_the_smaller(plain) < 0.2 and 0.4 < share_of_the_smaller(ours) < 0.6


@pytest.mark.parametrize("weight", [1 / 3, 3])
def test_keys_share_a_crowded_engine_by_their_weights(weight):
    job = Job(0, [Turn(0, 9000, 100), *[Turn(0.2, 50, 100)] * 12], False)
    teams = [
        agents([replace(job, seed=100 * key + n) for n in range(30)], key=key, weight=own)
        for key, own in enumerate([1, weight])
    ]
    Simulation(teams[0] + teams[1], SIZE, new_policy(SIZE, max_hold=1000))  # Or all fall due.
    end = min(max(agent.ends[-1] for agent in team) for team in teams)
    turns = [sum(ended <= end for agent in team for ended in agent.ends) for team in teams]
    assert 1 / 1.5 < turns[1] / turns[0] / weight < 1.5


def test_priority_goes_first_within_a_key_and_takes_nothing_from_others():
    def worst_wait(key):
        late = [
            replace(job, turns=[Turn(30, 5000, 60), *job.turns[1:]]) for job in plan(1, 3, "agents")
        ]
        crowd, urgent = (
            fleet(3, priority=0 if key is None else -9),
            agents(late, priority=-1, key=key or 0),
        )
        Simulation(crowd + urgent, SIZE, new_policy(SIZE))
        return max(urgent[0].waits)

    assert max(worst_wait(None), worst_wait(1)) < 15 < 60 < worst_wait(0)


@pytest.mark.parametrize("is_told", [True, False])
def test_what_can_be_reloaded_is_not_held_back(is_told):
    plain, ours = both(lambda: fleet(3), offloads=is_told, host=10 * SIZE)
    assert ours.now < (1.08 if is_told else 1.15) * plain.now
    assert ours.worst_wait < (2 * plain.worst_wait if is_told else MAX_HOLD)


@pytest.mark.parametrize(
    "case",
    [{"told": 2 * SIZE}, {"offloads": True, "host": SIZE}],
    ids=["half the stated size, as with windows", "offloading to too little memory"],
)
def test_a_cache_that_keeps_less_than_stated_is_learnt(case):
    plain, ours = both(lambda: fleet(3), **case)
    assert ours.now < 0.7 * plain.now


def test_room_is_left_for_clients_that_it_cannot_see():
    plain, ours = both(lambda: fleet(2.5) + fleet(0.3, seed=1, is_unseen=True))
    assert ours.now < 0.7 * plain.now


@pytest.mark.parametrize("every", [1, 2])
def test_misses_that_no_holding_prevents_do_not_throttle_the_engine(every):
    plain, ours = both(lambda: fleet(1.5, loses_every=every))
    assert ours.now < 1.1 * plain.now
