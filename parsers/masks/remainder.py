"""The rules for what may follow some output, for an engine that can only start a grammar afresh.

Only the rules that the output is in the middle of are written anew, from their nodes. They call the
others by name, so those stay as they are, and an engine's cache of them still counts.
"""

from collections.abc import Iterator

from toolwire.parsers.characters import Ranges, merged, others
from toolwire.parsers.masks.automaton import Automaton
from toolwire.parsers.masks.free_text import BANNED, FreeText
from toolwire.parsers.masks.nodes import CALL, END, FORK, LOOP, MANY, READ, RETURN, byte_set
from toolwire.parsers.masks.reading import Grammar
from toolwire.parsers.masks.work import GrammarError, finish

_EMPTY = '""'
_ANY_FURTHER = byte_set(range(0x80, 0xC0))


def remainder(ebnf: str, output: bytes) -> str:
    """`output` ends with a whole character. Raises GrammarError if the rules do not admit it."""
    grammar = Grammar(MANY)
    finish(grammar.add_rules(ebnf))
    automaton = Automaton(grammar)
    if not (state := finish(automaton.after(automaton.start(), output))):
        raise GrammarError("the grammar does not admit the output so far")
    kept = (line for line in ebnf.split("\n") if not line.startswith("root ::= "))
    return "\n".join([*_Writer(automaton).rules(state), *kept])


class _Writer:
    def __init__(self, automaton: Automaton) -> None:
        self._automaton, self._grammar = automaton, automaton.grammar
        self._named: set[tuple[str, int]] = set()
        self._waiting: list[tuple[str, int]] = []
        self._texts: dict[int, FreeText] = {}

    def rules(self, state: int) -> Iterator[str]:
        yield f"root ::= {self._state(state)}"
        while self._waiting:
            kind, number = self._waiting.pop()
            body = self._state(number) if kind == "state" else self._branches(number)
            yield f"{kind}_{number} ::= {body}"

    def _name(self, kind: str, number: int) -> str:
        if kind == "node" and (name := self._grammar.name_at(number)):
            return name
        if (kind, number) not in self._named:
            self._named.add((kind, number))
            self._waiting.append((kind, number))
        return f"{kind}_{number}"

    def _state(self, state: int) -> str:
        kinds, firsts = self._grammar.kinds, self._grammar.firsts
        return " | ".join(
            _EMPTY
            if (kinds[node], firsts[node]) == (READ, END)
            else f"{self._name('node', node)} {self._name('state', then)}"
            for node, then in self._automaton.threads(state)
        )

    def _branches(self, start: int) -> str:
        """From a node to its rule's end."""
        grammar, branches = self._grammar, []
        if text := self._texts.get(start) or grammar.text_at(start):
            return self._free_text(text, start)
        waiting, seen = [start], set()
        while waiting:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            kind, first, second = grammar.kinds[node], grammar.firsts[node], grammar.seconds[node]
            if kind == RETURN:
                branches.append(_EMPTY)
            elif kind == FORK:
                waiting += first, second
            elif kind == CALL:
                branches.append(f"{self._name('node', first)} {self._then(second)}")
            elif kind == LOOP:
                most, least = divmod(grammar.counts[node], 1 << 32)
                counts = f"{{{least},{most if most < MANY else ''}}}"
                branches.append(f"{self._name('node', first)}{counts} {self._then(second)}")
            elif grammar.members(first):
                ranges, second = self._character(node)
                branches.append(f"{_set(ranges)} {self._then(second)}")
        return " | ".join(branches)

    def _then(self, node: int) -> str:
        return self._name("node", node) if node != RETURN else ""

    def _character(self, node: int) -> tuple[Ranges, int]:
        """Those that begin at a READ node, and the node after them. They have one length."""
        grammar = self._grammar
        leads = _listed(grammar.members(grammar.firsts[node]))
        if 0x80 <= leads[0] < 0xC0:
            raise GrammarError("the output ends within a character")
        further = sum(leads[0] >= lead for lead in (0xC0, 0xE0, 0xF0))
        ranges = [(code := lead & (0x3F >> further if further else 0x7F), code) for lead in leads]
        for _ in range(further):
            node = grammar.seconds[node]
            if (members := grammar.members(grammar.firsts[node])) == _ANY_FURTHER:
                ranges = [(low << 6, high << 6 | 0x3F) for low, high in ranges]
                continue
            codes = [code << 6 for low, high in ranges for code in range(low, high + 1)]
            ranges = [(c | byte & 0x3F,) * 2 for c in codes for byte in _listed(members)]
        return merged(ranges), grammar.seconds[node]

    def _free_text(self, text: FreeText, node: int) -> str:
        """Where the text ends with the beginning of a string that it is watched for."""
        steps = dict(self._watched_characters(text, node, b""))
        self._texts |= {target: text for target in steps.values() if target in text.seen}
        untold = others([(code, code) for code in steps])
        anew = f"{_set(untold)} {self._name('node', text.place(self._grammar, b''))}"
        told = (f"{_set([(c, c)])} {self._then(to)}" for c, to in steps.items() if to != BANNED)
        return " | ".join([_EMPTY, anew, *told])

    def _watched_characters(
        self, text: FreeText, node: int, begun: bytes
    ) -> Iterator[tuple[int, int]]:
        for byte, target in text.steps(self._grammar, node):
            if (0x80 <= byte < 0xC0) != bool(begun):
                continue
            if character := (data := begun + bytes([byte])).decode(errors="ignore"):
                yield ord(character), target
            else:
                yield from self._watched_characters(text, target, data)


def _listed(members: int) -> list[int]:
    return [byte for byte, is_in in enumerate(members.to_bytes(END + 1, "little")) if is_in]


def _set(ranges: Ranges) -> str:
    def listed(some: Ranges) -> str:
        return "".join(f"\\U{low:08x}" + f"-\\U{high:08x}" * (low < high) for low, high in some)

    rest = others(ranges)
    return f"[^{listed(rest)}]" if rest and not ranges[0][0] else f"[{listed(ranges)}]"
