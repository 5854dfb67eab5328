"""Read a run of calls in one dialect, from its opener to its closer."""

import json
import re
from collections.abc import Callable, Mapping

from toolwire.parsers.events import Arguments, CallEnd, CallStart, Event
from toolwire.parsers.formats.patterns import (
    Gap,
    Markup,
    Part,
    Pattern,
    Slot,
    opener,
    read_pattern,
    solid,
    split,
    try_pattern,
)
from toolwire.parsers.formats.spec import Dialect
from toolwire.parsers.reading.literals import GemmaReader, JsonReader, PythonReader, read_whole
from toolwire.parsers.reading.quoted import QuotedReader
from toolwire.parsers.reading.slips import own_tags
from toolwire.parsers.reading.tagged import TaggedReader
from toolwire.parsers.reading.value_ends import followers
from toolwire.parsers.schema.walk import Place, Schema, declared_keys
from toolwire.parsers.source import SPACE, Mismatch, Reading, Source

NAME_START = re.compile(r"[A-Za-z0-9_]")
_REST_OF_TAG = re.compile(r"""[\s"'/>]*""")
_DECLARED_NAME = "the name of a declared tool"


class CallRun:
    """One attempt to read calls where the source stands.

    Until a call's name is certain nothing is emitted, so a failed attempt leaves no trace.
    """

    def __init__(
        self,
        source: Source,
        emit: Callable[[Event], object],
        dialect: Dialect,
        schemas: Mapping[str, Schema] | None,
        id_pattern: str | None,
    ) -> None:
        self.source, self.emit, self.dialect = source, emit, dialect
        self.schemas, self.id_pattern = schemas, id_pattern
        self.delivered = 0
        self.started = False
        """CallStart has been emitted for the current call."""
        self.begun = False
        """Enough of the current call was seen that, if the output is cut here, it is no text."""
        self.place = self.after_opener = source.tell()
        """Where the current call began."""
        self.model_id: str | None = None
        self.tail = dialect.tail
        """What is left of it, with the current call's name in it."""
        self._is_empty = False  # The call closed where its arguments would be introduced.
        self._has_tags = dialect.may_lack_closer

    def read(self) -> Reading[None]:
        """Read the next call and its closers. Raise Mismatch where it leaves the syntax."""
        dialect, source = self.dialect, self.source
        self.place, self.started, self.model_id = source.tell(), False, None
        self._is_empty = False
        self.begun = bool(self.delivered and dialect.start)
        if self.delivered:
            yield from source.run(SPACE)
            self.place = source.tell()
        slots = yield from self._head(dialect.head if self.delivered else dialect.lead)
        self.model_id = slots.get("id")
        if self.id_pattern and {"index", "name"} <= slots.keys():
            self.model_id = self.id_pattern.format_map({"id": "", **slots})
        name = slots.get("name")
        if dialect.in_object:
            yield from self._object(name)
        else:
            yield from self._arguments(name) if name else self._arguments_then_name()
        self.delivered += 1

    def resembles_call(self, other_markup: tuple[Pattern, ...]) -> bool:
        """Whether an attempt that has just failed met more than prose or a mention of a marker."""
        source, dialect = self.source, self.dialect
        if self.started or (self.begun and not self.delivered):
            return True
        if self.after_opener <= self.place:  # It has no opener, or that is missing too.
            return bool(self.delivered and dialect.in_object and source.since(self.place))
        if dialect.at_start or dialect.openers in map(opener, other_markup):
            return False
        seen = source.since(self.after_opener) + source.text[source.position : source.position + 1]
        return seen.lstrip().startswith(tuple("<[{"))

    def end(self) -> None:
        self.emit(Arguments("}"))
        self.emit(CallEnd("whole", self.source.since(self.place), self.model_id))

    def skip(self, pattern: Pattern) -> Reading[None]:
        """Consume as many of a pattern's markers as stand here. A model may leave any out."""
        found: dict[str, str] | None = {}
        for part in solid(pattern):
            if found is None and isinstance(part, Slot):
                continue
            self.source.starved = False
            found = yield from try_pattern(self.source, (Gap(), part))
            if found is None and self.source.cut_here:
                self.source.skip_rest()
            if found and "id" in found and not self.source.cut_here:
                self.model_id = found["id"]

    def skip_strays(self) -> Reading[bool]:
        """Consume the closers that are left over after a call. Say whether its section ended."""
        if self._has_tags:
            closers = yield from own_tags(self.dialect).closers(self.source)
            return any(tag.text in opener(self.dialect.end[-1:]) for tag in closers)
        if isinstance(last := (None, *self.tail)[-1], Markup) and last.is_tag:
            yield from try_pattern(self.source, (Gap(), last))
        return False

    def _head(self, head: Pattern) -> Reading[dict[str, str]]:
        source = self.source
        slots: dict[str, str] = {}
        at = head.index(solid(head)[0]) + 1 if opener(head) else 0
        yield from read_pattern(source, head[:at], doubled=self._has_tags)
        after_opener = self.after_opener = source.tell()
        try:
            slots = yield from self._rest_of_head(head[at:])
        except Mismatch:
            if source.starved:
                seen = source.since(after_opener) + source.text[source.position :]
                self.begun |= self._looks_begun(head[at:], seen)
            raise
        if "name" in slots:
            if self._has_tags and solid(head)[-1] == Slot("name"):
                slots["name"] = yield from self._without_key(slots["name"])
            declared = self._is_declared(slots["name"])
            if not declared and not self._may_be_any_name(head[at:], source.since(after_opener)):
                raise Mismatch(_DECLARED_NAME, source.tell() - after_opener)
            self.begun = True
        return slots

    def _without_key(self, word: str) -> Reading[str]:
        """Without its opener, the first key runs on from the name. Only the tools can part them."""
        source, form = self.source, self.dialect.parameters[0]
        key_ends = opener(split(form.head, "key")[1])
        if not ((yield from source.sees(*key_ends)) and source.since(self.place).endswith(word)):
            return word
        names = [
            name
            for name, schema in (self.schemas or {}).items()
            if word.startswith(name) and word[len(name) :] in Place(schema, [schema]).keys
        ]
        if len(names) != 1:
            return word
        source.seek(source.tell() - len(word) + len(names[0]))
        return names[0]

    def _rest_of_head(self, rest: Pattern) -> Reading[dict[str, str]]:
        """A call without arguments may also lack the markup that would introduce them."""
        source, dialect = self.source, self.dialect
        last = max((at for at, part in enumerate(rest, 1) if isinstance(part, Slot)), default=0)
        is_plain = Slot("header") not in rest and Slot("name") not in dialect.tail
        if dialect.in_object or not (last and is_plain):
            return (yield from read_pattern(source, rest, self.schemas or (), self._has_tags))
        slots = yield from read_pattern(source, rest[:last], self.schemas or (), self._has_tags)
        for part in rest[last:]:
            try:
                yield from read_pattern(source, (part,), doubled=self._has_tags)
            except Mismatch:
                if (yield from self._goes_on_without_markup(slots.get("name"))):
                    break
                if source.cut_here or not (yield from self._closes_instead_of(part)):
                    raise
                self._is_empty = True
                break
        return slots

    def _goes_on_without_markup(self, name: str | None) -> Reading[bool]:
        """Whether tagged arguments follow a declared name, as if its own tag had been closed."""
        source, start = self.source, self.source.tell()
        if source.cut_here or not (self._has_tags and name in (self.schemas or ())):
            return False
        yield from source.run(_REST_OF_TAG)
        if (yield from source.sees(*followers(self.dialect), "</")):
            return True
        source.undo(start)
        return False

    def _closes_instead_of(self, part: Part) -> Reading[bool]:
        """Whether the call's closer stands here. Of several, the first may close the arguments."""
        source, start = self.source, self.source.tell()
        closers = [closer for closer in self.dialect.tail if isinstance(closer, Markup)]
        is_tag = isinstance(part, Markup) and any(map(str.isalpha, part.written))
        if self.dialect.values != "json" and not (is_tag and closers[1:]):
            return False
        yield from source.run(SPACE)
        found = yield from source.sees(
            *(s for one in closers[1:] or closers for s in one.spellings)
        )
        source.undo(start)
        return bool(found)

    def _looks_begun(self, rest: Pattern, seen: str) -> bool:
        if not seen.strip():
            return False
        if self._may_be_any_name(rest, seen):
            return True
        return any(name.startswith(seen.strip()) for name in self.schemas or ()) or any(
            name in seen for name in self.schemas or ()
        )

    def _may_be_any_name(self, rest: Pattern, seen: str) -> bool:
        """In `<tool_call> and </tool_call>`, "and" is a name only if a tool is called so."""
        if self.dialect.declared_only:
            return False
        name_first = solid(rest)[:1] == (Slot("name"),) and not self._name_is_spaced(rest)
        return not name_first or bool(self.delivered and self.dialect.start) or _is_name(seen)

    @staticmethod
    def _name_is_spaced(rest: Pattern) -> bool:
        return isinstance(rest[0], Gap) and bool(rest[0].written)

    def _is_declared(self, name: str) -> bool:
        return self.schemas is None or name in self.schemas

    def _start(self, name: str) -> None:
        self.started = self.begun = True
        self.tail = self.dialect.named(name).tail
        self.emit(CallStart(name, self.model_id))

    def _emit_arguments(self, text: str) -> None:
        self.emit(Arguments(text))

    def _tagged(self, name: str, schema: Schema) -> Reading[None]:
        dialect = self.dialect.named(name)
        reader = TaggedReader(self.source, self._emit_arguments, dialect, schema, self.schemas)
        if (yield from self._lacks_line_break()):
            raise Mismatch("a line break")
        if not (yield from reader.begins()) and not (
            (yield from self._repeats_head()) and (yield from reader.begins())
        ):
            raise Mismatch("a key" if dialect.has_bare_arguments else followers(dialect))
        self._start(name)
        yield from reader.arguments()

    def _repeats_head(self) -> Reading[bool]:
        """Consume a second copy of the call's last opening tag."""
        head = self.source.since(self.place).rstrip()
        if not (self._has_tags and (yield from self.source.accept(head[head.rfind("<") :]))):
            return False
        yield from self.source.run(SPACE)
        return True

    def _lacks_line_break(self) -> Reading[bool]:
        """Without tags, only that tells the arguments from the rest of a sentence."""
        gap = self.dialect.head[-1]
        if not (self.dialect.has_bare_arguments and isinstance(gap, Gap) and "\n" in gap.written):
            return False
        head = self.source.since(self.place)
        return "\n" not in head[len(head.rstrip()) :] and bool((yield from self.source.peek()))

    def _arguments(self, name: str) -> Reading[None]:
        dialect, source, emit = self.dialect, self.source, self._emit_arguments
        reader: JsonReader
        schema = (self.schemas or {}).get(name, {})
        if dialect.values == "tags" and not self._is_empty:
            return (yield from self._tagged(name, schema))
        if dialect.values == "gemma":
            ends = (*opener(dialect.tail), *dialect.openers)
            if dialect.quotes_all:
                reader = QuotedReader(source, emit, dialect.quote, schema, ends)
            else:
                reader = GemmaReader(source, emit, dialect.quote, declared_keys(schema), ends)
            reader.brackets = "()" if (yield from source.sees("(")) else "{}"
        elif dialect.values == "python":
            reader = PythonReader(source, emit, declared_keys(schema))
        else:
            reader = JsonReader(source, emit)
        if (yield from source.sees(reader.brackets[0])):
            self._start(name)
            yield from reader.arguments()
        elif self._is_empty or (yield from self._arguments_are_absent(name)):
            self._start(name)
            emit("{")
        else:
            raise Mismatch((reader.brackets[0],))

    def _arguments_then_name(self) -> Reading[None]:
        source, early = self.source, list[str]()
        if not (yield from source.sees("{")):
            raise Mismatch(("{",))
        self.begun |= not self.dialect.declared_only
        yield from JsonReader(source, early.append).arguments()
        before, after = split(self.dialect.tail, "name")
        slots = yield from read_pattern(source, (*before, Slot("name")), self.schemas or ())
        if source.cut_here:
            raise Mismatch("the rest of the name")
        self.model_id = slots.get("id", self.model_id)
        self._start(self._name(slots["name"], None))
        self._emit_arguments("".join(early))
        self.tail = after

    def _arguments_are_absent(self, name: str) -> Reading[bool]:
        tail = [part for part in self.dialect.named(name).tail if isinstance(part, Markup)]
        if (yield from self.source.sees(*(s for part in tail for s in part.spellings))):
            return True
        if tail or not isinstance(solid(self.dialect.head)[-1], Markup):
            return False
        if not (yield from self.source.peek()):
            return not self.source.cut
        following = (*opener(self.dialect.head), *opener(self.dialect.separator))
        return bool((yield from self.source.sees(*following)))

    def _object(self, announced: str | None) -> Reading[None]:
        """A JSON object that holds the name and the arguments, in any order among other keys."""
        source, envelope = self.source, self.dialect.envelope
        yield from source.expect("{")
        self.begun |= bool(self.delivered) or not self.dialect.declared_only
        name: str | None = None
        early: list[str] | None = None  # The arguments, once seen, if they came before the name.
        while True:
            yield from source.run(SPACE)
            if (yield from source.peek()) != '"':
                raise Mismatch("a key in double quotes")
            key = yield from self._json()
            is_name = not (name or envelope.name_key or key in envelope.keys)
            name = self._name(key, announced) if is_name else name
            yield from read_pattern(source, _COLON)
            if is_name and (yield from source.peek()) != "{":
                raise Mismatch("the arguments as a JSON object")
            if (is_name or key in envelope.arguments_keys) and early is None:
                early = []
                if name and not self.started:
                    self._start(name)
                yield from self._object_arguments(self._emit_arguments if name else early.append)
            elif key == envelope.name_key and name is None:
                name = self._name((yield from self._json()), announced)
                # Without a marker, an object that has only a name is an ordinary answer.
                if early is not None or self.dialect.openers or not self.dialect.declared_only:
                    self._start(name)
                if early:
                    self._emit_arguments("".join(early))
            elif isinstance(value := (yield from self._json()), str) and key == envelope.id_key:
                self.model_id = value
            yield from source.run(SPACE)
            if (yield from source.expect(",", "}")) == "}":
                break
        if not self.started:
            raise Mismatch(f'the key "{envelope.name_key}"' if envelope.name_key else "a name", 1)
        if early is None:
            self._emit_arguments("{")

    def _name(self, name: object, announced: str | None) -> str:
        """`announced` is the copy that stood before the object."""
        if not isinstance(name, str) or not name:
            raise Mismatch("a tool's name in double quotes")
        if self.dialect.declared_only and not self._is_declared(name):
            raise Mismatch(_DECLARED_NAME, len(name) + 1)
        if announced not in (None, name):
            raise Mismatch(f"the name {announced!r} again", len(name) + 1)
        self.begun = True
        return name

    def _object_arguments(self, emit: Callable[[str], object]) -> Reading[None]:
        if (yield from self.source.peek()) == "{":
            yield from JsonReader(self.source, emit).arguments()
            return
        value = yield from self._json()
        decoded = read_whole(value.strip() or "{}") if isinstance(value, str) else None
        if value is not None and not (decoded or "").startswith("{"):
            raise Mismatch("the arguments as a JSON object")
        emit((decoded or "{}")[:-1])

    def _json(self) -> Reading[object]:
        """The next JSON value: a string, None for null, and False for any other."""
        pieces: list[str] = []
        yield from JsonReader(self.source, pieces.append).value()
        text = "".join(pieces)
        return json.loads(text) if text[0] in '"n' else False


def _is_name(text: str) -> bool:
    return bool(NAME_START.match(text))


_COLON = (Gap(), Markup(":", (":",)), Gap())
