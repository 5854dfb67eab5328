"""The vocabulary as a tree of bytes, and the tokens of it that an automaton's state allows."""

from array import array
from collections.abc import Sequence
from itertools import pairwise

import numpy
from numpy.typing import NDArray

from toolwire.models.engines.masks.automaton import END, Automaton, Row, State

_FEW_NODES, _FEW_CHILDREN = 2500, 90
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
        self._ends = ends
        self._parents, labels = numpy.divmod(numpy.concatenate(edges), 256)
        self._labels = labels.astype(numpy.uint8)
        # Python reads single items from these much faster than from numpy's.
        self._label_bytes = self._labels.tobytes()
        firsts = self._parents.searchsorted(numpy.arange(len(labels) + 1))
        self._first_child = array("i", firsts.astype(numpy.intc).tobytes())

    def allowed(self, automaton: Automaton, state: State, work: int) -> tuple[Flags, bool]:
        """A flag for each token, and whether all that the grammar allows are among them.

        Once `work` is spent on new states, the longer tokens are left out. Any text can still be
        written in shorter ones.
        """
        automaton.row(state)
        limit, is_whole = automaton.work + work, True
        reached = self._walk_few(automaton, state, limit)
        if reached is None:
            reached, is_whole = self._walk_all(automaton, state, limit)
        reached[0] = False
        return reached.take(self._ends), is_whole

    def _walk_few(self, automaton: Automaton, start: State, limit: int) -> Flags | None:
        """Node by node, which suits markup. None where too much is allowed for that."""
        labels, first_child, row_of = self._label_bytes, self._first_child, automaton.row
        visits = [(0, start)]
        for node, state in visits:
            first, end = first_child[node], first_child[node + 1]
            if first == end:
                continue
            row = row_of(state)
            fitting = [*filter(row.__contains__, labels[first:end])]
            if len(fitting) > _FEW_CHILDREN or len(visits) > _FEW_NODES or automaton.work > limit:
                return None
            for byte in fitting:
                visits.append((labels.find(byte, first), row[byte]))
        reached = numpy.zeros(len(labels), bool)
        reached[[node for node, _ in visits]] = True
        return reached

    def _walk_all(self, automaton: Automaton, start: State, limit: int) -> tuple[Flags, bool]:
        """Level by level, with the rows that are met copied into one table."""
        table, is_whole = _RowTable(start), True
        offsets = numpy.zeros(len(self._labels), numpy.int32)
        offsets[0] = 256
        for first, end in pairwise(self._levels):
            cells = offsets.take(self._parents[first:end])
            cells += self._labels[first:end]
            level = table.cells.take(cells)
            if level.min() < 0:
                for state in table.states_of(cells[level < 0]):
                    affordable = automaton.work <= limit or state in automaton.rows
                    table.fill(state, automaton.row(state) if affordable else {})
                    is_whole &= affordable
                level = table.cells.take(cells)
            offsets[first:end] = level
        return offsets != 0, is_whole


class _RowTable:
    """A state stands for the offset of its row here. 0 is a dead end, and -1 not yet known."""

    def __init__(self, start: State) -> None:
        self._offsets, self._states = {start: 256}, [start, start]
        self.cells = numpy.full(64 * 256, -1, numpy.int32)
        self.cells[:256] = 0

    def states_of(self, cells: NDArray[numpy.int32]) -> list[State]:
        return [self._states[number] for number in numpy.bincount(cells >> 8).nonzero()[0]]

    def fill(self, state: State, row: Row) -> None:
        offsets, cells = self._offsets, array("i", bytes(4 * (END + 1)))
        for byte, target in row.items():
            if target not in offsets:
                offsets[target] = 256 * len(self._states)
                self._states.append(target)
            cells[byte] = offsets[target]
        if (needed := 256 * len(self._states)) > len(self.cells):
            self.cells = numpy.append(self.cells, numpy.full(needed, -1, numpy.int32))
        self.cells[offsets[state] : offsets[state] + END] = cells[:END]
