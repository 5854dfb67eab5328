"""The runs of an engine that is started again, as files that all front ends see."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path


class Runs:
    """The keeper begins each. Whoever first finds that one is over ends it, and says why."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @property
    def current(self) -> int:
        """They count from 0."""
        return int(self._read("run") or 0)

    @property
    def is_on(self) -> bool:
        return bool((run := self._read("run")) and not self.why_ended(int(run)))

    @property
    def has_ever_served(self) -> bool:
        return bool(self._read("served"))

    def has_served(self, run: int) -> bool:
        return self._read("served") == str(run)

    def is_over(self, run: int) -> bool:
        return self.current > run or bool(self.why_ended(run))

    def why_ended(self, run: int) -> str:
        return self._read(f"ended-{run}")

    def begin(self, run: int) -> None:
        self._write("run", str(run))
        (self._folder / f"ended-{run - 2}").unlink(missing_ok=True)

    def note_serving(self, run: int) -> None:
        with suppress(OSError):  # A full disk must not keep a loaded model from serving.
            self._write("served", str(run))

    def end(self, run: int, reason: str) -> str:
        """Gives the first reason, since the later ones follow from it."""
        with suppress(OSError), tempfile.NamedTemporaryFile(dir=self._folder, buffering=0) as file:
            file.write(reason.encode(errors="replace"))
            os.link(file.name, self._folder / f"ended-{run}")
        return self.why_ended(run) or reason

    def _read(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return (self._folder / name).read_text("utf-8")
        return ""

    def _write(self, name: str, text: str) -> None:
        draft = self._folder / f"{name}.{os.getpid()}"
        draft.write_text(text, "utf-8")
        draft.replace(self._folder / name)
