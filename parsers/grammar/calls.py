"""Rules for the calls of one dialect."""

import functools
import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace

from toolwire.parsers.formats.envelope import NAME, Envelope
from toolwire.parsers.formats.patterns import Pattern, Slot, opener, solid, write_pattern
from toolwire.parsers.formats.spec import Dialect
from toolwire.parsers.grammar.budget import Budget
from toolwire.parsers.grammar.envelope import envelope_members
from toolwire.parsers.grammar.markup import exact, markup, markup_after_name
from toolwire.parsers.grammar.rules import EMPTY, Rules, either, literal, optional
from toolwire.parsers.grammar.tagged import TaggedArguments, quoted_arguments
from toolwire.parsers.grammar.tags import Tags
from toolwire.parsers.grammar.values.literals import Use, Values
from toolwire.parsers.grammar.values.notations import Gemma, Json, Python
from toolwire.parsers.reading.value_ends import followers
from toolwire.parsers.schema.shapes import Shape
from toolwire.parsers.schema.walk import Schema

NAME_PREFIX = 12
"""Where only a declared name tells a call from text, this much of the name does."""


class ToolArguments:
    """Builds each tool's arguments once, however many dialects share their notation."""

    def __init__(
        self, rules: Rules, schemas: Mapping[str, Schema], strict: Collection[str], budget: Budget
    ) -> None:
        self.rules, self.schemas, self.budget = rules, schemas, budget
        self._uses: dict[str, Use] = dict.fromkeys(strict, "strict call")
        self._known: dict[Dialect, dict[str, str]] = {}

    def of(self, dialect: Dialect) -> dict[str, str]:
        key = replace(dialect, start=(), at_start=False, declared_only=False, in_object=False)
        key = replace(key, opener_in_prompt=False, envelope=Envelope(""))
        if dialect.values != "tags" or dialect.tail:  # Or else these end its arguments.
            closer = dialect.tail if dialect.values == "tags" else ()
            key = replace(key, head=(), separator=(), end=(), tail=closer)
        if key not in self._known:
            notation = self._notation(dialect)
            any_value = functools.cache(functools.partial(Values, notation, {}, self.budget, None))
            shared = Tags(self.rules, dialect) if dialect.parameters else None
            self._known[key] = {}
            for name, root in self.schemas.items():
                use = self._uses.get(name, "call")
                values = Values(notation, root, self.budget, any_value(use), use)
                named = dialect.named(name)
                own = shared if named is dialect or not shared else Tags(self.rules, named)
                self._known[key][name] = self._build(dialect, values, own)
        return self._known[key]

    def _notation(self, dialect: Dialect) -> Json:
        if dialect.values == "gemma":
            return Gemma(self.rules, dialect.quote)
        python = dialect.values == "python" or dialect.python_values
        notation = Python(self.rules, dialect.values == "python") if python else Json(self.rules)
        if dialect.values == "tags" and dialect.strings == "json":
            notation.after_string = r"[^\u0000]"  # Any marker may follow.
        return notation

    def _build(self, dialect: Dialect, values: Values, tags: Tags | None) -> str:
        shapes = [s for s in values.shapes((values.root,)) if "object" in s.types]
        brackets = "()" if dialect.values == "python" else "{}"
        branches = (
            TaggedArguments(values, tags).arguments(shape)
            if tags
            else quoted_arguments(values, shape, dialect.quote)
            if dialect.quotes_all
            else values.object(shape, brackets, is_arguments=True)
            for shape in shapes or [Shape(())]
        )
        return self.rules.add(either(*branches))


