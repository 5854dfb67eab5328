"""What a fleet of agents will read, write and wait for. Sizes are tokens, and times seconds."""

import itertools
import math
import random
import statistics
from dataclasses import dataclass

SYSTEM_TOKENS = 1500  # The tools add about as much again.
TURN_MARKUP_TOKENS = 70
QUESTION_TOKENS, QUESTION_SECONDS = 150, 5
_ARRIVAL_SECONDS, _LEAVING_ONE_IN = 10, 7
MIXES = {
    "agents": "tool loops of 9 to 17 turns",
    "slow-tools": "the same, with pauses four times as long",
    "one-call": "each makes one call and leaves, so keeping its cache gains nothing",
}


@dataclass(frozen=True)
class Turn:
    pause: float
    """Before it: a tool's run, or the agent's arrival."""
    read: int
    """The task, or a tool's result."""
    written: int


@dataclass(frozen=True)
class Job:
    seed: int
    turns: list[Turn]
    leaves: bool
    """It ends on a call whose result never comes, and not on an answer."""

    def mean_context(self) -> float:
        """Without the shared prompt."""
        sizes = (turn.read + turn.written + TURN_MARKUP_TOKENS for turn in self.turns)
        return statistics.mean(itertools.accumulate(sizes))


def plan(tokens: float, seed: int, mix: str) -> list[Job]:
    """As many jobs as bring the sum of their mean contexts nearest to `tokens`."""
    chance = random.Random(seed)
    jobs: list[Job] = []

    def spread(median: float, sigma: float, most: float) -> float:
        return min(most, chance.lognormvariate(math.log(median), sigma))

    while True:
        leaves = mix == "one-call" or len(jobs) % _LEAVING_ONE_IN == 3
        later = 0 if mix == "one-call" else chance.randint(*(2, 8) if leaves else (8, 16))
        turns = [Turn(chance.uniform(0, _ARRIVAL_SECONDS), chance.randint(2000, 8000), 60)]
        for _ in range(later):
            pause = spread(0.5, 1.5, 30) * (4 if mix == "slow-tools" else 1)
            turns.append(Turn(pause, int(spread(900, 0.9, 6000)), int(spread(50, 0.9, 500))))
        job = Job(chance.randrange(1 << 30), turns, leaves)
        if jobs and tokens < job.mean_context() / 2:
            return jobs
        jobs.append(job)
        tokens -= job.mean_context()
