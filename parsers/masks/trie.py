"""The vocabulary as a tree of bytes, and the tokens of it that an automaton's state allows."""

from array import array
from collections.abc import Sequence
from itertools import pairwise

import numpy
from numpy.typing import NDArray

from toolwire.parsers.masks.automaton import Automaton
from toolwire.parsers.masks.nodes import END
from toolwire.parsers.masks.work import Work

_FEW_NODES, _FEW_GRANDCHILDREN = 3000, 1000
Flags = NDArray[numpy.bool_]


class TokenTrie:
    """Nodes are numbered level by level, so a level, like a node's children, is a range."""

    def __init__(self, tokens: Sequence[bytes]) -> None:
        """An empty token is never allowed."""
        lengths = numpy.array([len(token) for token in tokens])
        starts, flat = lengths.cumsum() - lengths, numpy.frombuffer(b"".join(tokens), numpy.uint8)
        ends = numpy.zeros(len(tokens), numpy.intp)
        edges, self._levels = [numpy.array([-256])], [1]
        longer = numpy.flatnonzero(lengths)
        while len(longer):
            depth = len(edges) - 1
            level, positions = numpy.unique(
                ends[longer] * 256 + flat[starts[longer] + depth], return_inverse=True
            )
            ends[longer] = self._levels[-1] + positions
            edges.append(level)
            self._levels.append(self._levels[-1] + len(level))
            longer = longer[lengths[longer] > depth + 1]
        self._ends, self.depth = ends, len(edges) - 1
        self._parents, labels = numpy.divmod(numpy.concatenate(edges), 256)
        self._labels = labels.astype(numpy.uint8)
        # Python reads single items from these much faster than from numpy's.
        self._label_bytes = self._labels.tobytes()
        firsts = self._parents.searchsorted(numpy.arange(len(labels) + 1))
        self._first_child = array("i", firsts.astype(numpy.intc).tobytes())
        # One token that ends at each node, or a spare place. Others with its bytes follow it.
        self._token_at = numpy.full(len(labels), len(tokens))
        self._token_at[ends[lengths > 0]] = numpy.flatnonzero(lengths)
        self._twins = numpy.flatnonzero(lengths * (self._token_at[ends] != numpy.arange(len(ends))))

    def allowed(self, automaton: Automaton, state: int) -> Work[Flags]:
        """A flag for each token."""
        nodes = yield from self._walk_few(automaton, state)
        if nodes is None:
            return (yield from self._walk_all(automaton, state))
        flags = numpy.zeros(len(self._ends) + 1, bool)
        flags[self._token_at[nodes]] = True
        flags[self._twins] = flags[self._token_at[self._ends[self._twins]]]
        return flags[:-1]

    def _walk_few(self, automaton: Automaton, start: int) -> Work[list[int] | None]:
        """Node by node, which suits markup. None where too much is allowed for that."""
        labels, first_child = self._label_bytes, self._first_child
        rows, layouts, targets = automaton.rows, automaton.layouts, automaton.targets
        nodes, states, likes = [0], [start], automaton.likes
        for count, node in enumerate(nodes):
            first, end, state = first_child[node], first_child[node + 1], states[count]
            if not count + 1 & 255:
                if len(nodes) > _FEW_NODES:
                    return None
                yield
            if first == end:
                continue
            if not rows[state]:
                yield from automaton.make_row(state)
            row, layout, before = rows[state], layouts[state], len(nodes)
            classes, allowed = automaton.classes[layout], automaton.allowed[layout]
            if len(allowed) < end - first:
                for byte in allowed:
                    if (child := labels.find(byte, first, end)) > 0:
                        nodes.append(child)
                        states.append(likes[targets[row + classes[byte]]])
            else:
                for child in range(first, end):
                    if number := classes[labels[child]]:
                        nodes.append(child)
                        states.append(likes[targets[row + number]])
            if (fitting := len(nodes) - before) > 16:
                grandchildren = first_child[end] - first_child[first]
                if grandchildren * fitting > _FEW_GRANDCHILDREN * (end - first):
                    return None
        return nodes

    def _walk_all(self, automaton: Automaton, start: int) -> Work[Flags]:
        """Level by level, with the rows that are met copied into one table."""
        table = _RowTable(automaton, start)
        offsets = numpy.zeros(len(self._labels), numpy.int32)
        offsets[0] = 256
        for first, end in pairwise(self._levels):
            cells = offsets.take(self._parents[first:end])
            cells += self._labels[first:end]
            level = table.cells.take(cells)
            if level.min() < 0:
                yield from table.fill(cells[level < 0])
                level = table.cells.take(cells)
            offsets[first:end] = level
            if end - first > 1000:
                yield
        offsets[0] = 0
        return (offsets != 0).take(self._ends)  # type: ignore[no-any-return]


class _RowTable:
    """A state stands for the offset of its row here. 0 is a dead end, and -1 not yet known."""

    def __init__(self, automaton: Automaton, start: int) -> None:
        self._automaton, self._offsets, self._states = automaton, {0: 0, start: 256}, [0, start]
        self.cells = numpy.full(64 * 256, -1, numpy.int32)
        self.cells[:256] = 0

    def fill(self, unknown: NDArray[numpy.int32]) -> Work[None]:
        automaton, offsets, states = self._automaton, self._offsets, self._states
        for number in numpy.bincount(unknown >> 8).nonzero()[0].tolist():
            state = states[number]
            yield from automaton.make_row(state)
            row, classes = automaton.rows[state], automaton.classes[automaton.layouts[state]]
            table = numpy.frombuffer(classes, numpy.uint8, END)
            targets = [
                automaton.likes[t] for t in automaton.targets[row : row + int(table.max()) + 1]
            ]
            for target in targets:
                if target not in offsets:
                    offsets[target] = 256 * len(states)
                    states.append(target)
            if (needed := 256 * len(states)) > len(self.cells):
                self.cells = numpy.append(self.cells, numpy.full(needed, -1, numpy.int32))
            own = numpy.array([offsets[target] for target in targets], numpy.int32)
            self.cells[256 * number : 256 * number + 256] = own.take(table)
            yield
