"""Judge whether a template's turns read back. It shares nothing with inference or its proof.

transformers renders the turns, a list of vendors' stop tokens ends them, and the probes are others.
"""

import json
import os
import random
import re
import string
from dataclasses import dataclass

import jinja2
from transformers.utils.chat_template_utils import render_jinja_template

from tests.models.prompt.helpers import byte_checkpoint
from toolwire.models.detection.detect import detect, prompt_builder
from toolwire.models.request.conversation import Conversation, Message, OfferedTool
from toolwire.models.request.trace import Trace
from toolwire.parsers import Parser, fold

# Model-labelled, from the templates.
_STOPS = """</s> <|im_end|> <|eot_id|> <|eom_id|> <|eot|> <｜end▁of▁sentence｜> <turn|>
<end_of_turn> <|tool_response> <|observation|> <|user|> <|call|> <|return|> <|eos|>
<|content_model_end_sampling|> </assistant> <|assistant_end|> <seed:eos> <|END_OF_TURN_TOKEN|>
<|ifm|im_end|> <|end_of_msg|> <end_of_sentence> [e~[ <SPECIAL_12> <sep> <|end_of_text|>
<|role_end|> <｜hy_eos:opensource｜> <|calls|> <|endoftext|> <|START_OF_TURN_TOKEN|>"""
STOPS = _STOPS.split()
STOPS_UNLESS_INSIDE = ["<|end|>", "<|message_sep|>", "<|eom|>"]

PLACE = {"type": "object", "properties": {"lat": {"type": "number"}, "zone": {"type": "string"}}}
FIELDS = {
    "city": {"type": "string"},
    "days": {"type": "integer"},
    "metric": {"type": "boolean"},
    "postcode": {"type": "string"},
    "spot": PLACE,
    "hours": {"type": "array", "items": {"type": "integer"}},
}
FIELDS = {key: schema | {"description": "As it says."} for key, schema in FIELDS.items()}
OFFERED = [
    OfferedTool(name, "Look it up.", {"type": "object", "properties": fields, "required": []})
    for name, fields in [("get_forecast", FIELDS), ("get_tides", FIELDS), ("list_cities", {})]
]
TOOLS = [tool.definition() for tool in OFFERED]
ASKED, LATER = "Will it rain?", "Much obliged."
TEXT, THOUGHT = "Bring an umbrella tomorrow.", "Clouds suggest showers."
QUOTED = 'the "old" town\nby C:\\docks & <pier>'
SIMPLE = ("get_forecast", {"city": "São Paulo", "days": 3})
TYPED = {"hours": [6, 18], "metric": True, "postcode": "01310", "spot": {"lat": -23.5, "zone": "B"}}
PROBES = {
    "one call": ("", "", [SIMPLE]),
    "two calls": ("", "", [SIMPLE, ("get_tides", {"city": "Santos"})]),
    "no arguments": ("", "", [("list_cities", {})]),
    "typed values": ("", "", [("get_tides", TYPED)]),
    "quotes": ("", "", [("get_tides", {"city": QUOTED})]),
    "text": (TEXT, "", []),
    "text and call": (TEXT, "", [SIMPLE]),
    "reasoning and text": (TEXT, THOUGHT, []),
    "reasoning and call": ("", THOUGHT, [SIMPLE]),
}
THINKING = {"enable_thinking": True, "thinking": True}
_MARKER_NAME = re.compile(
    r"(?:(?<=<)|(?<=<\|)|(?<=｜))/?[A-Za-z][\w▁]*|(?<=\[)/?[A-Z][A-Z_ ]{3,}(?=\])"
)


@dataclass
class Result:
    detection: object
    has_calls: bool
    has_reasoning: bool
    faults: dict

    @property
    def counts(self):
        return self.has_calls or self.has_reasoning


