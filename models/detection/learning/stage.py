"""What a template writes for an assistant's turn, under one set of options."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from toolwire.models.detection.learning.markup import Markers, mirrored
from toolwire.models.detection.probe import Probe, call_forms, message_fields, reasoning_keys
from toolwire.models.prompt.adapt import adapt
from toolwire.models.prompt.template import Template, TemplateError
from toolwire.models.request.conversation import Json, Message, OfferedTool, PastCall
from toolwire.parsers.formats.format_file import compile_format

Place = Literal["last", "earlier"]

# No template holds these words, and no two begin or end alike.
NAMES, IDS = ("zq_fetch_wx", "yv_store_jk"), ("Xk4Tq7Wz2", "Rb8Nv3Hy6")
KEYS, VALUES = ("gq_first_v", "hx_second_w"), ("Jolt vex", "Wisp quiz")
TEXT, THOUGHT = "Ample reply given", "Quiet musing kept"
ARGUMENTS: Json = dict(zip(KEYS, VALUES, strict=True))
CALLS = [PastCall(name, ARGUMENTS, id) for name, id in zip(NAMES, IDS, strict=True)]
NAME_IN_ID = "functions.{name}:{index}"
"""The one known form of id for templates that write a call's id in place of its name."""
ANY_CALL = {"version": 1, "name": "inferred", "call": "<call>{object}</call>"}
"""The keys of a format whose calls are yet to be learnt."""

_QUESTION, _NEXT = "Opening query", "Upcoming words"
_WORDS = re.compile("|".join([TEXT, THOUGHT, NAMES[0], IDS[0], KEYS[0]]))
_SOME_DAY = datetime(2025, 3, 4)
_IN_PARTS = "thinking part"
_PRINTED_PARTS = re.compile(rf"""thinking['"]: ?['"]{THOUGHT}""")
_ANY_FORMAT = compile_format(ANY_CALL)


def said(text: str = "", thought: str = "", calls: Sequence[PastCall] = ()) -> Message:
    return Message("assistant", text, thought, calls)


def tool(name: str, properties: Mapping[str, Json]) -> OfferedTool:
    described = {key: schema | {"description": "Any."} for key, schema in properties.items()}
    return OfferedTool(name, "Any.", {"type": "object", "properties": described, "required": []})


TOOLS = [tool(name, {key: {"type": "string"} for key in KEYS}) for name in NAMES]


