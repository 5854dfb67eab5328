"""Which models are served, and which one a name means."""

import copy
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

from toolwire.models.chat import Model
from toolwire.models.entry import Entry
from toolwire.models.keyed_threads import current_model
from toolwire.models.request.errors import NotFoundError, RequestError, UnavailableError
from toolwire.models.served import Ability, Served

_DOING = {"generate": "generate text", "embed": "embed text", "rerank": "rerank documents"}
_ROUTES = {"generate": "/v1/chat/completions", "embed": "/v1/embeddings", "rerank": "/v1/rerank"}


class Found(NamedTuple):
    entry: Entry
    adapter: str | None = None

    def served(self, ability: Ability | None = None) -> Served:
        """Raises UnavailableError if it is not ready, and RequestError if it lacks the ability."""
        entry = self.entry
        if entry.runs:
            current_model.set(entry.name)
        entry.catch_up()
        if ability and (opened := entry.opened) and ability not in opened.abilities:
            routes = " or ".join(_ROUTES[each] for each in opened.abilities)
            message = f"the model {entry.name!r} does not {_DOING[ability]}; it serves {routes}"
            raise RequestError(message, "model", "model_not_supported")
        served = entry.served()
        if not (self.adapter and isinstance(served, Model)):
            return served
        if not (adapter := (served.adapters() or {}).get(self.adapter)):
            message = f"the adapter {self.adapter!r} has been unloaded"
            raise NotFoundError(message, "model", "model_not_found")
        return served.with_adapter(adapter)

    def model(self) -> Model:
        served = self.served("generate")
        assert isinstance(served, Model)
        return served


class Catalog:
    """Its lookups may read files or wait, and so run off the event loop."""

    def __init__(self, *entries: Entry) -> None:
        self.entries = self._all = entries
        self.is_list = any(entry.runs for entry in entries)
        """Whether the models were listed, so that each fails and is restarted alone."""
        self._granted: Collection[str] = ()

    @property
    def main(self) -> Entry:
        """It answers a request for text that names no model."""
        return self._first("generate")

    def only(self, names: Collection[str]) -> Self:
        """The same catalog for a client that sees only the models with one of these names.

        A model brings its patterns and adapters. An adapter does not bring its model.
        """
        narrowed = copy.copy(self)
        narrowed._granted = names
        narrowed.entries = tuple(
            e for e in self.entries if not {*e.names, *e.options.name_patterns}.isdisjoint(names)
        )
        return narrowed

    def adapters(self) -> dict[str, Entry]:
        return {
            name: entry
            for entry in self._all
            for name in entry.adapters() or ()
            if entry in self.entries or name in self._granted
        }

    def names(self) -> list[str]:
        """With the adapters and patterns."""
        names = [each for entry in self.entries for each in entry.names]
        patterns = [each for entry in self.entries for each in entry.options.name_patterns]
        return [*names, *self.adapters(), *patterns]

    def called(self, name: str | None) -> Model:
        """The model that generates under this name."""
        return self.find(name, "generate").model()

    def find(self, name: str | None, ability: Ability | None = None) -> Found:
        """Whatever its state. Without a name, it is the first model that has the ability."""
        if not name:
            return Found(self._first(ability))
        if not (found := self._named(name)):
            for entry in self._all:  # It may be an adapter that the other front ends know.
                entry.catch_up()
            found = self._named(name)
        if found and (found.entry in self.entries or (found.adapter and name in self._granted)):
            return found
        served = ", ".join(self.names()) or "none to this key"
        message = f"the model {name!r:.200} does not exist; served: {served:.1000}"
        raise NotFoundError(message, "model", "model_not_found")

    def recorded(self, name: str | None) -> Model | None:
        """The model whose own name this is, whatever has become of it since."""
        return next((entry.chat for entry in self.entries if entry.name == name), None)

    @property
    def failure(self) -> str | None:
        """Why none will ever serve. Listed models are given up only if all fail at the start."""
        entries = self.entries
        if any(entry.state != "failed" for entry in entries):
            return None
        if not self.is_list:
            return entries[0].trouble
        if any(entry.runs and entry.runs.has_ever_served for entry in entries):
            return None
        return "; ".join(f"{entry.name}: {entry.trouble}" for entry in entries)

    def check_live(self) -> None:
        """Listed models are restarted from within."""
        for entry in () if self.is_list else self.entries:
            if entry.state in ("failed", "frozen"):
                raise entry.refusal()

    def check_ready(self) -> None:
        """Once each model has had its first try, one that serves is enough."""
        for entry in self.entries:
            if entry.state == "loading" and not entry.is_behind:
                raise entry.refusal()
        if all(entry.state != "ready" for entry in self.entries):
            refusals = [entry.refusal() for entry in self.entries]
            message = "; ".join(refusal.message for refusal in refusals)
            raise UnavailableError(message, code=refusals[0].code)

    def _first(self, ability: Ability | None) -> Entry:
        """One that is not yet open is not passed over, or the answer would depend on the moment."""
        for entry in self.entries:
            if not ability or entry.can(ability) is not False:
                return entry
        if not self.entries:
            raise NotFoundError("no model is served to this key", "model", "model_not_found")
        return self.entries[0]  # Which will say what it can do instead.

    def _named(self, name: str) -> Found | None:
        """Names come first, then adapters, and then patterns, the longest of them first."""
        entries = self._all
        if entry := next((entry for entry in entries if name in entry.names), None):
            return Found(entry)
        for entry in entries:
            if name in (entry.adapters() or ()):
                return Found(entry, name)
        matches = [
            (len(pattern.replace("*", "")), entry)
            for entry in entries
            for pattern in entry.options.name_patterns
            if _matches(pattern, name)
        ]
        if matches:
            return Found(max(matches, key=lambda match: match[0])[1])
        return None if self.is_list or len(entries) > 1 else _by_any_name(entries[0])


def _by_any_name(only: Entry) -> Found | None:
    """Agents send fixed names, so any will do until there are names to tell apart."""
    if not only.is_loaded:
        only.served()  # It may turn out to have adapters.
    has_names = only.options.served_model_names or only.options.name_patterns
    return None if has_names or only.adapters() is not None else Found(only)


def _matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name, re.sub(r"[?[]", r"[\g<0>]", pattern))  # Only `*` is special.