def renamed(source, seed):
    """The template with each marker's name drawn at random. Odd seeds part openers from closers."""
    environment = jinja2.Environment(keep_trailing_newline=True)
    pieces, place = [], 0
    source = source.replace("\r\n", "\n")
    for _, kind, text in environment.lex(source):
        if kind in ("data", "string"):
            start = source.index(text, place)
            pieces += [source[place:start], _rename(text, seed)]
            place = start + len(text)
        elif text.strip():
            end = source.index(text.strip(), place) + len(text.strip())
            pieces.append(source[place:end])
            place = end
    return "".join(pieces) + source[place:]


def _rename(text, seed):
    def new(found):
        slash, name = "/" * found[0].startswith("/"), found[0].lstrip("/")
        chance = random.Random(f"{seed} {slash * (seed % 2)} {name}")
        word = "".join(chance.choices(string.ascii_lowercase, k=chance.randint(4, 9)))
        return found[0] if name == "s" else slash + (word.upper() if name.isupper() else word)

    return _MARKER_NAME.sub(new, text)


def judge(source, seed=None, tokens=True, formats=None, stops=()):
    """With a seed the markers are renamed. Without `tokens`, only `<s>` and `</s>` are tokens."""
    stops, unless_inside = [*STOPS, *stops], STOPS_UNLESS_INSIDE
    if seed is not None:
        source = renamed(source, seed)
        stops, unless_inside = (
            [*s, *(_rename(x, seed) for x in s)] for s in (stops, unless_inside)
        )
    writer = Writer(source, stops, unless_inside)
    checkpoint = byte_checkpoint(source, writer.composed_tags() if tokens else (), bare=not tokens)
    detection = detect(checkpoint, {}, None, formats=formats)
    builder = prompt_builder(checkpoint, detection, {})
    result = Result(detection, False, False, {})
    for name, (text, thought, calls) in PROBES.items():
        for options in [{}, THINKING] if thought else [{}]:
            written = writer.output(text, thought, calls, options)
            if not written or (thought and THOUGHT not in written[0]):
                continue
            output, follows_prompt = written
            if any(quote + QUOTED + quote in output for quote in "'\""):
                continue  # No reader can tell where such a string ends.
            asked = Conversation([Message("user", ASKED)], OFFERED, options)
            is_open = builder.render(asked, Trace()).reasoning == "open"
            is_open = is_open and (follows_prompt or bool(thought))
            expected = (text if text in output else "", thought, calls)
            result.has_calls |= bool(calls)
            result.has_reasoning |= bool(thought)
            for step in len(output), 3:
                found = _read(detection.format, output, is_open, step)
                if found != expected and not (
                    calls and found == ("", text, calls) and writer.muses
                ):
                    result.faults[name] = f"{output!r} gave {found}"
    return result


def _read(format, output, is_open, step):
    parser = Parser(format, TOOLS, is_open)
    events = [e for at in range(0, len(output), step) for e in parser.feed(output[at : at + step])]
    reply = fold(events + parser.finish())
    calls = [(call.name, json.loads(call.arguments)) for call in reply.calls]
    return reply.content or "", reply.reasoning or "", calls


