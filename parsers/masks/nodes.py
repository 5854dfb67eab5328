"""The graph of a grammar's rules: which bytes lead from one place in them to the next."""

from array import array
from collections.abc import Iterable

from toolwire.parsers.masks.work import Work

END = 256
"""Stands for the end of the output, beside the bytes."""
MANY = (1 << 30) - 1
"""A count that never runs down."""

RETURN, READ, FORK, CALL, LOOP, UNREAD = range(6)
"""The kinds of node, each with two numbers:

RETURN  Ends a rule or a loop's body. It is the node 0.
READ    Takes one byte of the alphabet `first`, and goes on at `second`.
FORK    Goes on at both.
CALL    Passes through the rule that begins at `first`, and goes on at `second`.
LOOP    The same for a body, as often as its counts say.
UNREAD  Is made when it is first reached.
"""


def byte_set(listed: Iterable[int]) -> int:
    """A set is a number with a byte for each member, so that a multiple of it is a table."""
    return sum(1 << 8 * byte for byte in set(listed))


class Graph:
    def __init__(self, horizon: int) -> None:
        """`horizon` is the longest token's length: no mask can tell larger counts apart."""
        self._horizon = horizon
        self.kinds, self.firsts, self.seconds = (
            bytearray([RETURN]),
            array("i", [0]),
            array("i", [0]),
        )
        self.counts: dict[int, int] = {}
        """Of each loop: the rounds that it still needs, and in the upper half those it may have."""
        self.likes: dict[int, int] = {}
        """For a loop that is far from a bound, the one without that bound."""
        self._loops: dict[int, int] = {}
        self._sets: dict[int, int] = {}
        self._alphabets: dict[int, int] = {}

    @property
    def size(self) -> int:
        return 10 * len(self.kinds) + 350 * len(self.counts) + 400 * len(self._sets)

    def node(self, kind: int, first: int = 0, second: int = 0) -> int:
        self.kinds.append(kind)
        self.firsts.append(first)
        self.seconds.append(second)
        return len(self.kinds) - 1

    def redirect(self, node: int, first: int, second: int) -> None:
        self.kinds[node], self.firsts[node], self.seconds[node] = FORK, first, second

    def alphabet(self, members: int) -> int:
        """The number of a `byte_set`. That of a single byte is the byte."""
        if not members & members - 1 and members:
            return members.bit_length() >> 3
        number = self._alphabets.setdefault(members, END + 1 + len(self._alphabets))
        self._sets[number] = members
        return number

    def members(self, alphabet: int) -> int:
        return 1 << 8 * alphabet if alphabet <= END else self._sets[alphabet]

    def text(self, data: bytes, then: int) -> int:
        if not data:
            return then
        start = len(self.kinds)
        self.kinds += bytes([READ]) * len(data)
        self.firsts.extend(data)
        self.seconds.extend([*range(start + 1, start + len(data)), then])
        return start

    def either(self, starts: list[int]) -> Work[int]:
        node = starts.pop()
        while starts:
            node = self.node(FORK, starts.pop(), node)
            if not len(starts) + 1 & 1023:
                yield
        return node

    def loop(self, body: int, then: int, least: int, most: int) -> int:
        """The body is made once. There is a node only for each count that an output comes to."""
        if not most or body == RETURN:
            return then
        counts = most << 32 | least
        if (node := self._loops.get(key := counts << 32 | body)) is None:
            node = self._loops[key] = self.node(LOOP, body, then)
            self.counts[node] = counts
            far = [count if count <= self._horizon else MANY for count in (least, most)]
            if far != [least, most]:
                self.likes[node] = self.loop(body, then, *far)
        return node

    def after_round(self, loop: int) -> int:
        most, least = divmod(self.counts[loop], 1 << 32)
        least, most = least - (0 < least < MANY), most - (most < MANY)
        return self.loop(self.firsts[loop], self.seconds[loop], least, most)
