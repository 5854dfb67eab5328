"""Find formats: the built-in ones, those of other packages, and users' files."""

import difflib
import functools
import os
import tomllib
from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from toolwire.parsers.formats.format_file import FormatError, compile_format, read_format
from toolwire.parsers.formats.spec import Format

ENTRY_POINTS = "toolwire.formats"
MODEL_PARSERS = ("hf", "response_template", "beam")
"""The parser names that stand for whatever a checkpoint's `response_template` describes."""
ParserKind = Literal["tool", "reasoning"]

_FOLDER = files(__package__) / "builtin"


class NeedsModel(FormatError):
    """One of `MODEL_PARSERS` was asked for, which only a checkpoint can answer."""


def format_names() -> list[str]:
    return sorted({*_built_in_names(), *_registered()})


def all_formats() -> list[Format]:
    return [_named(name) for name in format_names()]


def parser_names(kind: ParserKind) -> list[str]:
    """The names of vLLM's and SGLang's parsers that `format_for_parser` knows."""
    return sorted({*_by_parser(kind), *MODEL_PARSERS})


def format_for_parser(name: str, kind: ParserKind) -> Format:
    """The format that stands for a parser of vLLM's or SGLang's. A format's own name will do."""
    if name in _by_parser(kind):
        return _named(_by_parser(kind)[name])
    if name in format_names():
        return _named(name)
    if name in MODEL_PARSERS:
        raise NeedsModel(f"{name} needs a model: it stands for the checkpoint's response_template")
    raise FormatError(f"no {kind} parser is called {name!r}; {_hint(name, parser_names(kind))}")


def load_format(name_or_path: str | os.PathLike[str]) -> Format:
    """A format by its name, from a TOML file, or by the name of a tool or reasoning parser."""
    if name_or_path in format_names():
        return _named(name_or_path)
    name, path = os.fspath(name_or_path), Path(name_or_path)
    if path.suffix == ".toml" or (path.exists() and not path.is_dir()):
        return _from_file(path)
    kinds: tuple[ParserKind, ...] = ("tool", "reasoning")
    for kind in kinds:
        if name in parser_names(kind):
            return format_for_parser(name, kind)
    if path.is_dir():
        raise FormatError(f"{path}: is a folder, not a format file")
    hint = _hint(name, format_names(), parser_names("tool"))
    raise FormatError(f"no format or file is called {name!r}; {hint}")


def _hint(name: str, choices: list[str], others: Iterable[str] = ()) -> str:
    close = difflib.get_close_matches(name, choices, 1) or difflib.get_close_matches(
        name, others, 1
    )
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}"


def _built_in_names() -> list[str]:
    return [file.name.removesuffix(".toml") for file in _FOLDER.iterdir()]


@functools.cache
def _built_in_keys(name: str) -> dict[str, Any]:
    return tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8"))


@functools.cache
def _by_parser(kind: ParserKind) -> dict[str, str]:
    key = f"{kind}_parsers"
    known = {p: name for name in _built_in_names() for p in _built_in_keys(name).get(key, ())}
    for name in _registered():
        try:
            known |= dict.fromkeys(getattr(_named(name), key), name)
        except FormatError:
            continue  # It is reported when it is asked for or listed, and hides no other.
    return known


@functools.cache
def _registered() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


@functools.cache
def _named(name: str) -> Format:
    entry = _registered().get(name)
    if entry is None:
        return compile_format(_built_in_keys(name))  # Tests try these out, so no start has to.
    origin = f"the {ENTRY_POINTS} entry point `{name} = {entry.value}`"
    try:
        found = entry.load()
    except Exception as error:  # Another package's code may raise anything.
        raise FormatError(f"{origin} cannot be loaded: {error!r}") from error
    if not isinstance(found, Format | str | os.PathLike):
        raise FormatError(f"{origin} must be a Format or the path of a format file")
    return found if isinstance(found, Format) else _from_file(Path(found))


def _from_file(path: Path) -> Format:
    try:
        return read_format(path.read_text("utf-8-sig"), str(path))
    except (OSError, UnicodeError) as error:
        raise FormatError(f"{path}: cannot be read as UTF-8 text: {error}") from None
