"""The graph of one rule: which bytes lead from a place in it to the next."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property

Move = tuple[Sequence[int], "Node"]
Part = Callable[["Node"], "Node"]
"""A piece of a rule. Given what follows it, it makes its nodes and returns the first."""
Ranges = Sequence[tuple[int, int]]


class Node:
    moves: Sequence[Move] = ()
    """Each reads one of its bytes."""
    skips: Sequence["Node"] = ()
    """These read nothing."""
    rule: str | None = None
    """A rule to pass through on the way to the one skip."""


RETURN = Node()
"""The end of every rule."""


def reading(*moves: Move) -> Node:
    node = Node()
    node.moves = moves
    return node


def fork(*skips: Node) -> Node:
    node = Node()
    node.skips = skips
    return node


def text(data: bytes) -> Part:
    return lambda then: _Spelling(data, 0, then) if data else then


def reference(rule: str) -> Part:
    def build(then: Node) -> Node:
        node = fork(then)
        node.rule = rule
        return node

    return build


def choice(sequences: Sequence[Sequence[Part]]) -> Part:
    def first_of(parts: Sequence[Part], then: Node) -> Node:
        for part in reversed(parts):
            then = part(then)
        return then

    if len(sequences) == 1:
        return lambda then: first_of(sequences[0], then)
    return lambda then: fork(*(first_of(parts, then) for parts in sequences))


def repeated(part: Part, least: int, most: int | None) -> Part:
    def build(then: Node) -> Node:
        if most is None:
            node = Node()
            node.skips = part(node), then
        else:
            node = then
            for _ in range(most - least):
                node = fork(part(node), then)
        for _ in range(least):
            node = part(node)
        return node

    return build


def characters(ranges: Ranges) -> Part:
    """One character, in UTF-8."""
    runs = [run for low, high in ranges for run in _utf8_runs(low, high)]
    single = bytes(byte for run in runs if len(run) == 1 for byte in run[0])

    def build(then: Node) -> Node:
        ends: dict[tuple[range, ...], Node] = {(): then}

        def rest(run: tuple[range, ...]) -> Node:
            if run not in ends:
                ends[run] = reading((run[0], rest(run[1:])))
            return ends[run]

        return reading((single, then), *((run[0], rest(run[1:])) for run in runs if run[1:]))

    return build


def free_text(triggers: Mapping[bytes, str], banned: Iterable[bytes]) -> Part:
    """Any bytes, but no banned string. After a trigger, its rule goes on in place of the text."""

    def build(then: Node) -> Node:
        ends: dict[bytes, Node | None] = dict.fromkeys(banned)
        ends |= {seen: reference(rule)(then) for seen, rule in triggers.items()}
        return _Watch(ends, then).after(b"")

    return build


class _Spelling(Node):
    """A place in a literal. Most are never reached, so each is made by the one before it."""

    def __init__(self, data: bytes, at: int, then: Node) -> None:
        self._data, self._at, self._then = data, at, then

    @cached_property
    def moves(self) -> Sequence[Move]:  # type: ignore[override]
        data, end = self._data, self._at + 1
        following = _Spelling(data, end, self._then) if end < len(data) else self._then
        return [(data[self._at : end], following)]


class _Watch:
    """The strings that free text is watched for, and where each leads. None is a dead end."""

    def __init__(self, ends: Mapping[bytes, Node | None], then: Node) -> None:
        self.then, self._ends = then, ends
        self.nexts: dict[bytes, set[int]] = defaultdict(set)
        for watched in ends:
            for at, byte in enumerate(watched):
                self.nexts[watched[:at]].add(byte)
        self._places: dict[bytes, Node] = {}

    def after(self, seen: bytes) -> Node:
        if seen not in self._places:
            self._places[seen] = _Watching(self, seen)
        return self._places[seen]

    def target(self, seen: bytes) -> Node | None:
        tails = [seen[at:] for at in range(len(seen))]
        for tail in tails:
            if tail in self._ends:
                return self._ends[tail]
        return self.after(next((tail for tail in tails if tail in self.nexts), b""))


class _Watching(Node):
    """Free text that ends in the beginning of a watched string."""

    def __init__(self, watch: _Watch, seen: bytes) -> None:
        self._watch, self._seen, self.skips = watch, seen, [watch.then]

    @cached_property
    def moves(self) -> Sequence[Move]:  # type: ignore[override]
        watch, seen = self._watch, self._seen
        telling = {byte for at in range(len(seen) + 1) for byte in watch.nexts.get(seen[at:], ())}
        targets = {bytes([byte]): watch.target(seen + bytes([byte])) for byte in telling}
        others = bytes(range(256)).translate(None, bytes(telling))
        return [(others, watch.after(b"")), *((b, node) for b, node in targets.items() if node)]


def _utf8_runs(low: int, high: int) -> list[tuple[range, ...]]:
    """A range of code points, cut until each piece is a range of bytes in every position."""
    cuts = [edge for edge in (0x80, 0x800, 0xD800, 0xE000, 0x10000) if low < edge <= high]
    for bits in () if cuts or high < 0x80 else (6, 12, 18):
        if low >> bits != high >> bits:
            cuts += [(low >> bits) + 1 << bits] if low % (1 << bits) else []
            cuts += [high >> bits << bits] if (high + 1) % (1 << bits) else []
    if cuts:
        return _utf8_runs(low, cuts[0] - 1) + _utf8_runs(cuts[0], high)
    if 0xD800 <= low < 0xE000:
        return []
    pairs = zip(chr(low).encode(), chr(high).encode(), strict=True)
    return [tuple(range(first, last + 1) for first, last in pairs)]
