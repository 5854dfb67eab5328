"""Kill the engines in turn, and count the replies that each kill has cut."""

import asyncio
import itertools
import json
import math
import time
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from vllm_replay.scripts import CUTS

from benchmarks.soak.engines import Engines, Victim
from benchmarks.soak.models import MODELS, Model, is_inside_a_call

_NOTICE_SECONDS = 5
"""For the server to see that an engine has gone, and for one that is back to get turns."""


@dataclass
class Kill:
    victim: Victim
    time: float
    ended: list[psutil.Process]
    seconds_down: float = math.inf


class Kills:
    def __init__(self, engines: Engines, options: Namespace) -> None:
        self._engines, self._made = engines, list[Kill]()
        interval, self._restart_seconds = options.kill_every, 2 * options.patience
        self._due = range(interval // 2, options.duration, interval) if interval else range(0)
        self._is_up = {model: asyncio.Event() for model in MODELS}
        for event in self._is_up.values():
            event.set()

    def is_up(self, model: Model) -> bool:
        return self._is_up[model].is_set()

    async def run(self) -> None:
        """Ends when the last victim is back. A kill is put off until its model is whole again."""
        start = time.monotonic()
        async with asyncio.TaskGroup() as watches:
            for due, victim in zip(self._due, itertools.cycle(self._engines.victims())):
                await asyncio.sleep(start + due - time.monotonic())
                await self._is_up[victim.model].wait()
                if any(kill.seconds_down == math.inf for kill in self._of(victim.model)):
                    return
                self._is_up[victim.model].clear()
                self._made.append(kill := Kill(victim, time.time(), victim.kill()))
                victim.restart()
                print(f"{time.monotonic() - start:.0f} s: killed {_name(victim)}", flush=True)
                watches.create_task(self._watch(kill))

    def judge(self) -> list[tuple[bool, str]]:
        """The cuts are those that the scripted models have gone on from."""
        if not self._due:
            return []
        path = self._engines.folder / CUTS
        cuts = [*map(json.loads, path.read_text().splitlines())] if path.exists() else []
        checks = [(len(self._made) == len(self._due), f"{len(self._made)} kills")]
        for kill in self._made:
            model = kill.victim.model
            until = min([k.time for k in self._of(model) if k.time > kill.time], default=math.inf)
            texts = [
                text
                for at, folder, text in cuts
                if Path(folder).name == model.name and kill.time < at <= until
            ]
            in_calls, left = sum(map(is_inside_a_call, texts)), sum(map(_is_left, kill.ended))
            finding = f"{_name(kill.victim)}: cut {len(texts)} replies, {in_calls} inside a call; "
            finding += f"back after {kill.seconds_down:.0f} s, {left} of its processes left"
            checks.append((in_calls > 0 and kill.seconds_down < math.inf and not left, finding))
        moved, lost = (
            self._engines.server.metric("toolwire_failovers_total", outcome=outcome)
            for outcome in ("moved", "lost")
        )
        finding = f"the server has moved {moved:,.0f} turns, {len(cuts):,} of them in mid-reply"
        return [*checks, (moved >= len(cuts) and not lost, f"{finding}, and lost {lost:.0f}")]

    def _of(self, model: Model) -> list[Kill]:
        return [kill for kill in self._made if kill.victim.model is model]

    async def _watch(self, kill: Kill) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(self._restart_seconds):
                await asyncio.sleep(_NOTICE_SECONDS)
                while not await asyncio.to_thread(self._engines.is_whole, kill.victim.model):
                    await asyncio.sleep(1)
                kill.seconds_down = time.time() - kill.time
        self._engines.cap_memory()
        await asyncio.sleep(_NOTICE_SECONDS)
        self._is_up[kill.victim.model].set()


def _name(victim: Victim) -> str:
    return f"the {victim.model.name}'s {victim.name}"


def _is_left(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
