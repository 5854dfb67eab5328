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

from toolwire.agent.tools.builtins.root import SKIPPED, Root
from toolwire.agent.tools.calls import ToolError
from toolwire.agent.tools.images import ToolImage, is_image_data
from toolwire.agent.tools.text import MAX_TEXT_BYTES, decode, encoding_of, text_encoding

MAX_IMAGE_BYTES = 10 << 20
MAX_LISTED = 1000
MAX_LINE_CHARS = 400
LINE_END = re.compile(r"\r\n|\r|\n")
BOM = codecs.BOM_UTF8.decode()


class Change(NamedTuple):
    name: str
    before: str | None
    after: str
    encoding: str
    replacements: int = 1


class Files:
    def __init__(self, root: Root, search_seconds: float = 30) -> None:
        self.root, self._search_seconds = root, search_seconds

    def read_file(self, path: str, start_line: PositiveInt = 1) -> str | ToolImage:
        """Read a text file or an image."""
        if is_image_data(data := self._bytes(path)) and not encoding_of(data):
            if len(data) > MAX_IMAGE_BYTES:
                raise ToolError("too_large", f"{path} is over {MAX_IMAGE_BYTES >> 20} MiB.")
            return ToolImage(data)
        lines = decode(data, path).split("\n", start_line - 1)
        if len(lines) < start_line:
            raise ToolError("invalid_arguments", f"{path} ends before line {start_line}.")
        return lines[-1]

    def write_file(self, path: str, content: str) -> str:
        """Create or replace a text file."""
        return f"Wrote {self._apply(self.plan_write(path, content))}."

    def edit_file(self, path: str, old_text: str, new_text: str, replace_all: bool = False) -> str:
        """Replace old_text, which must occur once, in a file."""
        change = self.plan_edit(path, old_text, new_text, replace_all)
        return f"Made {change.replacements} replacement(s) in {self._apply(change)}."

    def plan_write(self, path: str, content: str) -> Change:
        file = self.root.resolve(path)
        before, encoding = self._exact_text(path) if file.exists() else (None, "utf-8")
        content = _in_form_of(before or "", encoding, content)
        if before and before.startswith(BOM):
            content = BOM + content.removeprefix(BOM)
        return Change(self.root.name(file), before, content, encoding)

    def plan_edit(
        self, path: str, old_text: str, new_text: str, replace_all: bool = False
    ) -> Change:
        before, encoding = self._exact_text(path)
        pattern = f"(?>{LINE_END.pattern})".join(map(re.escape, LINE_END.split(old_text)))
        replacement = _in_form_of(before, encoding, new_text)
        after, count = re.subn(pattern, lambda _: replacement, before)
        if not old_text or count == 0:
            raise ToolError("not_found", f"old_text is not in {path}. Copy it from the file.")
        if count > 1 and not replace_all:
            message = f"old_text occurs {count} times. Give more of it, or set replace_all."
            raise ToolError("invalid_arguments", message)
        return Change(self.root.name(self.root.resolve(path)), before, after, encoding, count)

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
        deadline, count, shown = time.monotonic() + self._search_seconds, 0, list[str]()
        try:
            for name, lines in self.root.texts(path):
                for number, line in enumerate(lines, 1):
                    line, seconds = line.removesuffix("\n"), max(deadline - time.monotonic(), 0)
                    if match := search(line, timeout=seconds, concurrent=True):
                        count += 1
                        if count <= MAX_LISTED:
                            shown.append(f"{name}:{number}:{_around(line, match.start())}")
        except TimeoutError:
            raise ToolError("timeout", "Use a simpler pattern or a smaller folder.") from None
        return "\n".join([f"matches={count}", *_marked(shown, count)])

    def _bytes(self, path: str) -> bytes:
        if not (file := self.root.existing(path)).is_file():
            raise ToolError("invalid_arguments", f"{path} is not a file.")
        if file.stat().st_size > MAX_TEXT_BYTES:
            raise ToolError("too_large", f"{path} is over {MAX_TEXT_BYTES >> 20} MiB. Use grep.")
        return file.read_bytes()

    def _exact_text(self, path: str) -> tuple[str, str]:
        """Text, with any byte order mark, and the codec that turns it back into the same bytes."""
        encoding = text_encoding(data := self._bytes(path), path).removesuffix("-sig")
        if encoding in ("utf-16", "utf-32"):
            encoding += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
        text = data.decode(encoding, "surrogateescape")
        if text.encode(encoding, "surrogateescape") != data:
            raise ToolError("invalid_arguments", f"Saving {path} as {encoding} would alter it.")
        return text, encoding

    def _apply(self, change: Change) -> str:
        """A reader sees the old file or the new one, never a part."""
        file = self.root.path / change.name
        if file.exists() and not os.access(file, os.W_OK):
            raise ToolError("denied", f"{file.name} is read-only.")
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f".toolwire-{uuid.uuid4().hex}")
        try:
            with draft.open("xb") as stream:
                if file.exists():
                    shutil.copymode(file, draft)
                stream.write(change.after.encode(change.encoding, "surrogateescape"))
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
        return change.name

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


def _in_form_of(model: str, encoding: str, text: str) -> str:
    """New text with a file's line ends. Raises ToolError unless its encoding holds all of it."""
    try:
        text.encode(encoding)
    except UnicodeEncodeError as error:
        message = f"The file is in {encoding}, which has no {text[error.start]!r}. Do without it."
        raise ToolError("invalid_arguments", message) from None
    first = LINE_END.search(model)
    return LINE_END.sub(first[0], text) if first else text
