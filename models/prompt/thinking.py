"""Turn a client's reasoning effort into the options that this model's template reads."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

from cachetools import cached

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.request.conversation import Conversation, Effort, Message
from toolwire.models.request.errors import RequestError

_LEVELS: tuple[Effort, ...] = get_args(Effort)
_COMMON_LEVELS: list[Effort] = ["low", "medium", "high"]
SWITCHES = ("enable_thinking", "thinking")
_DIALS = ("reasoning_effort", "reasoning_strength")
_NO_LEVEL = "unheardof"
_QUESTION = [Message("user", "Why?")]


def switched(is_on: bool) -> dict[str, Any]:
    return dict.fromkeys(SWITCHES, is_on)


class ThinkingSwitch:
    def __init__(self, render: Callable[[Conversation], str]) -> None:
        self._render = render
        known: BoundedCache[bytes, bool | None] = BoundedCache(256, lambda _: 1)
        self._is_on = cached(known, lambda written: hashlib.sha256(written.encode()).digest())(
            self._compare
        )

    def apply(self, conversation: Conversation) -> Conversation:
        """The client's own template options come first."""
        effort, given = conversation.effort, conversation.template_options
        if effort is None or any(name in given for name in SWITCHES):
            return self._with_level(conversation)
        options = switched(effort != "none")
        if effort == "none":
            options["thinking_budget"] = 0
        return self._with_level(replace(conversation, template_options={**options, **given}))

    def is_on(self, options: Mapping[str, Any]) -> bool | None:
        """Whether these options leave the template's switch on. None if nothing tells."""
        return self._is_on(json.dumps(dict(options)))

    def _compare(self, written: str) -> bool | None:
        options = json.loads(written)
        own, off, on = (self._text(options | given) for given in ({}, *self._positions))
        if off != on:
            return own != off
        is_unwanted = any(options.get(name) is False for name in SWITCHES)
        return False if is_unwanted and not self._levels else None

    @cached_property
    def _positions(self) -> list[dict[str, Any]]:
        off = switched(False) | {"thinking_budget": 0}
        on = switched(True) | {"thinking_budget": -1}
        if "none" in self._levels:
            off |= dict.fromkeys(_DIALS, "none")
            on |= dict.fromkeys(_DIALS, self._levels[-1])
        return [off, on]

    def _with_level(self, conversation: Conversation) -> Conversation:
        effort = conversation.effort
        if effort == "on":
            effort = "high" if self._off_by_default else None
        if effort is None:
            return conversation
        options: dict[str, Any] = {"low_effort": effort in ("minimal", "low")}
        options["medium_effort"] = effort in ("minimal", "low", "medium")
        if usable := [level for level in self._levels if level != "none" or effort == "none"]:
            wanted = _LEVELS.index(effort)
            nearest = min(reversed(usable), key=lambda level: abs(_LEVELS.index(level) - wanted))
            options |= dict.fromkeys(_DIALS, nearest)
        return replace(conversation, template_options={**options, **conversation.template_options})

    @cached_property
    def _levels(self) -> list[Effort]:
        """Templates refuse a level that they do not know, print it, or fall back on another."""
        unknown = self._try(_NO_LEVEL)
        if unknown and _NO_LEVEL in unknown.lower():
            return _COMMON_LEVELS
        prompts = {level: prompt for level in _LEVELS if (prompt := self._try(level))}
        if set(prompts.values()) == {unknown}:
            return []
        return [
            level
            for level, prompt in prompts.items()
            if prompt != unknown or level in prompt.lower()
        ]

    @cached_property
    def _off_by_default(self) -> bool:
        return "none" in self._levels and self._try("none") == self._try(None)

    def _try(self, level: str | None) -> str | None:
        return self._text(switched(True) | dict.fromkeys(_DIALS if level else (), level))

    def _text(self, options: Mapping[str, Any]) -> str | None:
        try:
            return self._render(Conversation(_QUESTION, template_options=options))
        except RequestError:
            return None
