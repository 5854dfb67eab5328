"""Rules for the calls of one dialect."""

from collections.abc import Mapping
from dataclasses import replace

from toolwire.parsers.grammar.budget import Budget
from toolwire.parsers.grammar.markup import markup
from toolwire.parsers.grammar.notations import Gemma, Json, Python
from toolwire.parsers.grammar.rules import EMPTY, Rules, any_literal, either, literal, optional
from toolwire.parsers.grammar.shapes import Shape
from toolwire.parsers.grammar.tagged import TaggedArguments
from toolwire.parsers.grammar.values import Values
from toolwire.parsers.patterns import Pattern, Slot, split
from toolwire.parsers.schema import Schema
from toolwire.parsers.spec import Dialect


class ToolArguments:
    """Builds each tool's arguments once, however many dialects share their notation."""

    def __init__(self, rules: Rules, schemas: Mapping[str, Schema], budget: Budget) -> None:
        self.rules, self.schemas, self.budget = rules, schemas, budget
        self._known: dict[Dialect, dict[str, str]] = {}

    def of(self, dialect: Dialect) -> dict[str, str]:
        closer = dialect.tail if dialect.values == "tags" else ()
        key = replace(dialect, start=(), head=(), separator=(), end=(), tail=closer)
        key = replace(key, at_start=False, declared_only=False, in_object=False)
        if key not in self._known:
            any_value = Values(self._notation(dialect), {}, self.budget, None)
            self._known[key] = {
                name: self._build(dialect, Values(any_value.notation, root, self.budget, any_value))
                for name, root in self.schemas.items()
            }
        return self._known[key]

    def _notation(self, dialect: Dialect) -> Json:
        if dialect.values == "gemma":
            return Gemma(self.rules, dialect.quote)
        python = dialect.values == "python" or dialect.python_values
        return Python(self.rules, tuples=dialect.values == "python") if python else Json(self.rules)

    def _build(self, dialect: Dialect, values: Values) -> str:
        shapes = [s for s in values.shapes((values.root,)) if "object" in s.types]
        brackets = "()" if dialect.values == "python" else "{}"
        branches = (
            TaggedArguments(values, dialect).arguments(shape)
            if dialect.values == "tags"
            else values.object(shape, brackets, is_arguments=True)
            for shape in shapes or [Shape(())]
        )
        return self.rules.add(either(*branches))


class Calls:
    """One call, from wherever in its lead the text before it has got to."""

    def __init__(self, rules: Rules, dialect: Dialect, arguments: Mapping[str, str]) -> None:
        self.rules, self.dialect, self.arguments = rules, dialect, arguments
        self.tail = rules.add(markup(rules, dialect.tail))

    def after(self, pattern: Pattern) -> str:
        """What is left of a call when only this much of its lead is still to come."""
        rules = self.rules
        if self.dialect.in_object:
            return rules.add(f'{markup(rules, pattern)} "{{" {self.inside_object()}')
        names = either(*(self.named(name, 0) for name in self.arguments))
        return rules.add(f"{markup(rules, split(pattern, 'name')[0])} {rules.add(names)}")

    def named(self, name: str, written: int) -> str:
        """What is left of a call to one tool when some of its name is written."""
        return f"{literal(name[written:])} {self.after_name()} {self.arguments[name]} {self.tail}"

    def after_name(self) -> str:
        head = self.dialect.head
        return self.rules.add(markup(self.rules, head[head.index(Slot("name")) + 1 :]))

    def inside_object(self) -> str:
        """What follows the opening brace of an object that holds the name and the arguments."""
        rules, space = self.rules, self.rules.space
        colon, comma = rules.add(f'{space} ":" {space}'), rules.add(f'{space} "," {space}')
        extra_key = any_literal(['"type"', '"id"'])
        extra = rules.add(f'{extra_key} {colon} "\\"" [A-Za-z0-9_-]{{1,40}} "\\""')
        name_key = rules.add(literal('"name"') + f" {colon}")
        keys = any_literal(['"arguments"', '"parameters"'])
        arguments_key = rules.add(f"{comma} {keys} {colon}")
        calls = (
            f"{Json(rules).constant(name)} {arguments_key} {arguments}"
            for name, arguments in self.arguments.items()
        )
        before, after = optional(f"{extra} {comma}"), optional(f"{comma} {extra}")
        body = f"{before} {name_key} {rules.add(either(*calls))} {after}"
        return rules.add(f'{space} {body} {space} "}}" {self.tail}')

    def rest_of_run(self, several: bool) -> str:
        """The further calls in a section, and its end."""
        rules, dialect = self.rules, self.dialect
        more = f"({markup(rules, dialect.separator)} {self.after(dialect.head)})*"
        end = markup(rules, dialect.end)
        return rules.add(f"{more if several else EMPTY} {end if dialect.start else optional(end)}")
