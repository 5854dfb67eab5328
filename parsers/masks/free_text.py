"""Free text, which is watched for strings that end it or that it may not hold."""

from bisect import bisect_left
from collections.abc import Iterator

from toolwire.parsers.masks.nodes import READ, RETURN, UNREAD, Graph, byte_set
from toolwire.parsers.masks.work import Work

_ALL_BYTES = byte_set(range(256))
BANNED = -1


class FreeText:
    """It has a node for each beginning of a watched string, made when a text comes near it."""

    def __init__(self, ends: dict[bytes, int]) -> None:
        """`ends` has the node to which each string leads, or BANNED."""
        self._ends, self._sorted = ends, sorted(ends)
        self._places: dict[bytes, int] = {}
        self.seen: dict[int, bytes] = {}

    def place(self, graph: Graph, seen: bytes) -> int:
        if seen not in self._places:
            self._places[seen] = node = graph.node(UNREAD)
            self.seen[node] = seen
        return self._places[seen]

    def read(self, graph: Graph, node: int) -> Work[int]:
        starts, others = [RETURN], _ALL_BYTES
        for byte, target in self.steps(graph, node):
            others -= byte_set([byte])
            if target != BANNED:
                starts.append(graph.node(READ, byte, target))
            yield
        starts.append(graph.node(READ, graph.alphabet(others), self.place(graph, b"")))
        return (yield from graph.either(starts))

    def steps(self, graph: Graph, node: int) -> Iterator[tuple[int, int]]:
        """Each byte with which a watched string begins or goes on, and the node that follows it."""
        seen = self.seen[node]
        nexts = {seen[at:]: self._nexts(seen[at:]) for at in range(len(seen) + 1)}
        begun = [tail for tail in nexts if nexts[tail]]
        for byte in {byte for tail in begun for byte in nexts[tail]}:
            tails = [tail + bytes([byte]) for tail in begun if byte in nexts[tail]]
            ended = [self._ends[tail] for tail in tails if tail in self._ends]
            yield byte, ended[0] if ended else self.place(graph, tails[0])

    def _nexts(self, seen: bytes) -> list[int]:
        """The bytes with which a watched string goes on from this beginning."""
        found, strings = [], self._sorted
        at = bisect_left(strings, seen + b"\0")
        while at < len(strings) and strings[at].startswith(seen):
            found.append(strings[at][len(seen)])
            at = bisect_left(strings, seen + bytes([found[-1] + 1]), at)
        return found
