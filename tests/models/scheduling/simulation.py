"""A fleet on vLLM's scheduler, its prefix cache and a GPU's costs, all in virtual time."""

import heapq
import itertools
from collections import deque
from dataclasses import dataclass, field

import numpy

from benchmarks.fleet.plans import QUESTION_SECONDS, Job, Turn
from toolwire.models.scheduling import policy as scheduling
from toolwire.models.scheduling.ledger import CHUNK_TOKENS, Ledger

STEP, TOKEN, READ, PAIR, RELOAD = 12e-3, 80e-6, 100e-9, 3.5e-9, 6e-6
BATCH_TOKENS, SHARED, LOOK_SECONDS = 8192, 2816, 0.2
_HASHES = numpy.random.default_rng(0).integers(1 << 62, size=10_000)


def new_policy(size, max_hold=120, offloads=False):
    ledger = Ledger(lambda _, kind, length: numpy.zeros(length, kind))
    return scheduling.Policy(ledger, size, max_hold, offloads)


def turn_of(name, tokens, shared=0, **more):
    """Of the conversation `name`, whose first `shared` tokens all conversations have."""
    hashes = _HASHES[: tokens // CHUNK_TOKENS].copy()
    hashes[shared // CHUNK_TOKENS :] += name + 1
    return scheduling.Turn(hashes, tokens, **more)


@dataclass(eq=False)
class Agent:
    job: Job
    key: int = 0
    weight: float = 1
    priority: int = 0
    shared: int = SHARED
    calls: bool = True
    loses_every: int = 0
    """So many turns, it finds no cache whatever the pressure."""
    is_unseen: bool = False
    """Whether it goes to the engine directly."""
    turn: int = 0
    known: int = 0
    """Without the shared prompt, as are all its sizes."""
    waits: list = field(default_factory=list)
    ends: list = field(default_factory=list)


def agents(jobs, **fields):
    return [Agent(job, **fields) for job in jobs]


class Simulation:
    """`active` limits the batch and sorts the queue by cached length, as a tuned vLLM does."""

    def __init__(self, fleet, size, policy=None, host=0, active=None):
        self.fleet, self.questions, self.now, self.prefilled, self.least = fleet, [], 0.0, 0, 0
        self.held_turns = 0
        self._size, self._policy, self._host, self._active = (
            size - fleet[0].shared,
            policy,
            host,
            active,
        )
        self._cached, self._offloaded, self._held = {}, {}, {}
        self._queue, self._running, self._order = deque(), [], itertools.count()
        self._coming = [(agent.job.turns[0].pause, next(self._order), agent) for agent in fleet]
        heapq.heapify(self._coming)
        self._unfinished, asked = set(fleet), 0
        while self._unfinished:
            if self.now >= (asked + 1) * QUESTION_SECONDS:
                asked += 1
                question = Agent(Job(-asked - 1, [Turn(0, 100, 0)], False), shared=0)
                self.questions.append(question)
                self._arrive(question, asked * QUESTION_SECONDS)
            while self._coming and self._coming[0][0] <= self.now:
                when, _, agent = heapq.heappop(self._coming)
                self._arrive(agent, when)
            if self._held:
                policy.admit(self.now)
            for row in [row for row in self._held if not policy.is_held(row)]:
                agent, turn = self._held.pop(row)
                policy.recount(row, turn)
                self._queue.append(agent)
            self._step()

    @property
    def worst_wait(self):
        return max(wait for agent in self.fleet for wait in agent.waits)

    @property
    def question_wait(self):
        """The 95th percentile."""
        waits = sorted(q.waits[0] if q.waits else self.now - q.asked for q in self.questions)
        return waits[int(0.95 * (len(waits) - 1))]

    def _arrive(self, agent, when):
        turn = agent.job.turns[agent.turn]
        agent.prompt = agent.length = agent.known + turn.read + 30
        agent.goal, agent.asked = agent.prompt + turn.written + 40, when
        self.least += agent.prompt - agent.known
        agent.row = None
        if self._policy and not agent.is_unseen:
            own = {"key": agent.key, "priority": agent.priority, "weight": agent.weight}
            turn = turn_of(agent.job.seed, agent.shared + agent.prompt, agent.shared, **own)
            agent.row = self._policy.arrive(turn, self.now)
            if self._policy.is_held(agent.row):
                self._held[agent.row], self.held_turns = (agent, turn), self.held_turns + 1
                return
        self._queue.append(agent)

    def _step(self):
        while self._free() < 0:
            self._release(preempted := self._running.pop())
            self._queue.appendleft(preempted)
        budget = BATCH_TOKENS - sum(max(1, a.length - a.computed) for a in self._running)
        if self._active:
            self._queue = deque(
                sorted(self._queue, key=lambda a: -self._cached.get(a, 0) - a.shared)
            )
        while self._queue and budget > 0 and len(self._running) != self._active:
            if self._queue[0].length > self._free():
                break
            self._start(agent := self._queue.popleft())
            budget -= agent.length - agent.computed
        _evict(self._cached, self._free())
        if self._running:
            self._compute()
        else:
            self.now += LOOK_SECONDS / 4

    def _free(self):
        return self._size - sum(agent.length for agent in self._running)

    def _start(self, agent):
        local = self._cached.pop(agent, 0)
        if agent.loses_every and agent.turn % agent.loses_every == 0:
            local = 0
        agent.computed = min(max(local, self._offloaded.get(agent, 0)), agent.length - 1)
        self.now += RELOAD * max(agent.computed - local, 0)
        if agent.length == agent.prompt:
            agent.hit = agent.shared + agent.computed
        self._running.append(agent)

    def _compute(self):
        """Steps that only decode are taken several at a time."""
        is_decoding = all(a.length - a.computed == 1 for a in self._running)
        steps = min(4, *(a.goal - a.length for a in self._running)) if is_decoding else 1
        budget, seconds, written = BATCH_TOKENS, STEP, []
        for agent in self._running:
            count, before = (
                min(budget, agent.length - agent.computed),
                agent.shared + agent.computed,
            )
            seconds += count * (TOKEN + PAIR * (before + count / 2)) + READ * (before + count)
            self.prefilled += count * (count > 1)
            budget -= count
            agent.computed += count * steps
            if agent.computed >= agent.length:
                written.append(agent)
        self.now += seconds * steps
        for agent in written:
            if agent.length == agent.prompt:
                agent.waits.append(self.now - agent.asked)
            agent.length += steps
            if agent.row is not None:
                self._policy.grow(agent.row, steps)
            if agent.length >= agent.goal:
                self._end(agent)

    def _release(self, agent):
        self._cached[agent] = agent.computed
        self._offloaded.pop(agent, None)
        self._offloaded[agent] = agent.computed
        _evict(self._offloaded, self._host)

    def _end(self, agent):
        self._running.remove(agent)
        self._release(agent)
        agent.known, agent.turn = agent.computed, agent.turn + 1
        agent.ends.append(self.now)
        later = agent.job.turns[agent.turn :]
        if agent.row is not None:
            has_called = agent.calls and (bool(later) or agent.job.leaves)
            self._policy.end(agent.row, has_called, agent.hit, self.now)
        if later:
            heapq.heappush(self._coming, (self.now + later[0].pause, next(self._order), agent))
        else:
            self._unfinished.discard(agent)


def _evict(cached, room):
    """The least recently used goes first, from its end."""
    excess = sum(cached.values()) - room
    while excess > 0 and cached:
        oldest = next(iter(cached))
        cached[oldest] -= (taken := min(excess, cached[oldest]))
        excess -= taken
        if not cached[oldest]:
            del cached[oldest]
