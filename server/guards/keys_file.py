"""Read `--api-keys-file`. No message quotes it, since any of its words may be a misplaced key."""

import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import yaml

from toolwire.server.exchange import Holder

T = TypeVar("T")

MOST_NAMES = 10_000
_LONGEST_NAME, _WEIGHTS = 100, (0.001, 1000)
_KEY, _DIGEST = re.compile(r"[!-~]+"), re.compile(r"[0-9a-fA-F]{64}")
_COUNT = re.compile(r"[1-9](_?[0-9]){0,14}")
_EXAMPLE = "as in `team: {key: KEY}`"


class KeysFileError(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f", line {line}: {problem}" if line else f": {problem}")


def digest_of(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def read_holders(data: bytes) -> list[Holder]:
    """Values are taken as they are written: YAML would make 83 of the key 0123."""
    root, holders, lines = _composed(data), list[Holder](), dict[str, int]()
    if root is None or not root.value:
        raise KeysFileError(f"it names no key, {_EXAMPLE}")
    for name, name_node, entry in _pairs(root, "name"):
        if len(holders) == MOST_NAMES:
            raise _at(name_node, f"there are more than {MOST_NAMES} names")
        holders.append(holder := _holder(name, name_node, entry))
        for digest in holder.digests:
            if digest in lines:
                raise _at(name_node, f"the name on line {lines[digest]} has the same key")
            lines[digest] = _line(name_node)
    return holders


def _composed(data: bytes) -> yaml.Node | None:
    try:
        root: yaml.Node | None = yaml.compose(data, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.context_mark, error.problem_mark) if mark]
        start = f" (it goes on from line {marks[0]})" if marks[0] != marks[-1] else ""
        problem = f"this is not valid YAML{start}; check brackets, quotes, tabs and odd spaces"
        raise KeysFileError(problem, marks[-1]) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise KeysFileError("this is not text in UTF-8", line) from None
    except (RecursionError, ValueError, OverflowError):
        raise KeysFileError("it is not valid YAML") from None
    return root


def _holder(name: str, name_node: yaml.Node, entry: yaml.Node) -> Holder:
    if not (name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
        raise _at(name_node, f"a name has 1 to {_LONGEST_NAME} printable characters")
    given: dict[str, Any] = {}
    for field, field_node, value in _pairs(entry, "field", lambda text: text.replace("_", "-")):
        if field not in _FIELDS:
            raise _at(field_node, f"this field is unknown; there are {', '.join(_FIELDS)}")
        try:
            given[field.replace("-", "_")] = _FIELDS[field](value)
        except ValueError as error:
            raise _at(value, f"`{field}` takes {error}") from None
    digests = tuple(dict.fromkeys([*given.pop("key", ()), *given.pop("sha256", ())]))
    if not digests:
        raise _at(name_node, "this name has no `key` or `sha256`")
    # Longer than a digest, so that no bare key has it.
    return Holder(f"name-{digest_of(name.encode())}", name, digests, **given)


def _pairs(
    node: yaml.Node, what: str, spelled: Callable[[str], str] = str
) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
    if not isinstance(node, yaml.MappingNode):
        raise _at(node, f"each name needs its fields, {_EXAMPLE}")
    seen = set()
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _at(key, f"a {what} must be plain text")
        if (text := spelled(key.value)) in seen:
            raise _at(key, f"this {what} is given twice")
        seen.add(text)
        yield text, key, value


def _text(node: yaml.Node) -> str:
    """Empty if there is none. A template writes `null` for a secret that it lacks."""
    if not isinstance(node, yaml.ScalarNode) or node.tag != yaml.BaseLoader.DEFAULT_SCALAR_TAG:
        return ""
    return "" if not node.style and node.value.lower() in ("null", "~") else node.value.strip()


def _each(read: Callable[[str], T]) -> Callable[[yaml.Node], list[T]]:
    return lambda node: [
        read(_text(item)) for item in (node.value if type(node) is yaml.SequenceNode else [node])
    ]


def _key(text: str) -> str:
    if text.lower().startswith("sha256:"):  # Taken as a key, the digest would let its readers in.
        raise ValueError("the key itself; give a digest as `sha256: DIGEST`")
    if not _KEY.fullmatch(text):
        raise ValueError("visible ASCII without spaces, in quotes if it begins with a symbol")
    return digest_of(text.encode())


def _digest(text: str) -> str:
    if not _DIGEST.fullmatch(text):
        raise ValueError("64 hexadecimal digits")
    if text.lower() == digest_of(b""):  # As from a variable that was not set.
        raise ValueError("the digest of a key, and this is that of an empty one")
    return text.lower()


def _switch(node: yaml.Node) -> bool:
    if (text := _text(node).lower()) not in yaml.SafeLoader.bool_values:
        raise ValueError("true or false")
    return bool(yaml.SafeLoader.bool_values[text])


def _names(node: yaml.Node) -> tuple[str, ...]:
    if not (isinstance(node, yaml.SequenceNode) and all(names := tuple(map(_text, node.value)))):
        raise ValueError("a list of names, as in [coder, embedder]")
    return names


def _weight(node: yaml.Node) -> float:
    least, most = _WEIGHTS
    if not (re.fullmatch(r"[0-9]*\.?[0-9]+", text := _text(node)) and least <= float(text) <= most):
        raise ValueError(f"a number from {least} to {most}")
    return float(text)


def _count(node: yaml.Node) -> int:
    if not _COUNT.fullmatch(text := _text(node)):
        raise ValueError("a whole number above 0, as in 20000; leave it out for no limit")
    return int(text)


_FIELDS: dict[str, Callable[[yaml.Node], object]] = {
    "key": _each(_key),
    "sha256": _each(_digest),
    "admin": _switch,
    "models": _names,
    "weight": _weight,
    "max-open-requests": _count,
    "tokens-per-minute": _count,
}


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1


def _at(node: yaml.Node, problem: str) -> KeysFileError:
    return KeysFileError(problem, _line(node))
