"""The kinds of tool in Responses, as the plain functions that every model knows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from pydantic import Field

from toolwire.models.request.conversation import Json, OfferedTool, ToolChange, ToolGroup
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import ToolChoice
from toolwire.server.dialects.responses.server_tools.mcp_tool import McpFields
from toolwire.server.dialects.responses.vendor_tools import VENDOR_TOOLS, VendorTool
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.free_text import TextGrammarFields, custom_tool
from toolwire.server.dialects.shared.hosted import forced_hosted
from toolwire.server.hosted.mcp import MCP, McpServers, any_tool_of, model_name
from toolwire.server.hosted.tool_search import TOOL_SEARCH, ToolSearch
from toolwire.server.hosted.web_search import MOST_DOMAINS

SEARCH = TOOL_SEARCH
_OWN_KINDS = ("function", "custom")


class InputFormat(TextGrammarFields):
    type: Literal["text", "grammar"] = "text"


class Skill(Body):
    name: str = ""
    description: str = ""
    path: str = ""


class Environment(Body):
    type: str = "local"
    skills: list[Skill] = Field(default_factory=list)


class Domains(Body):
    allowed_domains: list[str] = Field(default_factory=list, max_length=MOST_DOMAINS)
    blocked_domains: list[str] = Field(default_factory=list, max_length=MOST_DOMAINS)


class Member(Body):
    type: str = "function"
    name: str = ""
    description: str | None = None
    parameters: Json | None = None
    strict: bool = False
    defer_loading: bool = False
    format: InputFormat = Field(default_factory=InputFormat)
    execution: str = "server"
    environment: Environment | str | None = None
    display_width: int | None = None
    display_height: int | None = None

    @property
    def vendor(self) -> VendorTool | None:
        """A shell may also be asked to run in its vendor's container."""
        is_remote = isinstance(self.environment, Environment) and self.environment.type != "local"
        return None if is_remote else VENDOR_TOOLS.get(self.type)

    @property
    def is_hosted(self) -> bool:
        return not (self.type in _OWN_KINDS or self.is_search or self.vendor)

    @property
    def is_opaque(self) -> bool:
        return self.is_hosted

    @property
    def is_search(self) -> bool:
        return self.type == SEARCH

    @property
    def is_clients(self) -> bool:
        return self.execution == "client"

    def tool(self, name: str, group: ToolGroup | None) -> OfferedTool:
        return replace(self._function(name), is_deferred=self.defer_loading, group=group)

    def _function(self, name: str) -> OfferedTool:
        description = self.description
        if self.type == "function":
            return OfferedTool(name, description, self.parameters, self.strict)
        if vendor := self.vendor:  # Strict, since its arguments become typed fields of an item.
            return OfferedTool(name, "\n".join(self._about(vendor)), vendor.schema, strict=True)
        if self.is_search:
            own = ToolSearch(name).tool()
            schema = (self.is_clients and self.parameters) or own.parameters
            return replace(own, description=description or own.description, parameters=schema)
        return custom_tool(
            name, description, self.format if self.format.type == "grammar" else None
        )

    def _about(self, vendor: VendorTool) -> Iterator[str]:
        yield self.description or vendor.description
        if self.display_width:
            size = f"{self.display_width} by {self.display_height} pixels"
            yield f"The screen shows {self.environment}, and has {size}."
        for skill in self.environment.skills if isinstance(self.environment, Environment) else ():
            yield f"To use the skill {skill.name}, read {skill.path}/SKILL.md: {skill.description}"

    def echo(self) -> Json:
        if self.vendor:
            return self.model_dump(exclude_unset=True)
        if self.is_search:
            return self.model_dump(include={"type", "execution", "description", "parameters"})
        named: Json = {"type": self.type, "name": self.name, "description": self.description}
        named |= {"defer_loading": True} if self.defer_loading else {}
        if self.type == "function":
            return named | {"parameters": self.parameters, "strict": self.strict}
        is_grammar = self.format.type == "grammar"
        return named | {"format": self.format.model_dump() if is_grammar else {"type": "text"}}


class ResponsesTool(Member, McpFields):
    tools: list[Member] = Field(default_factory=list)
    filters: Domains = Field(default_factory=Domains)
    search_context_size: str = ""
    user_location: Json | None = None

    @property
    def is_hosted(self) -> bool:
        return self.type not in ("namespace", MCP) and super().is_hosted

    def without_effect(self) -> list[str]:
        return ["user_location"] if self.user_location else []

    def echo(self) -> Json:
        if self.type == MCP:
            return self.mcp_echo() | ({"defer_loading": True} if self.defer_loading else {})
        if self.type != "namespace":
            return super().echo()
        members = [member.echo() for member in self.tools if member.type in _OWN_KINDS]
        named = {"type": self.type, "name": self.name, "description": self.description or ""}
        return named | {"tools": members}


class Named(Body):
    type: str = "function"
    name: str = ""
    namespace: str | None = None
    server_label: str | None = None

    @property
    def mcp_name(self) -> str:
        label = self.server_label or ""
        return model_name(label, self.name) if self.name else any_tool_of(label)

    def change(self, removes: bool) -> ToolChange:
        if self.type == "namespace" or (self.server_label and not self.name):
            return ToolChange(None, self.server_label or self.name, removes)
        if self.server_label:
            return ToolChange(self.mcp_name, removes=removes)
        vendor = VENDOR_TOOLS.get(self.type)
        name = vendor.name if vendor else self.name or self.type
        return ToolChange(flat_name(name, self.namespace), removes=removes)


