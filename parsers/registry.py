"""Find formats: the built-in ones, those of other packages, and users' files."""

import difflib
import functools
import os
from importlib.metadata import EntryPoint, entry_points
from importlib.resources import files
from pathlib import Path

from toolwire.parsers.format_file import FormatError, read_format
from toolwire.parsers.spec import Format

ENTRY_POINTS = "toolwire.formats"
_FOLDER = files(__package__) / "formats"


def format_names() -> list[str]:
    return sorted({*_built_in_names(), *_registered()})


def all_formats() -> list[Format]:
    return [_named(name) for name in format_names()]


def load_format(name_or_path: str | os.PathLike[str]) -> Format:
    """A format by its name, or from a TOML file."""
    if name_or_path in format_names():
        return _named(name_or_path)
    path = Path(name_or_path)
    if path.exists() or path.suffix == ".toml":
        return _from_file(path)
    close = difflib.get_close_matches(str(name_or_path), format_names(), 1)
    hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(format_names())}"
    raise FormatError(f"no format or file is called {str(name_or_path)!r}; {hint}")


def _built_in_names() -> list[str]:
    return [file.name.removesuffix(".toml") for file in _FOLDER.iterdir()]


@functools.cache
def _registered() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


@functools.cache
def _named(name: str) -> Format:
    entry = _registered().get(name)
    if entry is None:
        return read_format((_FOLDER / f"{name}.toml").read_text("utf-8"), name)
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
