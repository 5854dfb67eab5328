"""A grammar as a deterministic automaton over bytes, of which only the visited part is ever made.

A rule is read when the output first comes within a token of it. So a tool costs nothing until its
name has been written.

A state is all the ways to go on from some output: a set of threads. A thread is one number, with a
node in its upper half, and in its lower half the state that follows once that node's rule ends.
"""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from toolwire.parsers.masks.nodes import CALL, END, FORK, LOOP, READ, RETURN
from toolwire.parsers.masks.reading import Grammar
from toolwire.parsers.masks.work import GrammarError, Work

DEAD = 0
"""The state from which nothing goes on."""
_THEN = (1 << 32) - 1
_ENTERED = 1 << 31
"""In a thread's lower half, marks the first node of a rule that has read nothing yet. All who call
it at this byte share it, so a row takes linear time however the rules nest."""
_MOST_THREADS = 20_000
"""The largest enum that is written has 15,000 spellings."""
_STATE_BYTES, _LAYOUT_BYTES = 170, 700  # As Python objects, measured.

Moves = dict[int, list[int]]
"""The threads that follow on each alphabet."""


class Automaton:
    """The state after a byte is `targets[rows[state] + classes[layouts[state]][byte]]`.

    That is DEAD also where the state has no row yet.
    """

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.rows, self.layouts, self.targets = array("i", [0]), array("i", [0]), array("i", [DEAD])
        self.classes, self.allowed = [bytes(END + 1)], [b""]
        """For each layout, the class of each byte, and the bytes whose class is not 0."""
        self.likes = array("i", [DEAD])
        """For each state, one with the same mask. Those that differ only in far counts share it."""
        self.numbers: dict[int | bytes, int] = {}
        """Of the states, by their threads."""
        self._threads, self._ends = array("q"), array("i", [0])
        self._layout_numbers: dict[bytes, int] = {}
        self._alphabets = [b""]

    @property
    def size(self) -> int:
        arrays = 17 * len(self._threads) + 5 * len(self.targets)
        return arrays + _STATE_BYTES * len(self.rows) + _LAYOUT_BYTES * len(self.classes)

    def start(self) -> int:
        grammar = self.grammar
        over = self._single(grammar.node(READ, grammar.alphabet(0)) << 32)
        at_end = self._single(grammar.node(READ, END) << 32 | over)
        return self._single(grammar.rule("root") << 32 | at_end)

    def after(self, state: int, symbols: Iterable[int]) -> Work[int]:
        for symbol in symbols:
            if state and not self.rows[state]:
                yield
                yield from self.make_row(state)
            state = self.targets[self.rows[state] + self.classes[self.layouts[state]][symbol]]
        return state

    def adopt(self, other: "Automaton", state: int) -> Work[int]:
        """The state here that is like one of another automaton of the same grammar."""
        copies, waiting = {DEAD: DEAD}, [state]
        while waiting:
            threads = other._threads_of(waiting[-1])
            if missing := {thread & _THEN for thread in threads} - copies.keys():
                waiting += missing
                continue
            copies[waiting.pop()] = self._number([t & ~_THEN | copies[t & _THEN] for t in threads])
            yield
        return copies[state]

    def threads(self, state: int) -> list[tuple[int, int]]:
        """Each one's node, and the state that follows."""
        return [(thread >> 32, thread & _THEN) for thread in self._threads_of(state)]

    def make_row(self, state: int) -> Work[None]:
        """Those of the states to which it can return come first. They are older, so that ends."""
        waiting, found = [state], {}
        while waiting:
            state = waiting.pop()
            if self.rows[state]:
                continue
            if state not in found:
                found[state] = yield from self._moves(state)
            moves, returns = found[state]
            if missing := [then for then in returns if not self.rows[then]]:
                waiting += state, *missing
                continue
            for then in returns:
                alphabets = memoryview(self._alphabets[self.layouts[then]]).cast("i")
                for at, alphabet in enumerate(alphabets, self.rows[then] + 1):
                    moves[alphabet].append(self.targets[at])
                if len(returns) > 8:
                    yield
            if (layout := self._layout(moves)) is None:
                moves = yield from self._apart(moves)
                layout = self._layout(moves) or 0
            targets = [DEAD]
            for threads in moves.values():
                targets.append(
                    (yield from self._merged(threads)) if threads[1:] else self._single(threads[0])
                )
            self.rows[state], self.layouts[state] = len(self.targets), layout
            self.targets.extend(targets)
            yield

    def _moves(self, state: int) -> Work[tuple[Moves, list[int]]]:
        """Follow its threads until each reads a byte, or returns to another state."""
        grammar = self.grammar
        kinds, firsts, seconds = grammar.kinds, grammar.firsts, grammar.seconds
        moves: Moves = defaultdict(list)
        callers: dict[int, list[int]] = {}
        if_empty: dict[int, list[int]] = {}
        returns, seen, waiting = [], set(), self._threads_of(state).tolist()
        while waiting:
            if (thread := waiting.pop()) in seen:
                continue
            seen.add(thread)
            if not len(seen) & 255:
                yield
            node, then = thread >> 32, thread & _THEN
            kind, first, after = kinds[node], firsts[node], seconds[node] << 32 | then
            if kind == READ:
                moves[first].append(after)
            elif kind == FORK:
                waiting += after, first << 32 | then
            elif kind == RETURN:
                if then < _ENTERED:
                    returns.append(then)
                else:
                    waiting += if_empty[then]
            elif kind in (CALL, LOOP):
                following, entered = after, _ENTERED | first
                if kind == LOOP:
                    following = grammar.after_round(node) << 32 | then
                    if not grammar.counts[node] & _THEN:
                        waiting.append(after)
                    if kinds[first] == READ and seconds[first] == RETURN:
                        moves[firsts[first]].append(following)
                        continue
                callers.setdefault(entered, []).append(following)
                # A body that can be empty leaves its loop at once, as all rounds can be.
                (waiting if entered in seen else if_empty.setdefault(entered, [])).append(after)
                waiting.append(first << 32 | entered)
            else:
                yield from grammar.read(node)
                waiting.append(firsts[node] << 32 | then)
        if callers:
            thens = yield from self._thens(callers)
            for threads in moves.values():
                threads[:] = [t + thens[t & _THEN] if t & _ENTERED else t for t in threads]
        return moves, returns

    def _thens(self, callers: dict[int, list[int]]) -> Work[dict[int, int]]:
        """For each entered rule, what to add to a thread in it so that it names the next state."""
        thens: dict[int, int] = {}
        waiting, begun = [*reversed(callers)], set()
        while waiting:
            if (entered := waiting.pop()) in thens:
                continue
            try:
                threads = [t + thens[t & _THEN] if t & _ENTERED else t for t in callers[entered]]
            except KeyError:
                if entered in begun:
                    raise GrammarError("a rule of the grammar begins with itself") from None
                begun.add(entered)
                waiting += entered, *(t & _THEN for t in callers[entered] if t & _ENTERED)
                continue
            state = (yield from self._merged(threads)) if threads[1:] else self._single(threads[0])
            thens[entered] = state - entered
            if not len(thens) & 127:
                yield
        return thens

    def _layout(self, alphabets: Iterable[int]) -> int | None:
        """Each alphabet is a class. None if two of them share a byte."""
        key = array("i", alphabets).tobytes()
        if (layout := self._layout_numbers.get(key)) is None:
            table = taken = 0
            for number, members in enumerate(map(self.grammar.members, alphabets), 1):
                if members & taken:
                    return None
                table, taken = table + number * members, taken | members
            layout = self._layout_numbers[key] = len(self.classes)
            self.classes.append(table.to_bytes(END + 1, "little"))
            self.allowed.append(_listed(taken))
            self._alphabets.append(key)
        return layout

    def _apart(self, moves: Moves) -> Work[Moves]:
        """The same moves, over alphabets that share no byte."""
        parts: dict[int, list[int]] = {}
        taken = 0
        for alphabet, threads in moves.items():
            members = self.grammar.members(alphabet)
            for part in [part for part in parts if part & members] if members & taken else ():
                before = parts.pop(part)
                parts[part & members] = before + threads
                parts[part & ~members] = before
            parts[members & ~taken] = threads
            parts.pop(0, None)
            taken |= members
            if len(moves) > 16:
                yield
        return {self.grammar.alphabet(part): threads for part, threads in parts.items()}

    def _single(self, thread: int) -> int:
        return thread if thread <= _THEN else self.numbers.get(thread) or self._number([thread])

    def _merged(self, threads: Sequence[int]) -> Work[int]:
        """Threads at one node become one, or nested unions would double them at each level."""
        thens: dict[int, list[int]] = defaultdict(list)
        count = 0
        for given in set(threads):
            for thread in self._threads_of(given) if given <= _THEN else (given,):
                thens[thread & ~_THEN].append(thread & _THEN)
                if not (count := count + 1) & 511:
                    yield
        merged = []
        while thens:
            node, states = thens.popitem()
            if states[1:]:
                union: set[int] = set()
                for state in set(states):
                    union.update(self._threads_of(state))
                    if len(union) > 64:
                        yield
                states = [self._number(union)]
            merged.append(node | states[0])
            if not len(merged) & 127:
                yield
        return self._number(merged)

    def _number(self, given: Collection[int]) -> int:
        if len(given) > _MOST_THREADS:
            raise GrammarError(f"the grammar reads the output in over {_MOST_THREADS} ways at once")
        threads = sorted(set(given))
        key = threads[0] if len(threads) == 1 else array("q", threads).tobytes()
        if (state := self.numbers.get(key)) is None:
            state = self.numbers[key] = len(self.rows)
            self._threads.extend(threads)
            self._ends.append(len(self._threads))
            self.rows.append(0)
            self.layouts.append(0)
            self.likes.append(state)
            if far := self.grammar.likes:
                likes = [far.get(t >> 32, t >> 32) << 32 | self.likes[t & _THEN] for t in threads]
                if likes != threads:
                    self.likes[state] = self._number(likes)
        return state

    def _threads_of(self, state: int) -> "array[int]":
        return self._threads[self._ends[state - 1] : self._ends[state]]


_BYTES = int.from_bytes(bytes(range(256)), "little")


def _listed(members: int) -> bytes:
    return bytes(members & 1) + (255 * members & _BYTES).to_bytes(256, "little").replace(b"\0", b"")
