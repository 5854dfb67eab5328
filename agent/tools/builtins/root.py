"""The folder to which the file tools are confined."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from toolwire.agent.tools.calls import ToolError
from toolwire.agent.tools.text import open_text

# Searched only when a path or pattern names them.
SKIPPED = {".git", ".hg", ".svn", ".venv", "__pycache__", "node_modules"}


class Root:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.path.is_dir():
            raise NotADirectoryError(f"the root {path} is not a folder")

    def holds(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        # At a loop of links realpath stops resolving, so a link may be left in what it returns.
        return real.is_relative_to(self.path) and Path(os.path.realpath(real)) == real

    def resolve(self, path: str) -> Path:
        """The real place of a path, which need not exist."""
        if not self.holds(self.path / path):
            raise ToolError("outside_root", f"{path} is outside the project. Use a relative path.")
        return Path(os.path.realpath(self.path / path))

    def existing(self, path: str) -> Path:
        if not (found := self.resolve(path)).exists():
            raise ToolError("not_found", f"{path} does not exist. The project's folder is '.'.")
        return found

    def name(self, path: Path) -> str:
        return path.relative_to(self.path).as_posix()

    def texts(self, path: str) -> Iterator[tuple[str, TextIO]]:
        """The text files at or below a path, in order: each one's name, and the open file."""
        start = self.existing(path)
        for file in self._below(start) if start.is_dir() else [start]:
            if file.is_file() and os.access(file, os.R_OK) and (stream := open_text(file)):
                with stream:
                    yield self.name(file), stream
            elif file == start:
                raise ToolError("invalid_arguments", f"{path} is not a readable text file.")

    def _below(self, start: Path) -> Iterator[Path]:
        for folder, subfolders, names in os.walk(start):
            subfolders[:] = sorted(set(subfolders) - SKIPPED)
            yield from filter(self.holds, (Path(folder, name) for name in sorted(names)))
