"""How far a model has come in loading."""

import time
from dataclasses import dataclass
from typing import Literal

Stage = Literal["starting", "downloading", "loading", "ready"]


@dataclass(frozen=True)
class Progress:
    stage: Stage
    seconds: float
    """Since the start."""
    done_bytes: int | None = None
    total_bytes: int | None = None

    def __str__(self) -> str:
        if self.stage == "downloading" and self.total_bytes:
            done, total = self.done_bytes or 0, self.total_bytes
            amount = f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB ({100 * done // total}%)"
            return f"Downloading the weights: {amount}"
        sentences = {"starting": "Reading the tokenizer and starting the engine", "ready": "Ready"}
        return sentences.get(self.stage, "Loading the model")


class Loading:
    """`toolwire serve` keeps it up to date. Reading it never blocks."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._latest: tuple[Stage, int | None, int | None] = "loading", None, None

    def note(self, stage: Stage, done: int | None = None, total: int | None = None) -> None:
        self._latest = stage, done, total

    def now(self) -> Progress:
        stage, done, total = self._latest
        return Progress(stage, time.monotonic() - self._began, done, total)
