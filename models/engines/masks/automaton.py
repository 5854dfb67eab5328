"""A grammar as a deterministic automaton over bytes, of which only the visited part is ever made.

A rule is read when the output first comes within a token of it. So a tool costs nothing until its
name has been written.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence

from toolwire.models.engines.masks.nodes import RETURN, Node, reading
from toolwire.models.engines.masks.reading import read_rule

END = 256
"""Stands for the end of the output, beside the bytes."""

# What these take as Python objects, measured.
_STATE_BYTES, _THREAD_BYTES, _RULE_BYTES, _READ_CHARACTER_BYTES = 450, 250, 150, 60

Thread = tuple[Node, "State"]
"""A place in a rule, and the state that follows once that rule has ended."""


class State:
    """All the ways to go on from some output. Equal ones are one object."""

    __slots__ = ("threads",)

    def __init__(self, threads: frozenset[Thread]) -> None:
        self.threads = threads


Row = dict[int, State]
_OVER = State(frozenset())
_AT_END = State(frozenset([(reading(((END,), Node())), _OVER)]))


class Automaton:
    def __init__(self, ebnf: str) -> None:
        self._bodies = dict(line.split(" ::= ", 1) for line in ebnf.split("\n"))
        self._own_size = 2 * len(ebnf) + _RULE_BYTES * len(self._bodies)
        self.work = 0
        """Grows by about one for each microsecond spent on new states."""
        self.forget()

    def forget(self) -> None:
        """Give up all that was learnt. States that others hold stay usable."""
        self._rules: dict[str, Node] = {}
        self._states: dict[frozenset[Thread], State] = {}
        self.rows: dict[State, Row] = {}
        self.size = self._own_size

    def start(self) -> State:
        return self._state([(self._rule("root"), _AT_END)])

    def row(self, state: State) -> Row:
        """The state after each byte that may come next."""
        row = self.rows.get(state)
        if row is None:
            row = self.rows[state] = self._new_row(state)
            self.size += sys.getsizeof(row)
        return row

    def _new_row(self, state: State) -> Row:
        moved: dict[Sequence[int], list[Thread]] = defaultdict(list)
        returns: list[State] = []
        waiting, seen = [*state.threads], set()
        while waiting:
            node, then = thread = waiting.pop()
            if thread in seen:
                continue
            seen.add(thread)
            if node is RETURN:
                returns.append(then)
            elif node.rule:
                waiting.append((self._rule(node.rule), self._state([(node.skips[0], then)])))
            else:
                waiting += [(skip, then) for skip in node.skips]
                for alphabet, target in node.moves:
                    moved[alphabet].append((target, then))
        self.work += 10 + len(seen)
        own = (dict.fromkeys(alphabet, self._state(moved[alphabet])) for alphabet in moved)
        row: Row = {}
        for more in *own, *map(self.row, returns):
            if not (shared := row.keys() & more.keys()):
                row |= more
                continue
            pairs = [*zip(map(row.__getitem__, shared), map(more.__getitem__, shared), strict=True)]
            unions = {pair: self._union(pair) for pair in set(pairs)}
            row |= more
            row.update(zip(shared, map(unions.__getitem__, pairs), strict=True))
        return row

    def _state(self, threads: Sequence[Thread]) -> State:
        """Threads at one place become one, or nested unions would double them at each level."""
        if len(threads) == 1 and threads[0][0] is RETURN:
            return threads[0][1]
        key = frozenset(threads)
        self.work += len(key)
        if (state := self._states.get(key)) is None:
            thens: dict[Node, list[State]] = defaultdict(list)
            for node, then in key:
                thens[node].append(then)
            if len(thens) < len(key):
                state = self._state([(node, self._union(some)) for node, some in thens.items()])
            self._states[key] = state = state or State(key)
            self.size += _STATE_BYTES + _THREAD_BYTES * len(key)
        return state

    def _union(self, states: Iterable[State]) -> State:
        first, *others = set(states)
        if not others:
            return first
        return self._state([thread for state in (first, *others) for thread in state.threads])

    def _rule(self, name: str) -> Node:
        if (node := self._rules.get(name)) is None:
            node = self._rules[name] = read_rule(self._bodies[name])
            self.size += _READ_CHARACTER_BYTES * len(self._bodies[name])
        return node
