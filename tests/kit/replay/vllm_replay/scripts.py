"""Find the script that a prompt cues. This imports neither vLLM nor torch."""

import json
import os
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any

CUE = re.compile(r"replay#([\w-]+)#")
CUE_WINDOW = int(os.environ.get("REPLAY_CUE_WINDOW", "2048"))
CUTS = "cuts.jsonl"
"""A line for each script that has gone on: the time, the model, and the text before the cut."""
_OPTIONS = "wrong_every", "tempted", "is_garbled"


@dataclass
class Playback:
    tokens: tuple[int, ...]
    per_step: int
    position: int = 0
    chance: Random | None = None
    """With this, it samples at random under its masks; see `masks`."""
    wrong_every: int = 0
    tempted: Sequence[int] = ()
    """These two are for speculative decoding; see `drafts`."""
    is_garbled: bool = False
    """Its logprobs then have a shape that no front end can read."""

    def advance(self) -> list[int]:
        """Past its end, a script repeats its last token."""
        tokens = self.tokens[self.position : self.position + self.per_step] or self.tokens[-1:]
        self.position += len(tokens)
        return list(tokens)


class Scripts:
    def __init__(self, folder: Path, tokenizer: Any) -> None:
        self._folder, self._tokenizer = folder, tokenizer
        self._plays: Counter[str] = Counter()
        self._encode = lru_cache(maxsize=256)(self._ids_of)

    def start(self, prompt: Sequence[int]) -> Playback:
        cues = CUE.findall(ending := self._tokenizer.decode(list(prompt[-CUE_WINDOW:])))
        path = self._folder / f"{cues[-1]}.json" if cues else None
        if path is None or not path.exists():
            return Playback(self._encode("No script."), 1)
        script = json.loads(path.read_text())
        if "turns" in script:  # Each request plays the next one, and the last repeats.
            turns = script["turns"]
            script["text"] = turns[min(self._plays[path.stem], len(turns) - 1)]
            self._plays[path.stem] += 1
        for words, text in script.get("instead", {}).items():  # For what the server itself asks.
            script["text"] = text if words in ending.rpartition(cues[-1])[2] else script["text"]
        if script.get("record"):
            path.with_suffix(".prompt").write_text(json.dumps(list(prompt)))
        tokens = tuple(script["tokens"]) if "tokens" in script else self._encode(script["text"])
        if script.get("goes_on") and (count := _already_written(prompt, tokens)):
            self._note_cut(tokens[:count])
            tokens = tokens[count:]
        more = {name: script[name] for name in _OPTIONS if name in script}
        chance = Random(script["random"]) if "random" in script else None
        return Playback(tokens, script.get("per_step", 1), chance=chance, **more)

    def _note_cut(self, written: Sequence[int]) -> None:
        cut = time.time(), self._tokenizer.name_or_path, self._tokenizer.decode(list(written))
        with (self._folder / CUTS).open("ab", buffering=0) as file:
            file.write(f"{json.dumps(cut)}\n".encode())

    def _ids_of(self, text: str) -> tuple[int, ...]:
        ids = self._tokenizer.encode(text, add_special_tokens=False)
        return (*ids, self._tokenizer.eos_token_id)


def _already_written(prompt: Sequence[int], tokens: tuple[int, ...]) -> int:
    """The longest beginning of a script with which the prompt ends."""
    end = tuple(prompt[-len(tokens) :])
    starts = (at for at, token in enumerate(end) if token == tokens[0])
    return next((len(end) - at for at in starts if end[at:] == tokens[: len(end) - at]), 0)