class Calls:
    """One call, from wherever in its lead the text before it has got to."""

    def __init__(self, rules: Rules, dialect: Dialect, arguments: Mapping[str, str]) -> None:
        self.rules, self.dialect, self.arguments = rules, dialect, arguments
        self._markups: dict[tuple[bool, str], str] = {}

    def after(self, pattern: Pattern) -> str:
        """What is left of a call when only this much of its lead is still to come."""
        rules = self.rules
        if self.dialect.name_is_last:
            rests = (f"{rule} {self._markup(name, True)}" for name, rule in self.arguments.items())
            return rules.add(f"{markup(rules, pattern)} {either(*rests)}")
        if Slot("name") not in pattern:
            return rules.add(f'{markup(rules, pattern)} "{{" {self.inside_object}')
        before = pattern[: pattern.index(Slot("name"))]
        return rules.add(f"{markup(rules, before)} {self._from_name}")

    def named(self, name: str, written: int) -> str:
        """What is left of a call to one tool when some of its name is written."""
        head = f"{literal(name[written:])} {self._markup(name, is_tail=False)}"
        if self.dialect.in_object:
            return f'{head} "{{" {self._object([name])}'
        return f"{head} {self.arguments[name]} {self._markup(name, is_tail=True)}"

    @functools.cached_property
    def inside_object(self) -> str:
        """What follows the opening brace of an object that holds the name and the arguments."""
        return self._object(self.arguments)

    @functools.cached_property
    def _from_name(self) -> str:
        return self.rules.add(either(*(self.named(name, 0) for name in self.arguments)))

    def _object(self, names: Collection[str]) -> str:
        rules, tail = self.rules, self.dialect.tail
        groups = [[name] for name in names] if Slot("name") in tail else [list(names)]
        bodies = []
        for group in groups:
            arguments = {name: self.arguments[name] for name in group}
            members = envelope_members(rules, self.dialect.envelope, arguments)
            bodies.append(f'{members} {rules.space} "}}" {self._markup(group[0], is_tail=True)}')
        return rules.add(f"{rules.space} {either(*bodies)}")

    def rest_of_run(self, several: bool) -> str:
        """The further calls in a section, and its end."""
        rules, dialect = self.rules, self.dialect
        is_exact = dialect.has_bare_arguments and not dialect.tail
        separator, end = (exact(p) if is_exact else p for p in (dialect.separator, dialect.end))
        more = f"({markup(rules, separator)} {self.after(dialect.head)})*"
        last = markup(rules, end) if dialect.start else optional(markup(rules, end))
        return rules.add(f"{more if several else EMPTY} {last}")

    def first_openers(self) -> tuple[str, ...]:
        """What a call at the start of an answer begins with."""
        bare = tuple(filter(None, self.arguments)) if Slot("name") in self.dialect.lead else ("{",)
        return self.dialect.openers or bare

    def beginnings(self) -> list[str]:
        """What follows the opener up to the name, as far as it is fixed, without whitespace."""
        dialect, rest = self.dialect, self.dialect.lead[1:]
        fixed = tuple(itertools.takewhile(lambda part: not isinstance(part, Slot), rest))
        text = write_pattern(fixed)
        has_name = rest[len(fixed) :][:1] == (Slot("name"),)
        if fixed == rest and dialect.in_object:
            key, value = dialect.envelope.members[0]
            text += '{"' if key == NAME else f'{{{key}:"' if value == NAME else f"{{{key}"
            has_name = NAME in (key, value)
        elif fixed == rest:
            text += "{"
        return ["".join((text + name[:NAME_PREFIX] * has_name).split()) for name in self.arguments]

    def signs(self) -> list[list[str]]:
        """Groups of strings. A call at the start of an answer holds one string of every group."""
        dialect, names = self.dialect, [name[:NAME_PREFIX] for name in self.arguments]
        if Slot("name") not in dialect.lead:
            keys = [] if dialect.openers else dialect.envelope.arguments_keys
            return [*filter(None, [[f'"{key}"' for key in keys], [f'"{name}' for name in names]])]
        if not dialect.declared_only:
            return [[*dialect.openers]]
        gaps = ["", " ", "\n"]
        if dialect.values == "python" and dialect.openers:
            ended = [f"{name}(" if name in self.arguments else name for name in names]
            return [[o + gap + name for o in dialect.openers for gap in gaps for name in ended]]
        brackets = {"python": ("(",), "tags": followers(dialect)}.get(dialect.values, ("{",))
        following = opener(dialect.after_name) or (
            ("\n",) if dialect.has_bare_arguments else brackets
        )
        gaps = gaps if dialect.after_name[:1] != solid(dialect.after_name)[:1] else [""]
        ends = [gap + marker[:2] for gap in gaps for marker in following]
        return [[name[-NAME_PREFIX:] + end for name in self.arguments if name for end in ends]]

    def _markup(self, name: str, is_tail: bool) -> str:
        """What stands between the name and the arguments, or after them."""
        pattern = self.dialect.tail if is_tail else self.dialect.after_name
        key = is_tail, name if Slot("name") in pattern else ""
        if key not in self._markups:
            pattern = exact(pattern) if self._spacing_tells(pattern) else pattern
            write = markup if is_tail else markup_after_name
            self._markups[key] = self.rules.add(write(self.rules, pattern, {"name": literal(name)}))
        return self._markups[key]

    def _spacing_tells(self, pattern: Pattern) -> bool:
        """Whether other whitespace here would change how bare arguments are read."""
        if not self.dialect.has_bare_arguments:
            return False
        is_closed = bool(self.dialect.parameters[0].closer.spellings)
        return not (is_closed and solid(pattern)) or "\n" in write_pattern(pattern)
