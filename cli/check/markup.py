"""Find a model's own markup in text that a server took for plain, by the formats that we know."""

import functools
import re
from dataclasses import replace

from toolwire.cli.check.trials import CheckTrial
from toolwire.parsers import Format, FormatError, format_names, load_format, parse, write_calls

_READ_CHARACTERS = 20_000
_CONTROL_TOKEN = r"<[|｜][^<>\s]{1,40}>|<[^<>\s]{1,40}[|｜]>"


def format_of_call(text: str, trial: CheckTrial) -> Format | None:
    """The format that best reads a call to one of the trial's tools out of the text."""
    text, schemas, fits = text[-_READ_CHARACTERS:], trial.schemas, {}
    if not any(name in text for name in schemas):
        return None
    for format in _formats():
        reply = parse(text, format, trial.tools)
        if reply.calls and all(call.name in schemas for call in reply.calls):
            is_inexact = write_calls(format, reply.calls).strip() not in text
            # Formats also read the spellings that their models slip into.
            is_slip = not parse(text, replace(format, dialects=format.dialects[:1])).calls
            fits[format] = len(reply.content or ""), is_inexact, is_slip, format.priority
    return min(fits, key=fits.__getitem__, default=None)


def resembles_call(text: str, trial: CheckTrial) -> bool:
    """Whether a tool's name stands in markup or before arguments, and not just in a sentence."""
    names = "|".join(trial.schemas)
    in_markup = rf"""[>\]=:]\s*["']?(?:{names})\b["']?\s*[<>\[{{}},]"""
    before_arguments = rf"""\b(?:{names})\s*(?:\{{|\(\s*(?:\{{|\w+\s*=))"""
    is_marked = re.search(names, text) and marker_in(text)
    return bool(is_marked or re.search(f"{in_markup}|{before_arguments}", text))


def marker_in(text: str) -> str | None:
    found = _markers().search(text)
    return found and found[0]


@functools.cache
def _formats() -> list[Format]:
    formats = []
    for name in format_names():
        try:
            formats.append(load_format(name))
        except FormatError:  # Another package's, which `toolwire formats` reports.
            continue
    return formats


@functools.cache
def _markers() -> re.Pattern[str]:
    """Only what is in brackets, since some formats use everyday words."""
    known = {marker.strip() for format in _formats() for marker in format.markers}
    bracketed = [m for m in known if re.fullmatch(r"<.*[a-zA-Z].*[>=]|\[/?[A-Z_]+\]", m)]
    longest_first = sorted(bracketed, key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, longest_first), _CONTROL_TOKEN]))