class Stage:
    def __init__(self, template: Template, options: Mapping[str, Any], markers: Markers) -> None:
        self._template, self.markers, self._options = template, markers, dict(options)
        if "strftime_now" in template.source:
            self._options["strftime_now"] = _SOME_DAY.strftime
        self._format = _ANY_FORMAT
        self._rendered: dict[str, str] = {}
        abilities = ["several_calls", "text_with_calls", "results", "needs_result_name"]
        abilities += ["repeated_roles", "user_after_result", "empty_assistant"]
        granted: dict[str, Any] = dict.fromkeys(abilities, True)
        basics = Probe(template, self._format, options, []).basics
        self._can = replace(basics, tools="native", calls="object", **granted)
        self._has_tools = True
        self._has_tools = bool(self.prompt_under({}))
        self.prompt = self.prompt_under({})
        """From the end of the question to the model's first token."""
        self.shows_calls = self._learn_call_form()
        self.shows_reasoning = self._learn_reasoning_key()
        self.header = self._learn_header()
        """As much of the prompt as every assistant turn begins with."""

    @property
    def call_id(self) -> str | None:
        return self._format.call_id

    @property
    def prefill(self) -> str:
        return self.prompt[len(self.header) :].strip()

    def prompt_under(self, options: Mapping[str, Any], opens_turn: bool = True) -> str:
        return self._render([], TOOLS, {**options, "add_generation_prompt": opens_turn})

    def whole(
        self, message: Message, place: Place = "last", tools: Sequence[OfferedTool] = TOOLS
    ) -> str:
        """All between the question and the next message, if there is one. Nothing if refused."""
        key = repr((message, place, self._can, self.call_id))
        if key not in self._rendered:
            results = [Message("tool", _NEXT, call_id=call.id) for call in message.calls]
            later = [] if place == "last" else results or [Message("user", _NEXT)]
            turns, options = [message, *later], {"add_generation_prompt": bool(later)}
            text = self._render(turns, tools, options)
            if not text and tools is not TOOLS:  # It may be the schemas that it cannot take.
                text = self._render(turns, TOOLS, options)
            self._rendered[key] = text.partition(_NEXT)[0]
        return self._rendered[key]

    def after_header(self, whole: str) -> str:
        return whole[self.markers.align(self.header, whole)[1] :]

    def showing(self, message: Message, *words: str) -> str:
        """The turn, from a place in which the template shows all these words."""
        wholes = (self.whole(message, place) for place in ("last", "earlier"))
        return next((whole for whole in wholes if all(word in whole for word in words)), "")

    def _learn_call_form(self) -> bool:
        calling = said(calls=CALLS[:1])
        for way in call_forms(self._can):
            self._can = way
            if whole := self.showing(calling, *VALUES):
                break
        else:
            return False
        # An object that is printed as Python would print it was meant to be JSON text.
        if repr(ARGUMENTS) in whole:
            self._can = replace(way, calls="string")
            as_text = self.showing(calling, *VALUES)
            self._can = self._can if as_text and repr(ARGUMENTS) not in as_text else way
        if self._names_by_id(calling):
            self._format = replace(self._format, call_id=NAME_IN_ID)
        return True

    def _names_by_id(self, calling: Message) -> bool:
        turn = self.whole(calling)
        if VALUES[1] not in turn:  # What follows an earlier turn may name the tool too.
            turn = self.whole(calling, "earlier").partition(VALUES[1])[0]
        return IDS[0] in turn and NAMES[0] not in turn

    def _learn_reasoning_key(self) -> bool:
        before = self._can
        for key in *reasoning_keys(self._template), _IN_PARTS:
            if key != _IN_PARTS and key not in self._template.source and self._is_jinja:
                continue
            self._can = replace(before, reasoning_key=key)
            # A template that wants text prints a list of parts as it is.
            wholes = map(self._with_thought, (said(TEXT, THOUGHT), said("", THOUGHT, CALLS[:1])))
            if any(whole and not _PRINTED_PARTS.search(whole) for whole in wholes):
                return True
        for key in message_fields(self._template):
            self._can = replace(before, reasoning_key=key)
            if self._is_set_apart(self.showing(said(TEXT, THOUGHT), THOUGHT, TEXT)):
                return True
        self._can = before
        return False

    def _is_set_apart(self, whole: str) -> bool:
        """Whatever its field is called, text in tags before the answer is no part of that."""
        before, _, after = whole.partition(THOUGHT)
        closer = mirrored("".join(self.markers.units(before)[-1:]))
        return bool(closer) and after.lstrip().startswith(closer) and TEXT in after

    @property
    def _is_jinja(self) -> bool:
        return "{%" in self._template.source

    def _with_thought(self, message: Message) -> str:
        return self.showing(message, THOUGHT) if self.shows_calls or not message.calls else ""

    def _learn_header(self) -> str:
        shown = [self.whole(said(TEXT)), self.whole(said(TEXT), "earlier")]
        if self.shows_calls:
            shown.append(self.showing(said(calls=CALLS[:1]), *VALUES))
        if self.shows_reasoning:
            shown += map(self._with_thought, (said(TEXT, THOUGHT), said("", THOUGHT, CALLS[:1])))
        leads = (whole[: found.start()] for whole in shown if (found := _WORDS.search(whole)))
        agreed = (self.markers.align(self.prompt, lead)[0] for lead in leads)
        return self.prompt[: min(agreed, default=len(self.prompt))]

    def _render(
        self, turns: Sequence[Message], tools: Sequence[OfferedTool], options: Mapping[str, Any]
    ) -> str:
        conversation = [Message("user", _QUESTION), *turns]
        offered = tools if self._has_tools else ()
        messages, definitions = adapt(conversation, offered, self._format, self._can)
        for message in messages:
            if thought := message.pop(_IN_PARTS, None):
                text = {"type": "text", "text": turns[0].content}
                message["content"] = [{"type": "thinking", "thinking": thought}, text]
        try:
            whole = self._template.render(messages, definitions, {**self._options, **options})
        except TemplateError:
            return ""
        return whole.partition(_QUESTION)[2]
