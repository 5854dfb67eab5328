"""A request's departures in brief, for headers and the log. A subject may be a client's text."""

from collections.abc import Iterable
from itertools import accumulate
from urllib.parse import quote

from toolwire.models.request.departures import KINDS, Departure, Kind

HEADERS = {kind: f"x-toolwire-{kind.replace('_', '-')}" for kind in KINDS}
# By default, nginx takes 4 kB of headers in all.
_MOST_BYTES, _LONGEST_SUBJECT = 700, 60


def subjects_by_kind(departures: Iterable[Departure]) -> dict[Kind, str]:
    found: dict[Kind, dict[str, None]] = {}
    for kind, subject, _ in departures:
        found.setdefault(kind, {})[subject[:_LONGEST_SUBJECT]] = None
    return {kind: _listed(subjects) for kind, subjects in found.items()}


def departure_headers(departures: Iterable[Departure]) -> dict[str, str]:
    return {HEADERS[kind]: listed for kind, listed in subjects_by_kind(departures).items()}


def _listed(subjects: Iterable[str]) -> str:
    names = [quote(subject, errors="replace") for subject in subjects]
    if len(whole := ", ".join(names)) <= _MOST_BYTES:
        return whole
    names.sort(key=len)  # So a client's odd names do not crowd out `image`.
    fitting = sum(end <= _MOST_BYTES for end in accumulate(len(name) + 2 for name in names))
    return ", ".join([*names[:fitting], "..."])