class Writer:
    """Takes from a template the text that a model would write."""

    def __init__(self, source, stops, unless_inside):
        self.source, self.stops, self.unless_inside = source, stops, unless_inside
        self.as_text = False
        plain = self.output("", "", [SIMPLE], {})
        self.as_text = not plain or "{'city'" in plain[0]
        beside, mused = self.output(TEXT, "", [SIMPLE], {}), self.output("", TEXT, [SIMPLE], {})
        self.muses = bool(beside) and beside == mused
        """Whether the template writes the text beside a call as reasoning."""

    def output(self, text, thought, calls, options):
        """The turn, and whether it goes on from the whole prompt. None if it is not shown."""
        prompt = self._render([], options, True)
        later = [{"role": "user", "content": LATER}]
        if calls:
            later = [
                {"role": "tool", "name": name, "tool_call_id": _id(name, n), "content": LATER}
                for n, (name, _) in enumerate(calls)
            ]
        words = [name for name, _ in calls] or [text]
        words += [calls[0][1]["city"][-5:]] if calls[:1] == [SIMPLE] else []
        for message in self._messages(text, thought, calls):
            for after in ([], later) if thought else (later, []):
                whole = self._render([message, *after], options, bool(after)).partition(LATER)[0]
                output, follows_prompt = _past(prompt, whole)
                turn = self._cut(output, words[-1], is_last=not after)
                if thought and not follows_prompt and _closes_at_once(prompt, turn):
                    return None
                if prompt and all(word in turn for word in words):
                    return turn, follows_prompt
        return None

    def composed_tags(self):
        """The tags with a suffix, which a template puts together and so never spells."""
        turn, _ = self.output("", "", [SIMPLE], {}) or ("", False)
        return [tag for tag in re.findall(r"</?\w+:\w+>", turn) if tag not in self.source]

    def _messages(self, text, thought, calls):
        made = [
            {
                "id": _id(name, n),
                "type": "function",
                "function": {
                    "name": name,
                    "arguments": json.dumps(given, ensure_ascii=False) if self.as_text else given,
                },
            }
            for n, (name, given) in enumerate(calls)
        ]
        keys = ["reasoning_content", "reasoning", "thinking", "tool_plan"]
        message = {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})
        if thought:
            message |= dict.fromkeys(keys, thought)
        yield message
        if not text:
            yield message | {"content": None}
        yield {"reasoning_content": ""} | message
        if made and "tool_call_id" in self.source:  # Kimi's ids hold the names.
            named = [
                c | {"id": f"functions.{c['function']['name']}:{n}"} for n, c in enumerate(made)
            ]
            yield message | {"tool_calls": named}

    def _cut(self, output, last_word, is_last):
        ends = [output.find(stop) for stop in self.stops]
        start = max(output.rfind(last_word), output.rfind(TEXT), 0)
        ends += [output.find(stop, start) for stop in self.unless_inside]
        return output[: min((at for at in ends if at >= 0), default=len(output) * is_last)]

    def _render(self, messages, options, opens_turn, tools=TOOLS):
        try:
            rendered, _ = render_jinja_template(
                [[{"role": "user", "content": ASKED}, *messages]],
                tools=tools,
                chat_template=self.source,
                add_generation_prompt=opens_turn,
                bos_token="<s>",
                eos_token="</s>",
                **options,
            )
        except Exception:  # Some cannot take a nested schema.
            return self._render(messages, options, opens_turn, TOOLS[-1:]) if tools[1:] else ""
        return rendered[0].partition(ASKED)[2]


def _closes_at_once(prompt, turn):
    """Whether the prompt ends in the closer that follows the turn's reasoning."""
    closer = re.match(rf"\s*{THOUGHT}\s*(<[^<>]+>)", turn)
    return bool(closer) and prompt.rstrip().endswith(closer[1])


def _id(name, number):
    return f"callnum0{number}"


def _past(prompt, whole):
    """What follows the prompt or, where the two part, the marker or word at which they do."""
    spaced = r"\s*" + r"\s*".join(map(re.escape, prompt.split()))
    if found := re.match(spaced, whole):
        return whole[found.end() :], True
    if len(prompt) > 400:  # It repeats instructions, and ends in the turn's own header.
        return whole.partition(prompt[prompt.rindex("<") :])[2], True
    solid = [at for at, sign in enumerate(whole) if not sign.isspace()]
    same = len(os.path.commonprefix(["".join(prompt.split()), "".join(whole.split())]))  # noqa: RUF071
    at = solid[same] if same < len(solid) else len(whole)
    begun = re.search(r"(?:<+[^<>]*|[\[⟦][^\]⟧\n]*|%%\w*)\Z", whole[:at])
    return whole[begun.start() if begun else at :], False
