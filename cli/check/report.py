"""Show a check's progress and its result."""

import json
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from toolwire.cli.check.findings import BLAMES, Blame, Symptom
from toolwire.cli.check.running import Outcome, TrialResult
from toolwire.cli.check.trials import Json
from toolwire.cli.printing import harmless

_WIDTH = 96
_EXAMPLES = 4
_HEADINGS = {"server": "The server's faults", "unclear": "Unclear", "model": "The model's own"}
_MARKS = {None: "ok", "server": "SERVER", "unclear": "unclear", "model": "model"}
_STYLES = {None: "green", "server": "bold red", "unclear": "magenta", "model": "yellow"}


@dataclass
class CheckReport:
    planned: int
    url: str = ""
    model: str = ""
    results: list[TrialResult] = field(default_factory=list)
    stopped: str | None = None
    """Why not every trial was put."""

    @property
    def counts(self) -> Counter[Blame | None]:
        return Counter(a.blame for result in self.results for a in result.attempts.values())

    @property
    def subject(self) -> str:
        return harmless(" ".join(f"{self.model} at {self.url}".split()))

    def as_text(self) -> str:
        return harmless("\n".join(self._lines()))

    def as_json(self) -> str:
        counts = self.counts
        trials = [
            {"name": result.name, "request": result.request, "varies": result.varies}
            | {way: _described(attempt) for way, attempt in result.attempts.items()}
            for result in self.results
        ]
        totals = {"passed": counts[None]} | {blame: counts[blame] for blame in BLAMES}
        about = {"version": 1, "url": self.url, "model": self.model, "stopped": self.stopped}
        return json.dumps(about | {"replies": totals, "trials": trials}, indent=2)

    def _lines(self) -> Iterator[str]:
        for blame in BLAMES:
            symptoms = [symptom for symptom in Symptom if symptom.blame == blame]
            if lines := [line for symptom in symptoms for line in self._section(symptom)]:
                yield from [f"{_HEADINGS[blame]}:", "", *lines]
        if varying := [result.name for result in self.results if result.varies]:
            note = "Replies vary from one request to the next, so whole and streamed were not "
            yield textwrap.fill(f"{note}compared in: {', '.join(varying)}.", _WIDTH) + "\n"
        if self.stopped:
            yield f"Stopped after {len(self.results)} of {self.planned} trials: {self.stopped}."
        counts = self.counts
        yield self.subject
        yield (
            f"{counts[None]} of {counts.total()} replies passed. The server's faults: "
            f"{counts['server']}. Unclear: {counts['unclear']}. The model's own: {counts['model']}."
        )

    def _section(self, symptom: Symptom) -> Iterator[str]:
        places: dict[tuple[str, str], list[str]] = {}
        for result in self.results:
            for way, attempt in result.attempts.items():
                for finding in attempt.findings:
                    if finding.symptom is symptom:
                        places.setdefault((result.name, finding.detail), []).append(way)
        if not places:
            return
        yield f"  {symptom.title}"
        yield textwrap.indent(textwrap.fill(symptom.cause, _WIDTH, break_on_hyphens=False), "    ")
        for (name, detail), ways in list(places.items())[:_EXAMPLES]:
            yield f"    - {name} ({', '.join(ways)}): {detail}"
        if others := dict.fromkeys(name for name, _ in list(places)[_EXAMPLES:]):
            yield f"    - also in {', '.join(others)}"
        yield ""


class Ticker:
    """A line for each trial on standard error, and in a terminal a bar below them."""

    def __init__(self, planned: int) -> None:
        self._console = Console(file=sys.stderr, soft_wrap=True, highlight=False)
        columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        is_plain = not self._console.is_terminal
        self.bar = Progress(*columns, console=self._console, transient=True, disable=is_plain)
        self._task = self.bar.add_task("", total=planned)

    def begin(self, report: CheckReport) -> None:
        self._console.print(Text(f"Checking {report.subject}\n"))
        self._console.print(Text(f"{'':18}{'whole':9}streamed", "dim"))

    def show(self, result: TrialResult) -> None:
        line = Text(f"{result.name:18}")
        for attempt in result.attempts.values():
            line.append(f"{_MARKS[attempt.blame]:9}", _STYLES[attempt.blame])
        line.rstrip()
        self._console.print(line)
        self.bar.advance(self._task)

    def end(self) -> None:
        self._console.print()


def _described(attempt: Outcome) -> Json:
    findings = [
        {"kind": f.symptom.name.lower(), "blame": f.symptom.blame, "title": f.symptom.title}
        | {"cause": f.symptom.cause, "detail": f.detail}
        for f in attempt.findings
    ]
    return {"findings": findings, "reply": attempt.reply and asdict(attempt.reply)}
