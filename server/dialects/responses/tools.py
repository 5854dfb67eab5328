"""The kinds of tool in Responses, as the plain functions that every model knows."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import Field

from toolwire.models.request.conversation import Json, OfferedTool
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import ToolChoice
from toolwire.server.dialects.body import Body
from toolwire.server.dialects.content import forced_hosted
from toolwire.server.dialects.responses.free_text import INPUT

_OWN_KINDS = ("function", "custom")


class InputFormat(Body):
    type: Literal["text", "grammar"] = "text"
    syntax: Literal["lark", "regex"] = "lark"
    definition: str = ""


class Member(Body):
    type: str = "function"
    name: str = ""
    description: str | None = None
    parameters: Json | None = None
    strict: bool = False
    format: InputFormat = Field(default_factory=InputFormat)

    def tool(self, name: str, preface: str | None) -> OfferedTool:
        description = "\n\n".join(filter(None, [preface, self.description])) or self.description
        if self.type == "function":
            return OfferedTool(name, description, self.parameters, self.strict)
        text: Json = {"type": "string", "description": "The tool's whole input, as plain text."}
        form, grammar = self.format, None
        if form.type == "grammar":
            grammar = form.syntax, form.definition
            text["description"] += f" It follows this {form.syntax} grammar:\n{form.definition}"
        schema: Json = {"type": "object", "properties": {INPUT: text}, "required": [INPUT]}
        return OfferedTool(
            name, description, schema | {"additionalProperties": False}, True, grammar
        )

    def echo(self) -> Json:
        named = {"type": self.type, "name": self.name, "description": self.description}
        if self.type == "function":
            return named | {"parameters": self.parameters, "strict": self.strict}
        is_grammar = self.format.type == "grammar"
        return named | {"format": self.format.model_dump() if is_grammar else {"type": "text"}}


class ResponsesTool(Member):
    tools: list[Member] = Field(default_factory=list)

    @property
    def is_hosted(self) -> bool:
        return self.type not in (*_OWN_KINDS, "namespace")

    def echo(self) -> Json:
        if self.type != "namespace":
            return super().echo()
        members = [member.echo() for member in self.tools if member.type in _OWN_KINDS]
        named = {"type": self.type, "name": self.name, "description": self.description or ""}
        return named | {"tools": members}


class Named(Body):
    type: str = "function"
    name: str = ""
    namespace: str | None = None


class ResponsesToolChoice(Named):
    mode: Literal["auto", "required", "none"] = "auto"
    tools: list[Named] = Field(default_factory=list)

    def echo(self) -> Json:
        more = {"mode": self.mode} if self.type == "allowed_tools" else {}
        return {"type": self.type, **self.model_dump(exclude_unset=True), **more}


class Callee(NamedTuple):
    """A tool as the client knows it."""

    name: str
    namespace: str | None = None
    is_custom: bool = False


def flat_name(name: str, namespace: str | None) -> str:
    if not namespace or namespace == "functions":  # The one that tools are in by default.
        return name
    return f"{namespace.removesuffix('__')}__{name}"


class Toolbox:
    def __init__(self, given: Iterable[ResponsesTool]) -> None:
        self.tools: list[OfferedTool] = []
        self.callees: dict[str, Callee] = {}
        self.left_out: list[str] = []
        for entry in given:
            if entry.type != "namespace":
                self._add(entry, None, None)
                continue
            for at, member in enumerate(entry.tools):
                says_more = entry.description and not at
                preface = (
                    f"About all {entry.name} tools: {entry.description}" if says_more else None
                )
                self._add(member, entry.name, preface)

    def choice(
        self, given: Literal["auto", "none", "required"] | ResponsesToolChoice, several: bool
    ) -> ToolChoice:
        if isinstance(given, str):
            if given == "required" and self.left_out and not self.tools:
                raise forced_hosted(self.left_out[0])
            return ToolChoice(given, None, several)
        is_list = given.type == "allowed_tools"
        named = given.tools if is_list else [given]
        mode = given.mode if is_list else "required"
        groups: dict[str | None, list[str]] = {}
        for name, callee in self.callees.items():
            groups.setdefault(callee.namespace, []).append(name)
        names = [flat_name(one.name, one.namespace) for one in named if one.type in _OWN_KINDS]
        for group in dict.fromkeys(one.name for one in named if one.type == "namespace"):
            names += groups.get(group, [group])
        if mode == "required" and named and not names:
            raise forced_hosted(named[0].type)
        return ToolChoice(mode, names, several and is_list)

    def _add(self, member: Member, namespace: str | None, preface: str | None) -> None:
        if member.type not in _OWN_KINDS:
            self.left_out.append(member.type)
            return
        if not member.name:
            raise RequestError(f"a {member.type} tool needs a name beside its type", "tools")
        name = flat_name(member.name, namespace)
        callee = Callee(member.name, namespace, member.type == "custom")
        if self.callees.setdefault(name, callee) != callee:
            raise RequestError(f"two different tools are called {name!r:.300}", "tools")
        self.tools.append(member.tool(name, preface))
