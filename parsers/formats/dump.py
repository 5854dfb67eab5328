"""Turn a format back into the keys and the text of a format file."""

import re
from collections.abc import Iterator
from typing import Any

from toolwire.parsers.formats.envelope import Envelope
from toolwire.parsers.formats.format_file import PLAIN_KEYS, VERSION, FormatKeys
from toolwire.parsers.formats.patterns import Gap, Markup, Part, Pattern, Slot, join, spell_pattern
from toolwire.parsers.formats.spec import Dialect, Enclosure, Format, Parameter


def dump_format(format: Format) -> str:
    """The text of a file that loads as an equal format."""
    import tomlkit  # Here, so that parsing starts without it.

    def readable(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: readable(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(readable, value))
        if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
            return tomlkit.string(value, literal=True)
        return value

    return tomlkit.dumps(readable(format_keys(format)))


def format_keys(format: Format) -> dict[str, Any]:
    """The keys from which `build_format` makes an equal format. Defaults are left out."""
    first, *further = _dialects(format.dialects)
    keys = {
        "version": VERSION,
        "name": format.name,
        "models": format.models,
        "detect": [_one_or_more(list(signs)) for signs in format.detect],
        "priority": format.priority,
        "suffixed": format.suffixed,
        "tool_parsers": list(format.tool_parsers),
        "reasoning_parsers": list(format.reasoning_parsers),
        "reasoning": list(map(_block, format.reasoning)),
        "reasoning_anywhere": format.reasoning_anywhere,
        "answer": format.answer and _block(format.answer),
        "ignore": list(map(spell_pattern, format.ignore)),
        "stops": list(format.stops),
        "call_id": format.call_id,
        "result": format.result,
        "instructions": format.instructions,
        "aliases": list(map(list, format.aliases)),
        **first,
        "dialects": [_changes(dialect, first) for dialect in further],
    }
    return _changes(keys, {key: field.default for key, field in FormatKeys.model_fields.items()})


def _changes(keys: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    changed = {key: value for key, value in keys.items() if value != base[key]}
    return changed | {
        k: _one_or_more(changed[k]) for k in ("parameter", "reasoning") if k in changed
    }


def _one_or_more(texts: list[str]) -> str | list[str]:
    return texts[0] if len(texts) == 1 else texts


def _dialects(dialects: tuple[Dialect, ...]) -> Iterator[dict[str, Any]]:
    rest = list(dialects)
    while rest:
        dialect = rest.pop(0)
        opener_optional = dialect.has_second_marker and rest[:1] == [dialect.without_opener()]
        del rest[:opener_optional]
        is_opened = not dialect.at_start and rest[:1] == [dialect.opened_by_prompt()]
        del rest[:is_opened]
        yield _dialect(dialect) | {
            "opener_optional": opener_optional,
            "opener_in_prompt": is_opened or dialect.opener_in_prompt,
        }


def _dialect(dialect: Dialect) -> dict[str, Any]:
    head = _trimmed(dialect.head) if dialect.values in ("json", "tags") else dialect.head
    body = Slot("object" if dialect.in_object else "arguments")
    start, end = _trimmed(dialect.start), _trimmed(dialect.end, 0)
    key = "parameters" if dialect.envelope == Envelope.usual("parameters") else "arguments"
    return {
        "section": spell_pattern((*start, Slot("calls"), *end)),
        "call": spell_pattern((*head, body, *_trimmed(dialect.tail, 0))),
        "separator": spell_pattern(_trimmed(_trimmed(dialect.separator), 0)),
        "object": "" if dialect.envelope == Envelope.usual(key) else dialect.envelope.text,
        "arguments_key": key,
        "type_names": dict(dialect.type_names),
        "values": dialect.values,
        "parameter": list(map(_parameter, dialect.parameters)),
        **{plain: getattr(dialect, plain) for plain in PLAIN_KEYS},
    }


def _trimmed(pattern: Pattern, edge: int = -1) -> Pattern:
    """Without the gap that loading adds at one of its ends."""
    if pattern and pattern[edge] == Gap():
        return pattern[:-1] if edge else pattern[1:]
    return pattern


def _parameter(form: Parameter) -> str:
    before, after, spacing = (
        [Gap(s)] if s else [] for s in (form.before, form.after, form.spacing)
    )
    pieces = filter(None, re.split(r"(\{key\})", form.closer.written))
    closer: list[Part] = [Slot("key") if s == "{key}" else Markup(s, (s,)) for s in pieces]
    return spell_pattern(join(form.head, before, [Slot("value")], after, closer, spacing))


def _block(block: Enclosure) -> str:
    last = [Gap(part.written) if isinstance(part, Gap) else part for part in block.open[-1:]]
    return spell_pattern((*block.open[:-1], *last, Slot("text"), *block.close))
