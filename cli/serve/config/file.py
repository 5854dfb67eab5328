"""Turn the YAML file of `--config` into flags, each with its line."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import yaml

from toolwire.cli import UsageError, values
from toolwire.cli.serve.config.engine_values import check_value
from toolwire.models.request.errors import LoadError

_MERGE = "tag:yaml.org,2002:merge"
_NEVER_EMPTY = "--api-key", "--api-keys-file"  # Or the server would be open to all.
_Pairs = dict[str, tuple[int, yaml.Node]]


class Setting(NamedTuple):
    flag: str
    words: list[str]
    line: int | None = None
    """None on the command line."""


class Block(NamedTuple):
    """An entry of `models`."""

    settings: dict[str, Setting]
    line: int


class _LineError(UsageError):
    pass


class Config:
    """Without a path, it is empty."""

    def __init__(self, path: Path | None = None) -> None:
        self.path, self.text = path, b""
        self.settings: dict[str, Setting] = {}
        self.models: list[Block] = []
        try:
            if path:
                self.text = path.read_bytes()
                self._read()
        except yaml.MarkedYAMLError as error:
            # The error's own text quotes the line, which may hold a key.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            begun = error.context_mark and f" (it begins on line {error.context_mark.line + 1})"
            raise self.mistake(line, f"{error.problem}{begun or ''}") from None
        except yaml.reader.ReaderError as error:
            line = self.text.decode(errors="replace")[: error.position].count("\n") + 1
            raise self.mistake(line, f"this is not UTF-8 text: {error.reason}") from None
        except (OSError, RecursionError) as error:
            raise UsageError(f"--config cannot be read: {' '.join(str(error).split())}") from None

    def mistake(self, line: int | None, message: str) -> UsageError:
        if not line:
            return UsageError(message)
        return _LineError(f"--config {self.path}, line {line}: {message}")

    @contextmanager
    def blaming(self, settings: Iterable[Setting], line: int | None = None) -> Iterator[None]:
        """A mistake gets the line of the first flag that it names, or else `line`."""
        try:
            yield
        except _LineError:
            raise
        except (UsageError, LoadError) as error:
            lines = {each.flag: each.line for each in settings}
            # `Settings` names its fields, and `false` has become --no-NAME.
            words = re.findall(r"(?<![\w-])(?:--[\w.-]*\w|^[a-z]+_\w+)", str(error))
            named = (each for w in words for each in (_flag(w), w.replace("--no-", "--", 1)))
            found = (lines[flag] for flag in named if flag in lines)
            raise self.mistake(next(found, line), str(error)) from None

    def under(self, words: list[str]) -> list[Setting]:
        """Those that the command line leaves in force."""
        given = {word.partition("=")[0] for word in words}
        return [each for flag, each in self.settings.items() if flag not in given]

    def line_of(self, flag: str, words: list[str]) -> int | None:
        return next((each.line for each in self.under(words) if each.flag == flag), None)

    def _read(self) -> None:
        self._loader = yaml.SafeLoader(self.text)
        root = self._loader.get_single_node()
        if not root or root.tag.endswith(":null"):
            return
        # An alias is its anchor's node again, and may be merged any number of times.
        self._pairs: Callable[[yaml.Node], _Pairs] = functools.cache(self._read_pairs)
        pairs = {k: v for k, v in self._pairs(root).items() if not k.startswith("--x-")}
        if listed := pairs.pop("--models", None):
            line, node = listed
            if not (isinstance(node, yaml.SequenceNode) and node.value):
                raise self.mistake(line, "models takes a list, as in `- model: Qwen/Qwen3-4B`")
            entries = [(self._entry(item), _line(item)) for item in node.value]
            self.models = [Block(self._settings(own), line) for own, line in entries]
        for flag in () if listed else get_close_matches("--models", pairs, cutoff=0.75):
            line, node = pairs[flag]
            if isinstance(node, yaml.SequenceNode):
                raise self.mistake(line, f"{flag} takes no such list; did you mean `models`?")
        self.settings = self._settings(pairs)

    def _entry(self, node: yaml.Node) -> _Pairs:
        is_bare = isinstance(node, yaml.ScalarNode)
        return {"--model": (_line(node), node)} if is_bare else self._pairs(node)

    def _read_pairs(self, node: yaml.Node) -> _Pairs:
        if not isinstance(node, yaml.MappingNode):
            raise self.mistake(_line(node), "it must map flags to values, as in `port: 8000`")
        merged: _Pairs = {}
        own: _Pairs = {}
        for key, value in node.value:
            if key.tag == _MERGE:
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    merged = self._pairs(source) | merged
                continue
            if not (isinstance(key, yaml.ScalarNode) and (flag := _flag(key.value))):
                raise self.mistake(_line(key), "a flag's name is a word, as in `port: 8000`")
            if flag in own or flag == "--config":
                raise self.mistake(_line(key), f"{flag} is given twice")
            own[flag] = _line(key), value
        return merged | own

    def _settings(self, pairs: _Pairs) -> dict[str, Setting]:
        settings = {}
        for flag, (line, node) in pairs.items():
            try:
                value = self._loader.construct_object(node, deep=True)
                settings[flag] = Setting(flag, _words(flag, value, _as_written(node)), line)
                check_value(flag, settings[flag].words)
            except (UsageError, ValueError, TypeError) as error:
                raise self.mistake(line, str(error)) from None
        return settings


def take_config(argv: list[str]) -> tuple[Config, list[str]]:
    """The file, and the rest of the command line, with the model as a flag."""
    end = [*argv, "--"].index("--")
    finder = values.FlagParser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=Path, action="append", default=[])
    found, words = finder.parse_known_args([_dashed(word) for word in argv[:end]])
    if len(found.config) > 1:
        raise UsageError("--config takes one file")
    if words and not words[0].startswith("-"):
        words = [f"--model={words[0]}", *words[1:]]
    return Config(*found.config), [*words, *argv[end:]]


def words_of(settings: Iterable[Setting]) -> list[str]:
    return [word for each in settings for word in each.words]


def _dashed(word: str) -> str:
    """vLLM takes underscores for the dashes in a flag's name."""
    return re.sub(r"^--[\w-]+", lambda name: name[0].replace("_", "-"), word)


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


def _flag(key: str) -> str | None:
    name, dot, part = key.strip().lstrip("-").partition(".")
    return (
        f"--{name.replace('_', '-')}{dot}{part}" if re.fullmatch(r"[A-Za-z][\w-]*", name) else None
    )


def _as_written(node: yaml.Node) -> list[str] | None:
    """As YAML reads them, a key 0123 would become 83, and a revision 1.10 would become 1.1."""
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    is_flat = all(isinstance(item, yaml.ScalarNode) for item in items)
    return [item.value for item in items] if is_flat else None


def _words(flag: str, value: object, written: list[str] | None) -> list[str]:
    if value is None or value == [] or (value == "" and flag in _NEVER_EMPTY):
        if flag in _NEVER_EMPTY:
            raise UsageError(f"{flag[2:]} is empty; give it a value or remove the line")
        return []
    if isinstance(value, bool):
        if "." in flag:
            return [f"{flag}={json.dumps(value)}"]
        return [flag if value else f"--no-{flag[2:]}"]
    items = value if isinstance(value, list) else [value]
    texts = written or [i if isinstance(i, str) else json.dumps(i, default=str) for i in items]
    if isinstance(value, list) and flag != "--device-ids":
        return [flag, *texts]
    return [f"{flag}={','.join(texts)}"]
