"""Learn a template's abilities by rendering small conversations through it."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from toolwire.models.prompt.abilities import Abilities
from toolwire.models.prompt.adapt import adapt
from toolwire.models.prompt.reasoning import opening
from toolwire.models.prompt.template import Template, TemplateError
from toolwire.models.prompt.thinking import switched
from toolwire.models.request.conversation import Message, OfferedTool, PastCall
from toolwire.parsers import Format, parse

_PROPERTIES = {
    "probe_count": {"type": "integer", "description": "How many."},
    "probe_text": {"type": "string", "description": "Which."},
}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": list(_PROPERTIES)}
TOOL = OfferedTool("probe_tool", "Probe description.", _SCHEMA)
_INNER = {"type": "object", "properties": {"deep_key": {"type": "string", "enum": ["deep_one"]}}}
_INTRICATE_KEYS = {
    "referred": {"$ref": "#/$defs/Inner"},
    "listed": {"type": "array", "items": {"type": "string", "enum": ["deep_two"]}},
    "united": {"anyOf": [{"type": "string", "enum": ["deep_three"]}, {"type": "null"}]},
    "typed": {"type": ["string", "null"], "enum": ["deep_four", None]},
    "description": {"type": "string", "description": "deep_five"},
}
_INTRICATE = replace(
    TOOL, parameters={"type": "object", "properties": _INTRICATE_KEYS, "$defs": {"Inner": _INNER}}
)
CALL = PastCall(TOOL.name, {"probe_count": 7, "probe_text": "alpha beta"}, "probeId01")
_OTHER_CALL = PastCall(TOOL.name, {"probe_count": 8, "probe_text": "gamma delta"}, "probeId02")

_SYSTEM, _LATE = Message("system", "First rule."), Message("system", "Second rule.")
_ASK, _ASK_AGAIN = Message("user", "First question."), Message("user", "Second question.")
_SAY, _SAY_AGAIN = Message("assistant", "First reply."), Message("assistant", "Second reply.")
_CALLING = Message("assistant", calls=[CALL])
_RESULT = Message("tool", "First result.", call_id=CALL.id)
_OTHER_RESULT = Message("tool", "Second result.", call_id=_OTHER_CALL.id)
_THOUGHT = "Some thought."
_USUAL_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "thought", "tool_plan")
_FIELD = re.compile(r"""\b(\w+)(?:\.get\(\s*['"]|\[\s*['"]|\.)([a-z]\w*)""")
_OF_REASONING = re.compile("think|thought|reason|analys|scratch|plan|rational|reflect|monolog")
_NO_THOUGHT = re.compile(
    "role|^content|name|tool|function|refusal|effort|budget|level|mode|enable|signature|_id$"
)


class Probe:
    def __init__(
        self,
        template: Template,
        format: Format,
        options: Mapping[str, Any],
        tools: Sequence[OfferedTool],
    ) -> None:
        self._template, self._format, self._tools = template, format, tools
        self._options = {**options, "add_generation_prompt": True}
        self._can, self._keys = Abilities(), reasoning_keys(template)
        demands: list[dict[str, Any]] = [{}, {"needs_parts": True}]
        demands += [{"needs_reasoning": True, "reasoning_key": key} for key in self._keys]
        any(self._try([_ASK, _SAY, _ASK_AGAIN], **demand) for demand in demands)
        self.basics = self._can
        """What the template demands of the plainest conversation."""

    def abilities(self, teaches_format: bool) -> Abilities:
        """`teaches_format` says that the template's own words on tools are about this format."""
        self._try([_SYSTEM, _ASK], system=True)
        speaks_format = self._learn_calls(_with_tools(self._can)) or teaches_format
        if speaks_format and self._tools:
            self._learn_tools()
        self._learn_roles()
        if speaks_format:
            self._learn_results()
            self._unlearn_what_fades()
        self._learn_last_turn()
        self._learn_reasoning()
        if self._can.calls:
            self._learn_call_turns()
        return self._can

    def check(self) -> None:
        """Raise `TemplateError` if not even one question comes through."""
        adapted = adapt([_ASK], [], self._format, self._can)
        if _ASK.content not in self._template.render(*adapted, self._options):
            raise TemplateError("it leaves out the user's message")

    def sample(self) -> str:
        """What the template makes of a tool, whether or not it can be used."""
        return self.render(_with_tools(self._can), [_ASK])

    def written_call(self) -> str | None:
        """The template's own rendering of `CALL`, if the format can read it."""
        found = next(self._ways_to_call(_with_tools(self._can)), None)
        return found[1] if found else None

    def _learn_calls(self, can: Abilities) -> bool:
        for way, _ in self._ways_to_call(can):
            self._can = replace(
                self._can, calls=way.calls, needs_null_content=way.needs_null_content
            )
            return True
        return False

    def _ways_to_call(self, can: Abilities) -> Iterator[tuple[Abilities, str]]:
        for way in call_forms(can):
            turn = self._turn(way, _CALLING)
            if turn and reads_call(self._format, turn):
                yield way, turn

    def _learn_tools(self) -> None:
        def lists_tool(text: str) -> bool:
            return all(word in text for word in (TOOL.name, *_PROPERTIES))

        if not self._try([_ASK], lists_tool, tools="native") and self._can.system:
            self._try([_ASK], lists_tool, tools="system field")
        bare = self.render(replace(self._can, bare_tools=True), [_ASK], [OfferedTool(TOOL.name)])
        self._can = replace(self._can, bare_tools=TOOL.name in bare)
        for schemas in "whole", "walked", "flat":
            self._can = replace(self._can, schemas=schemas)
            shown = self.render(self._can, [_ASK], [_INTRICATE])
            if all(word in shown for word in re.findall(r"deep_\w+", str(_INTRICATE))):
                break

    def _learn_roles(self) -> None:
        if self._can.system:
            if re.search(r"""["']developer["']""", self._template.source):
                self._try([replace(_SYSTEM, role="developer"), _ASK], developer=True)
            if self._shows(replace(self._can, late_system=True), [_ASK, _LATE, _ASK_AGAIN]):
                self._try([_SYSTEM, _ASK, _SAY, _LATE, _ASK_AGAIN], late_system=True)
            self._try([_SYSTEM], without_user=True)
        self._try([_ASK, _ASK_AGAIN, _SAY, _SAY_AGAIN, _ASK], repeated_roles=True)
        as_user = self.render(replace(self._can, repeated_roles=True), [_as_user(_SAY), _ASK])
        self._try([_SAY, _ASK], lambda text: text != as_user, assistant_first=True)
        self._try([_ASK, Message("assistant"), _ASK_AGAIN], empty_assistant=True)

    def _learn_results(self) -> None:
        if not (self._can.calls or self._can.tools):
            return  # A template that prints any role would pass, though its model knows none.
        unmarked = self.render(self._can, [_ASK, _CALLING, _as_user(_RESULT)])
        for needs_name in False, True:
            found = {"results": True, "needs_result_name": needs_name}
            if self._try([_ASK, _CALLING, _RESULT], lambda text: text != unmarked, **found):
                self._try([_ASK, _CALLING, _RESULT, _ASK_AGAIN], user_after_result=True)
                self._try([_ASK, _RESULT, _SAY, _OTHER_RESULT], stray_results=True)
                return

    def _unlearn_what_fades(self) -> None:
        """Some templates show a call, a result or the system message only at certain turns."""
        other = Message("assistant", calls=[_OTHER_CALL])
        messages = [_ASK, _CALLING, _RESULT, _SAY, _ASK_AGAIN, other, _OTHER_RESULT]
        earlier, _, later = self.render(self._can, messages).partition(_ASK_AGAIN.content)
        turn = later.partition(_OTHER_RESULT.content)[0].removeprefix(self._header(self._can))
        if CALL.arguments["probe_text"] not in earlier or not reads_call(
            self._format, turn, _OTHER_CALL
        ):
            self._can = replace(self._can, calls=None)
        if not self._shows(self._can, messages):
            self._can = replace(self._can, results=False, stray_results=False)
        if not self._shows(self._can, [_SYSTEM, _ASK, _CALLING, _RESULT]):
            self._can = replace(self._can, system=False, late_system=False, without_user=False)

    def _learn_last_turn(self) -> None:
        def opens_turn(last: Message) -> bool:
            opened = self.render(self._can, [_ASK, last])
            return bool(opened) and opened != self.render(self._can, [_ASK, last], opens_turn=False)

        self._can = replace(self._can, assistant_last=opens_turn(_SAY) and opens_turn(_CALLING))

    def _learn_reasoning(self) -> None:
        """A request may switch thinking on, and some templates show reasoning only then."""
        given = self._options
        for options in given, given | switched(True):
            self._options = options
            if not self._can.reasoning_key:
                self._learn_reasoning_key()
        self._options = given

    def _learn_reasoning_key(self) -> None:
        thinking = [_ASK, replace(_CALLING, reasoning=_THOUGHT), _RESULT]
        for messages in thinking, [_ASK, replace(_SAY, reasoning=_THOUGHT)]:
            for key in self._keys:
                if self._try(messages, lambda text: _THOUGHT in text, reasoning_key=key):
                    return

    def _learn_call_turns(self) -> None:
        both = Message("assistant", calls=[CALL, _OTHER_CALL])
        values = [call.arguments["probe_text"] for call in both.calls]
        messages = [_ASK, both, _RESULT, _OTHER_RESULT]
        self._try(messages, lambda text: all(v in text for v in values), several_calls=True)
        # Some templates drop the text once a later turn exists, or put it after the results.
        talking = replace(_CALLING, content=_SAY.content, reasoning=_THOUGHT)
        messages = [_ASK, talking, _RESULT, _SAY_AGAIN, _ASK_AGAIN]
        if not self._try(messages, lambda text: values[0] in text, text_with_calls=True):
            if not self._shows(self._can, messages):  # It joins the two halves again.
                self._can = replace(self._can, repeated_roles=False)
            hidden = _THOUGHT not in self.render(self._can, messages[:3])
            if hidden and self._can.reasoning_key:
                self._try(messages[:3], lambda text: _THOUGHT in text, reasoning_needs_calls=True)

    def _try(
        self,
        messages: Sequence[Message],
        check: Callable[[str], bool] = bool,
        **abilities: Any,
    ) -> bool:
        """Adopt the abilities if the messages then come through."""
        can = replace(self._can, **abilities)
        if works := self._shows(can, messages, check):
            self._can = can
        return works

    def _shows(
        self, can: Abilities, messages: Sequence[Message], check: Callable[[str], bool] = bool
    ) -> bool:
        text, place = self.render(can, messages), 0
        for message in messages:
            place = text.find(message.content, place)
            if place < 0:
                return False
        # A template that wants text prints a list of parts as Python would.
        return "'type': 'text'" not in text and check(text)

    def _turn(self, can: Abilities, message: Message) -> str | None:
        """The text of an assistant turn, from where the model would start to write it."""
        for results in True, False:
            way = replace(can, results=results, needs_result_name=True)
            if whole := self.render(way, [_ASK, message, _RESULT]):
                rest = whole.partition(_ASK.content)[2].partition(_RESULT.content)[0]
                return rest.removeprefix(self._header(can))
        return None

    def _header(self, can: Abilities) -> str:
        """What stands between a question and the model's first token."""
        prompt = self.render(can, [_ASK])
        return prompt.removesuffix(opening(self._format, prompt)).partition(_ASK.content)[2]

    def render(
        self,
        can: Abilities,
        messages: Sequence[Message],
        tools: Sequence[OfferedTool] | None = None,
        opens_turn: bool = True,
        with_images: bool = False,
    ) -> str:
        """Nothing if the template refuses."""
        try:
            adapted = adapt(messages, tools or self._tools, self._format, can, with_images)
            options = self._options | {"add_generation_prompt": opens_turn}
            return self._template.render(*adapted, options)
        except TemplateError:
            return ""


def call_forms(can: Abilities) -> Iterator[Abilities]:
    """The ways to hand a template a call, the most usual first."""
    for null in False, True:
        for form in "object", "string":
            yield replace(can, calls=form, needs_null_content=null)


def message_fields(template: Template) -> list[str]:
    """The template's own fields of a message, which might hold text that the model wrote."""
    found = _FIELD.findall(template.source)
    messages = {variable for variable, field in found if field == "role"}
    fields = dict.fromkeys(field for variable, field in found if variable in messages)
    return [field for field in fields if not _NO_THOUGHT.search(field)]


def reasoning_keys(template: Template) -> list[str]:
    """The usual fields for reasoning, then the template's own that have a like name."""
    own = filter(_OF_REASONING.search, message_fields(template))
    return list(dict.fromkeys([*_USUAL_REASONING_KEYS, *own]))


def reads_call(format: Format, turn: str, wanted: PastCall = CALL) -> bool:
    """The turn may go on past its end, which a call without a closer would take in."""
    ends = {len(turn), *(turn.find(stop) for stop in format.stops)} - {-1}
    calls = [call for end in ends for call in parse(turn[:end], format, [TOOL.definition()]).calls]
    return (wanted.name, wanted.arguments) in [
        (call.name, json.loads(call.arguments)) for call in calls
    ]


def _with_tools(can: Abilities) -> Abilities:
    return replace(can, tools="native")


def _as_user(message: Message) -> Message:
    return Message("user", message.content)
