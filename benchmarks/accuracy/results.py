"""The results file: a line with the version and the settings, then a line per reply."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

VERSION = 1
REFUSED = "refused"
"""The `finish` of a typed question that got an error for an answer; `content` has the error."""


@dataclass(frozen=True)
class Settings:
    """What must be the same for all the replies in one file."""

    base_url: str
    model: str
    bfcl: str
    seed: int
    max_tokens: int
    thinking: bool

    def differences(self, other: "Settings") -> dict[str, str]:
        return {
            name: f"{name} {value!r} against {getattr(other, name)!r}"
            for name, value in asdict(self).items()
            if value != getattr(other, name)
        }


@dataclass(frozen=True)
class Reply:
    """What the server sent, unscored, so that a change to the scorer needs no new run."""

    id: str
    content: str = ""
    calls: list[dict[str, str]] = field(default_factory=list)
    finish: str | None = None
    usage: dict[str, int] = field(default_factory=dict)
    error: str | None = None
    # Decoded from the server's token ids, where it was asked for them.
    prompt: str = ""
    output: str = ""


@dataclass
class Results:
    path: Path
    settings: Settings
    replies: dict[str, Reply] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Results":
        refusal = f"{path} is no results file of version {VERSION}"
        results = None
        for number, line in enumerate(_whole_lines(path).splitlines(), start=1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
                if results:
                    results.replies[row["id"]] = Reply(**row)
                elif (version := row.pop("version")) == VERSION:
                    results = cls(path, Settings(**row))
                else:
                    raise ValueError(f"version {version!r}")
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise ValueError(f"{refusal}: line {number}: {error!r}") from error
        if not results:
            raise ValueError(f"{refusal}: it has no line of settings")
        return results

    @classmethod
    def resume(cls, path: Path, settings: Settings) -> "Results":
        """Open a file for more replies. Settings bind only once it holds an answer."""
        if path.exists() and path.stat().st_size:
            results = cls.read(path)
            if any(map(results.answered, results.replies)):
                if differences := results.settings.differences(settings):
                    named = ", ".join(differences.values())
                    raise ValueError(f"{path} holds a run with other settings: {named}")
                with path.open("r+b") as file:  # In place, so that no crash can empty it.
                    file.truncate(file.write(_whole_lines(path)))
                return results
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"version": VERSION} | asdict(settings)) + "\n")
        return cls(path, settings)

    def answered(self, question_id: str) -> bool:
        return question_id in self.replies and not self.replies[question_id].error

    def add(self, reply: Reply) -> None:
        self.replies[reply.id] = reply
        with self.path.open("a") as file:
            file.write(json.dumps(asdict(reply)) + "\n")


def _whole_lines(path: Path) -> bytes:
    """The file without the last line, if a broken run wrote only part of that."""
    stored = path.read_bytes()
    last = stored.rpartition(b"\n")[2]
    try:
        json.loads(last)
    except ValueError:
        return stored.removesuffix(last)
    return stored + b"\n"