class ToolEntry(Body):
    definition: ResponsesTool | None = None
    reference: Named | None = None


class ToolUpdate(Body):
    replace: list[ToolEntry] | None = None
    add: list[ToolEntry] = Field(default_factory=list)
    remove: list[Named] = Field(default_factory=list)

    def definitions(self) -> list[ResponsesTool]:
        return [each.definition for each in [*(self.replace or ()), *self.add] if each.definition]

    def changes(self) -> Iterator[ToolChange]:
        if self.replace is not None:
            yield ToolChange(removes=True)
        yield from (named.change(removes=True) for named in self.remove)
        for entry in [*(self.replace or ()), *self.add]:
            yield from map(ToolChange.defining, offered_in(filter(None, [entry.definition])))
            if entry.reference:
                yield entry.reference.change(removes=False)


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
    kind: str = "function"


def flat_name(name: str, namespace: str | None) -> str:
    """Tools are in `functions` by default, and a deferred one is in a namespace of its own name."""
    if not namespace or namespace in ("functions", name):
        return name
    return f"{namespace.removesuffix('__')}__{name}"


def offered_in(entries: Iterable[ResponsesTool]) -> list[OfferedTool]:
    toolbox = Toolbox([])
    for entry in entries:
        toolbox.define(entry)
    return toolbox.tools


class Toolbox:
    """Every tool that the request or its history defines, as the client knows it."""

    def __init__(self, given: Iterable[ResponsesTool]) -> None:
        self.callees: dict[str, Callee] = {}
        self.members: dict[str, Member] = {}
        self.hosted: list[str] = []
        self.servers: list[McpServers] = []
        self._known: dict[str, OfferedTool] = {}
        for entry in given:
            self.define(entry, may_replace=False)
        self.declared = self.tools

    @property
    def tools(self) -> list[OfferedTool]:
        return list(self._known.values())

    @property
    def searches(self) -> list[ToolSearch]:
        member = self.members.get(SEARCH)
        return [ToolSearch()] if member and member.is_search and not member.is_clients else []

    def define(self, entry: ResponsesTool, may_replace: bool = True) -> None:
        if entry.type not in ("namespace", MCP):
            self._add(entry, None, may_replace)
        for member in entry.tools if entry.type == "namespace" else ():
            self._add(member, ToolGroup(entry.name, entry.description or ""), may_replace)

    def update(self, change: ToolUpdate) -> None:
        for entry in [*(change.replace or ()), *change.add]:
            if entry.definition:
                self.define(entry.definition)
            names = self._names([entry.reference] if entry.reference else [])
            if unknown := [name for name in names if name not in self._known]:
                message = (
                    f"a configuration_update names {unknown[0]!r:.300}, which is no known tool"
                )
                raise RequestError(message, "input")

    def choice(
        self, given: Literal["auto", "none", "required"] | ResponsesToolChoice, several: bool
    ) -> ToolChoice:
        if isinstance(given, str):
            return ToolChoice(given, None, several)
        is_list = given.type == "allowed_tools"
        named = given.tools if is_list else [given]
        mode = given.mode if is_list else "required"
        names = self._names(named) + [one.mcp_name for one in named if one.type == MCP]
        if mode != "none" and named and not names:
            raise forced_hosted(named[0].type)
        return ToolChoice(mode, names, several and is_list, is_forced=not is_list)

    def _names(self, named: Sequence[Named]) -> list[str]:
        """Without those of hosted tools."""
        names = [flat_name(one.name, one.namespace) for one in named if one.type in _OWN_KINDS]
        if kinds := {one.type for one in named}.difference(_OWN_KINDS):
            kinds |= {"computer", "computer_use_preview"} if "computer_use" in kinds else set()
            names += (name for name, callee in self.callees.items() if callee.kind in kinds)
        if groups := {one.name for one in named if one.type == "namespace"}:
            names += (name for name, callee in self.callees.items() if callee.namespace in groups)
            names += groups.difference(callee.namespace for callee in self.callees.values())
        return names

    def _add(self, member: Member, group: ToolGroup | None, may_replace: bool) -> None:
        if member.is_hosted:
            self.hosted.append(member.type)
            return
        own_name = SEARCH if member.is_search else member.name
        if not (own_name := member.vendor.name if member.vendor else own_name):
            raise RequestError(f"a {member.type} tool needs a name beside its type", "tools")
        namespace = group and group.name
        if not group and member.defer_loading and member.type == "function":
            namespace = own_name  # The Agents SDK finds it by nothing else.
        name, callee = flat_name(own_name, namespace), Callee(own_name, namespace, member.type)
        tool = member.tool(name, group)
        earlier = self.callees.get(name, callee), self._known.get(name, tool).parameters
        if not may_replace and earlier != (callee, tool.parameters):
            raise RequestError(f"two different tools are called {name!r:.300}", "tools")
        self.callees[name], self.members[name], self._known[name] = callee, member, tool
