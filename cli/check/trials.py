"""What a model is asked, and what a right reply holds."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
Wanted = tuple[str, Json]
"""A tool's name and its arguments."""


@dataclass(frozen=True)
class CheckTrial:
    name: str
    question: str
    tools: Sequence[Json]
    calls: Sequence[Wanted] = ()
    """In any order."""
    past: Sequence[tuple[Wanted, str]] = ()
    """The calls of an earlier turn, each with its result."""
    says: Sequence[str] = ()
    """What the answer's text can only have from those results."""
    options: Json = field(default_factory=dict)
    follows: str | None = None
    """The trial whose reply, if it was right, goes back as the earlier turn."""

    @property
    def schemas(self) -> dict[str, Json]:
        return {tool["name"]: tool["parameters"] for tool in self.tools}

    def request(self, own_turn: Json | None = None) -> Json:
        messages: list[Json] = [{"role": "user", "content": self.question}]
        if self.past:
            calls = [_past_call(number, *call) for number, (call, _) in enumerate(self.past)]
            turn = own_turn or {"role": "assistant", "content": None, "tool_calls": calls}
            messages.append(turn)
            for call, (_, result) in zip(turn["tool_calls"], self.past, strict=True):
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        tools = [{"type": "function", "function": tool} for tool in self.tools]
        return {"messages": messages, "tools": tools, **self.options}


def _past_call(number: int, name: str, arguments: Json) -> Json:
    # Mistral's templates take no id but one of nine letters and digits.
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": f"call{number:05}", "type": "function", "function": function}


def _object(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _tool(name: str, description: str, /, **properties: Json) -> Json:
    return {"name": name, "description": description, "parameters": _object(**properties)}


def _copying(name: str, text: str) -> CheckTrial:
    question = f"Save a note with exactly this text, unchanged:\n\n{text}"
    return CheckTrial(name, question, [_NOTE], [("save_note", {"text": text})])


def _weather(city: str) -> Wanted:
    return "get_weather", {"city": city}


_TEXT, _WHOLE = {"type": "string"}, {"type": "integer"}
_WEATHER = _tool("get_weather", "Get the current weather in a city.", city=_TEXT)
_CLOCK = _tool("get_time", "Get the current time.")
_NOTE = _tool("save_note", "Save a note.", text=_TEXT)
_LAMP = _tool("dim_lamp", "Set the brightness of a room's lamp.", room=_TEXT, level=_WHOLE)
_HEATER = _tool(
    "set_heater",
    "Set the heater.",
    degrees={"type": "number"},
    minutes=_WHOLE,
    fan={"type": "boolean"},
    mode={"type": "string", "enum": ["eco", "boost"]},
)
_PARCEL = _tool("track_parcel", "Find a parcel by its code.", code=_TEXT)
_ORDER = _tool(
    "place_order",
    "Order goods for a customer.",
    customer=_object(name=_TEXT, city=_TEXT),
    items={"type": "array", "items": _object(product=_TEXT, count=_WHOLE)},
)
_TAGS = _tool("set_tags", "Set the photo's tags.", tags={"type": "array", "items": _TEXT})
_FIND = _tool("find_user", "Find the id of a user.", name=_TEXT)
_LOCK = _tool("lock_account", "Lock the account of the user with this id.", user_id=_WHOLE)

_OSLO, _LIMA = _weather("Oslo"), _weather("Lima")
_IN_OSLO, _IN_BOTH = "What is the weather in Oslo?", "What is the weather in Oslo and in Lima?"
_SLEET, _FOG = '{"celsius": 17, "sky": "sleet"}', '{"celsius": 23, "sky": "fog"}'
_DIM = 'Dim the lamp in the room "attic" to level 40.'
_DIMMED = "dim_lamp", {"room": "attic", "level": 40}
_ORDERED = {
    "customer": {"name": "Ada", "city": "Turin"},
    "items": [{"product": "rope", "count": 2}, {"product": "lamp", "count": 5}],
}

TRIALS = [
    CheckTrial("simple", _IN_OSLO, [_WEATHER], [_OSLO]),
    CheckTrial("no-arguments", "What time is it?", [_CLOCK], [("get_time", {})]),
    CheckTrial("several-tools", _DIM, [_WEATHER, _NOTE, _LAMP, _CLOCK], [_DIMMED]),
    CheckTrial("no-call-needed", "Say hello to me in French.", [_WEATHER]),
    CheckTrial(
        "types",
        "Set the heater to 21.5 degrees for 90 minutes, in eco mode, with the fan off.",
        [_HEATER],
        [("set_heater", {"degrees": 21.5, "minutes": 90, "fan": False, "mode": "eco"})],
    ),
    CheckTrial(
        "digits-as-text",
        "Track the parcel with the code 90210.",
        [_PARCEL],
        [("track_parcel", {"code": "90210"})],
    ),
    CheckTrial(
        "list",
        'Set the tags of the photo to "sea", "dusk" and "boat".',
        [_TAGS],
        [("set_tags", {"tags": ["sea", "dusk", "boat"]})],
    ),
    CheckTrial(
        "nested",
        'Order 2 of the product "rope" and 5 of the product "lamp" for the customer Ada in Turin.',
        [_ORDER],
        [("place_order", _ORDERED)],
    ),
    _copying("quotes", 'She said "it\'s in C:\\temp\\new" and left'),
    _copying("lines", "def half(n):\n    if n:\n        return n / 2"),
    _copying("unicode", "Grüße aus 東京 🌊"),
    _copying("tags-in-text", "<b>fish & chips</b> if a < b"),
    _copying("json-in-text", 'Send {"a": [1, 2]}, then a lone } and stop'),
    CheckTrial("parallel", _IN_BOTH, [_WEATHER], [_OSLO, _LIMA]),
    CheckTrial("parallel-tools", f"{_IN_OSLO} Also: {_DIM}", [_WEATHER, _LAMP], [_OSLO, _DIMMED]),
    CheckTrial(
        "one-at-a-time",
        "What is the weather in Oslo, and after that in Lima?",
        [_WEATHER],
        [_OSLO],
        options={"parallel_tool_calls": False},
    ),
    CheckTrial("strict", _DIM, [_LAMP | {"strict": True}], [_DIMMED]),
    CheckTrial(
        "choice-required",
        "I have just landed in Oslo.",
        [_WEATHER],
        [_OSLO],
        options={"tool_choice": "required"},
    ),
    CheckTrial(
        "choice-named",
        "What time is it in Lima?",
        [_CLOCK, _WEATHER],
        [_LIMA],
        options={"tool_choice": {"type": "function", "function": {"name": "get_weather"}}},
    ),
    CheckTrial(
        "choice-none", "Tell me a fact about Oslo.", [_WEATHER], options={"tool_choice": "none"}
    ),
    CheckTrial(
        "second-turn", _IN_OSLO, [_WEATHER], [], [(_OSLO, _SLEET)], ["17"], follows="simple"
    ),
    CheckTrial(
        "two-results", _IN_BOTH, [_WEATHER], [], [(_OSLO, _SLEET), (_LIMA, _FOG)], ["17", "23"]
    ),
    CheckTrial(
        "second-call",
        "Find the user Ada, then lock her account.",
        [_FIND, _LOCK],
        [("lock_account", {"user_id": 4821})],
        [(("find_user", {"name": "Ada"}), '{"user_id": 4821}')],
    ),
]
