"""Reading, searching and writing files under the root."""

import codecs
import itertools
import os
import re
import shutil
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import regex
from pydantic import PositiveInt

from toolwire.agent.builtins.root import SKIPPED, Root, is_text
from toolwire.agent.calls import ToolError
from toolwire.agent.images import SIGNATURE_BYTES, ToolImage, is_image_data

MAX_FILE_BYTES = 32 << 20
MAX_IMAGE_BYTES = 10 << 20
MAX_LISTED = 1000
MAX_LINE_CHARS = 400
SEARCH_SECONDS = 30
LINE_END = re.compile(r"\r\n|\r|\n")
BOM = codecs.BOM_UTF8.decode()


class Change(NamedTuple):
    name: str
    before: str | None
    after: str
    replacements: int = 1


class Files:
    def __init__(self, root: Root) -> None:
        self.root = root

    def read_file(self, path: str, start_line: PositiveInt = 1) -> str | ToolImage:
        """Read a text file or an image."""
        if (file := self.root.existing(path)).is_file() and _is_image(file):
            if file.stat().st_size > MAX_IMAGE_BYTES:
                raise ToolError("too_large", f"{path} is over {MAX_IMAGE_BYTES >> 20} MiB.")
            return ToolImage(file)
        with self._text_file(path).open(encoding="utf-8-sig", errors="replace") as lines:
            return "".join(itertools.islice(lines, start_line - 1, None))

    def write_file(self, path: str, content: str) -> str:
        """Create or replace a text file."""
        change = self.plan_write(path, content)
        _write(self.root.path / change.name, change.after)
        return f"Wrote {change.name}."

    def edit_file(self, path: str, old_text: str, new_text: str, replace_all: bool = False) -> str:
        """Replace old_text, which must occur once, in a file."""
        change = self.plan_edit(path, old_text, new_text, replace_all)
        _write(self.root.path / change.name, change.after)
        return f"Made {change.replacements} replacement(s) in {change.name}."

    def plan_write(self, path: str, content: str) -> Change:
        file, before = self.root.resolve(path), None
        if file.exists():
            before = _exact_text(self._text_file(path))
            content = _with_line_ends_of(before, content)
            if before.startswith(BOM):
                content = BOM + content.removeprefix(BOM)
        return Change(self.root.name(file), before, content)

    def plan_edit(
        self, path: str, old_text: str, new_text: str, replace_all: bool = False
    ) -> Change:
        file = self._text_file(path)
        before = _exact_text(file)
        pattern = f"(?>{LINE_END.pattern})".join(map(re.escape, LINE_END.split(old_text)))
        replacement = _with_line_ends_of(before, new_text)
        after, count = re.subn(pattern, lambda _: replacement, before)
        if not old_text or count == 0:
            raise ToolError("not_found", f"old_text is not in {path}. Copy it from the file.")
        if count > 1 and not replace_all:
            message = f"old_text occurs {count} times. Give more of it, or set replace_all."
            raise ToolError("invalid_arguments", message)
        return Change(self.root.name(file), before, after, count)

    def list_files(self, path: str = ".") -> str:
        """List a folder."""
        folder = self.root.existing(path)
        entries = sorted(folder.iterdir()) if folder.is_dir() else [folder]
        return self._listing(entries) or "The folder is empty."

    def glob(self, pattern: str) -> str:
        """Find files by a pattern such as **/*.py."""
        path = self.root.path / pattern  # The root's own name is no part of the pattern.
        parts = Path(self.root.name(path) if path.is_relative_to(self.root.path) else path).parts
        fixed = list(itertools.takewhile(lambda part: not re.search(r"[*?\[]", part), parts))
        start, rest = self.root.resolve(str(Path(*fixed))), parts[len(fixed) :]
        if ".." in rest:
            raise ToolError("outside_root", "A pattern cannot go up with '..'.")
        if rest[-1:] == ("**",):
            rest += ("*",)
        skipped = SKIPPED - set(rest)
        found = [
            entry
            for entry in (start.glob("/".join(rest)) if rest else filter(Path.exists, [start]))
            if self.root.holds(entry.parent) or entry == self.root.path
            if self.root.holds(entry) and skipped.isdisjoint(entry.relative_to(start).parts)
        ]
        return self._listing(sorted(found)) or "No file matches."

    def grep(self, path: str, pattern: str) -> str:
        """Search files for a regular expression.

        Args:
            path: File or folder; "." is the whole project.
        """
        try:
            search = regex.compile(pattern).search
        except regex.error as error:
            raise ToolError("invalid_arguments", f"Not a regular expression: {error}") from None
        deadline, count, shown = time.monotonic() + SEARCH_SECONDS, 0, list[str]()
        try:
            for file in self.root.text_files(path):
                with file.open(encoding="utf-8-sig", errors="replace") as lines:
                    for number, line in enumerate(lines, 1):
                        line = line.removesuffix("\n")
                        seconds = max(deadline - time.monotonic(), 0)
                        if match := search(line, timeout=seconds, concurrent=True):
                            count += 1
                            if count <= MAX_LISTED:
                                text = _around(line, match.start())
                                shown.append(f"{self.root.name(file)}:{number}:{text}")
        except TimeoutError:
            raise ToolError("timeout", "Use a simpler pattern or a smaller folder.") from None
        return "\n".join([f"matches={count}", *_marked(shown, count)])

    def _text_file(self, path: str) -> Path:
        file = self.root.existing(path)
        if not file.is_file() or not is_text(file):
            raise ToolError("invalid_arguments", f"{path} is not a UTF-8 text file.")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolError("too_large", f"{path} is over {MAX_FILE_BYTES >> 20} MiB. Use grep.")
        return file

    def _listing(self, entries: list[Path]) -> str:
        names = [
            self.root.name(entry) + ("/" if self.root.holds(entry) and entry.is_dir() else "")
            for entry in entries[:MAX_LISTED]
        ]
        return "\n".join(_marked(names, len(entries)))


def _marked(shown: list[str], total: int) -> list[str]:
    return [*shown, f"[cut: {total - len(shown)} more]"] if total > len(shown) else shown


def _around(line: str, position: int) -> str:
    if len(line) <= MAX_LINE_CHARS:
        return line
    start = max(position - MAX_LINE_CHARS // 2, 0)
    end = start + MAX_LINE_CHARS
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")


def _is_image(file: Path) -> bool:
    with file.open("rb") as stream:
        return is_image_data(stream.read(SIGNATURE_BYTES)) and not is_text(file)


def _exact_text(file: Path) -> str:
    """Text that encodes back to the same bytes, whatever they are."""
    return file.read_bytes().decode(errors="surrogateescape")


def _with_line_ends_of(model: str, text: str) -> str:
    first = LINE_END.search(model)
    return LINE_END.sub(first[0], text) if first else text


def _write(file: Path, text: str) -> None:
    """A reader sees the old file or the new one, never a part."""
    if file.exists() and not os.access(file, os.W_OK):
        raise ToolError("denied", f"{file.name} is read-only.")
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".toolwire-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, draft)
            stream.write(text.encode(errors="surrogateescape"))
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
