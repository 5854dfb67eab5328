"""A checkpoint's `response_template` says how to read its output. This writes turns to match it.

Those turns are then learnt from like a chat template's, once transformers' reader has read them.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from toolwire.models.detection.learning.examples import example
from toolwire.models.detection.learning.stage import ARGUMENTS, CALLS, NAMES, VALUES, said
from toolwire.models.detection.learning.turns import Turns
from toolwire.models.prompt.template import failures_as_refusals
from toolwire.models.request.conversation import Json
from toolwire.parsers import Call, Format, write_calls

_REASONING_FIELDS = ("reasoning_content", "thinking", "reasoning")
_PLACEHOLDER = re.compile(r"\{([\w.]+)\}")
_HEADER = "<|described_turn|>"
END = "<|described_end|>"


class ResponseTemplate:
    origin = "a response_template"
    source = ""

    def __init__(self, spec: Any, stops: Collection[str]) -> None:
        """Raises TemplateError if transformers refuses it."""
        with failures_as_refusals():
            from transformers.utils.chat_parsing.response_templates import load_response_template

            load_response_template(spec)
        self._spec, self._stops, fields = spec, stops, spec["fields"]
        self._reasoning: Json = next((fields[k] for k in _REASONING_FIELDS if k in fields), {})
        self._content: Json = fields.get("content", {})
        self._calls: Json = fields.get("tool_calls", {})
        self.has_calls = bool(self._calls)

    def reads_calls_of(self, turns: Turns) -> bool:
        """Whether transformers finds the sample call in what a template writes for it."""
        return bool(self._with_the_call(turns.showing(said(calls=CALLS[:1]), *VALUES)))

    def reads_format(self, format: Format) -> bool:
        """Whether it finds that call, and nothing else, in what a format writes."""
        read = self._with_the_call(write_calls(format, [Call(NAMES[0], json.dumps(ARGUMENTS))]))
        return bool(read) and not str(read.get("content") or "").strip()

    def _with_the_call(self, turn: str) -> Json:
        from transformers.utils.chat_parsing import parse_response

        for stop in "", *self._stops:
            try:
                read: Json = parse_response(turn + stop, self._spec, prefix="")
                calls = [call.get("function", call) for call in read["tool_calls"]]
                if [(call["name"], call["arguments"]) for call in calls] == [(NAMES[0], ARGUMENTS)]:
                    return read
            except (ValueError, LookupError, TypeError, AttributeError):
                continue
        return {}

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        with failures_as_refusals():
            turns = (self._turn(m) if m["role"] == "assistant" else m["content"] for m in messages)
            return END.join([*turns, _HEADER if options["add_generation_prompt"] else ""])

    def _turn(self, message: Json) -> str:
        text = _HEADER
        for field, key in (self._reasoning, "reasoning_content"), (self._content, "content"):
            opener = self._side(field, "open")
            if message.get(key) and opener.strip():
                text += opener + message[key] + self._side(field, "close")
            elif key == "content":
                text += message[key] or ""
        if self._calls and (calls := message.get("tool_calls")):
            text += "".join(self._written(calls))
        return text

    def _side(
        self, field: Json, side: str, groups: Mapping[str, str] = {}, fullest: bool = True
    ) -> str:
        if pattern := field.get(f"{side}_pattern"):
            text = example(pattern, groups, fullest)
        else:
            literal = field.get(side, "")
            text = literal if isinstance(literal, str) else literal[0]
        for stop in self._stops if side == "close" else ():
            text = text.removesuffix(stop)
        return text

    def _written(self, calls: Sequence[Json]) -> Iterator[str]:
        field = self._calls
        scopes = [self._scope(call) for call in calls]
        if field.get("content") == "python-call-list":
            yield self._region({}, f"[{', '.join(map(_python_call, calls))}]", True, True)
        elif field.get("transform_each"):
            yield self._region({}, self._body(scopes), True, True)
        elif not field.get("repeats"):
            yield self._region({}, self._body([scope["content"] for scope in scopes]), True, True)
        else:
            for at, scope in enumerate(scopes):
                body = self._body(scope["content"])
                yield self._region(scope, body, at == 0, at == len(scopes) - 1)

    def _region(self, groups: Json, body: str, is_first: bool, is_last: bool) -> str:
        opener = self._side(self._calls, "open", groups, is_first)
        return opener + body + self._side(self._calls, "close", groups, is_last)

    def _scope(self, call: Json) -> Json:
        """What the reader must have found, for its transform to make this call."""
        scope: Json = {}
        for path, value in _undone(self._calls.get("transform") or "{content}", call):
            *outer, last = path.split(".")
            place = scope
            for key in outer:
                place = place.setdefault(key, {})
            place[last] = value
        if not self._calls.get("transform"):
            scope["content"] = call["function"]
        return scope

    def _body(self, value: Any) -> str:
        kind, given = self._calls.get("content"), self._calls.get("content_args", {})
        if kind == "xml-inline":
            groups = ({"key": key, "value": _as_text(item)} for key, item in value.items())
            return "".join(example(given["tag_pattern"], one) for one in groups)
        if kind == "kv-lines":
            between, end = given.get("kv_sep", ":"), given.get("line_sep", "\n")
            between += " " * (between == ":")
            return "\n" + "".join(f"{k}{between}{_as_text(v)}{end}" for k, v in value.items())
        return _lax_json(value, given)


def _undone(transform: Any, made: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(transform, dict):
        made = made if transform.keys() & {"function", "type"} else made.get("function", made)
        for key in transform:
            if key in made:
                yield from _undone(transform[key], made[key])
    elif isinstance(transform, str) and (found := _PLACEHOLDER.fullmatch(transform)):
        yield found[1], made


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _python_call(call: Json) -> str:
    function = call["function"]
    arguments = (f"{key}={value!r}" for key, value in function["arguments"].items())
    return f"{function['name']}({', '.join(arguments)})"


def _lax_json(value: Any, given: Json) -> str:
    if not given.get("unquoted_keys"):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        return f"{{{','.join(f'{k}:{_lax_json(v, given)}' for k, v in value.items())}}}"
    if isinstance(value, list):
        return f"[{','.join(_lax_json(item, given) for item in value)}]"
    if isinstance(value, str) and (marks := given.get("string_delims")):
        return value.join(marks[0])
    return json.dumps(value, ensure_ascii=False)
