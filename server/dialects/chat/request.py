"""Read a Chat Completions request."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from pydantic import Field

from toolwire.models.request.conversation import (
    Conversation,
    Json,
    Message,
    OfferedTool,
    PastCall,
)
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Scope, ToolChoice
from toolwire.server.dialects.history_cache import once
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.chunks import MAX_TOP_LOGPROBS
from toolwire.server.dialects.shared.content import Part, parts_of, text_of
from toolwire.server.dialects.shared.free_text import INPUT, TextGrammarFields, custom_tool
from toolwire.server.dialects.shared.history import is_in_tool_turn
from toolwire.server.dialects.shared.hosted import check_hosted, forced_hosted, left_out
from toolwire.server.dialects.shared.options import (
    AnswerFields,
    SamplingFields,
    TemplateFields,
)
from toolwire.server.dialects.shared.stand_ins import departures_in


class ChatPart(Part):
    thinking: str | list[Part] = ""


class PastFunction(Body):
    name: str
    arguments: Any = "{}"


class PastCustom(Body):
    name: str
    input: str = ""


class PastToolCall(Body):
    id: str | None = None
    type: Any = None
    function: PastFunction | None = None
    custom: PastCustom | None = None

    def call(self, place: str) -> PastCall:
        if self.custom:
            return PastCall(self.custom.name, {INPUT: self.custom.input}, self.id)
        if not self.function:
            raise RequestError(f"{place}.function: Field required", f"{place}.function")
        return PastCall.read(self.function.name, self.function.arguments, self.id)


class ChatMessage(Body):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ChatPart | str] = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_content: str = ""
    tool_calls: list[PastToolCall] | None = None
    function_call: PastFunction | None = None
    tool_call_id: str | None = None
    name: str | None = None

    @once
    def message(self, index: int) -> Message:
        return self._read(index, is_tools=self.role in ("tool", "function"))

    @once
    def after_result(self, index: int) -> Message:
        return self._read(index, is_tools=True)

    def _read(self, index: int, is_tools: bool) -> Message:
        role = "tool" if self.role == "function" else self.role
        content, thought, place = self.content, "", f"messages[{index}].content"
        if role == "assistant" and not isinstance(content, str):
            content, thought = _apart_from_reasoning(content)
        if role in ("user", "tool") and not isinstance(content, str):
            read = Message.of(
                role, parts_of(content, place, is_tools), self.tool_call_id, self.name
            )
        else:
            read = Message(role, text_of(content, place), call_id=self.tool_call_id, name=self.name)
        listed = enumerate(self.tool_calls or ())
        calls = [call.call(f"messages[{index}].tool_calls[{at}]") for at, call in listed]
        if old := self.function_call:
            calls.append(PastCall.read(old.name, old.arguments))
        if calls and role != "assistant":
            raise RequestError(
                "only an assistant makes tool_calls", f"messages[{index}].tool_calls"
            )
        reasoning = self.reasoning or self.reasoning_content or thought
        read.content, read.reasoning, read.calls = read.content or self.refusal, reasoning, calls
        return read


class Function(Body):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool = False

    def offered(self) -> OfferedTool:
        return OfferedTool(self.name, self.description, self.parameters, self.strict)


class CustomFormat(Body):
    type: str = "text"
    grammar: TextGrammarFields | None = None


class Custom(Body):
    name: str
    description: str | None = None
    format: CustomFormat = Field(default_factory=CustomFormat)

    def offered(self) -> OfferedTool:
        return custom_tool(self.name, self.description, self.format.grammar)


class ChatTool(Body):
    type: str = "function"
    function: Function | None = None
    custom: Custom | None = None

    @property
    def is_hosted(self) -> bool:
        return self.type not in ("function", "custom")

    @property
    def is_opaque(self) -> bool:
        return self.is_hosted

    def declared(self, place: str) -> OfferedTool | None:
        if self.is_hosted:
            return None
        if not (given := self.custom if self.type == "custom" else self.function):
            raise RequestError(f"{place}.{self.type}: Field required", f"{place}.{self.type}")
        return given.offered()


class AllowedTools(Body):
    mode: Literal["auto", "required"] = "auto"
    tools: list[ChatTool]


class ChatToolChoice(ChatTool):
    allowed_tools: AllowedTools | None = None


class ChatRequest(SamplingFields, AnswerFields, TemplateFields):
    HISTORY: ClassVar[str] = "messages"
    NOT_BUILT: ClassVar[dict[str, object]] = SamplingFields.NOT_BUILT | {
        "add_special_tokens": False,
        "audio": None,
        "echo": False,
        "modalities": ["text"],
    }

    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[ChatTool] = Field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] | ChatToolChoice = "auto"
    functions: list[Function] = Field(default_factory=list)
    function_call: Literal["auto", "none"] | Function | None = None
    web_search_options: Json | None = None
    parallel_tool_calls: bool = True
    max_tokens: int | None = None
    max_completion_tokens: int | None = Field(None, ge=1)
    n: int = Field(1, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=MAX_TOP_LOGPROBS)
    include_reasoning: bool = True
    add_generation_prompt: bool | None = None
    continue_final_message: bool = False
    return_token_ids: bool = False
    documents: list[Json] = Field(default_factory=list)

    @property
    def is_old_style(self) -> bool:
        """Such a client reads one `function_call`, and no `tool_calls`."""
        return bool(self.functions) and not self.tools

    def request(self, key: str = "") -> Request:
        if self.top_logprobs and not self.logprobs:
            raise RequestError("top_logprobs needs logprobs to be true", "top_logprobs")
        sampling = self.sampling(
            max_tokens=self.max_completion_tokens or self.max_tokens,
            logprobs=self.top_logprobs if self.logprobs else None,
            token_ids=self.return_token_ids,
            choices=self.n,
        )
        scope = Scope(key, self.cache_salt)
        hosted = [tool.type for tool in self.tools if tool.is_hosted]
        hosted += ["web_search_options"] * (self.web_search_options is not None)
        conversation, choice = self._conversation(hosted), self._choice()
        check_hosted(hosted, conversation.tools, choice)
        return Request(conversation, sampling, choice, self.answer(), scope)

    def without_effect(self) -> Iterator[str]:
        if self.max_completion_tokens and self.max_tokens not in (None, self.max_completion_tokens):
            yield "max_tokens"
        if self.function_call and self.tool_choice != "auto":
            yield "tool_choice"
        if self.thinking and self.thinking.display == "omitted":
            yield "thinking.display"

    def _conversation(self, hosted: list[str]) -> Conversation:
        messages = list(self._messages())
        return Conversation(
            messages,
            [*_declared(self.tools, "tools"), *(function.offered() for function in self.functions)],
            self.template_options() | ({"documents": self.documents} if self.documents else {}),
            self._ending(),
            self.effort(),
            [*left_out(hosted), *departures_in(messages)],
        )

    def _messages(self) -> Iterator[Message]:
        follows_result = False
        for index, given in enumerate(self.messages):
            is_tools = follows_result and given.role == "user"
            message = given.after_result(index) if is_tools else given.message(index)
            follows_result = is_in_tool_turn(follows_result, message.role)
            yield message

    def _ending(self) -> Literal["new turn", "continue", "as is"]:
        if not self.continue_final_message:
            return "as is" if self.add_generation_prompt is False else "new turn"
        if self.add_generation_prompt:
            message = "continue_final_message and add_generation_prompt cannot both be true"
            raise RequestError(message, "continue_final_message")
        return "continue"

    def _choice(self) -> ToolChoice:
        choice = self.function_call or self.tool_choice
        several = self.parallel_tool_calls and not self.is_old_style
        if isinstance(choice, str):
            return ToolChoice(choice, None, several)
        if isinstance(choice, Function):
            return ToolChoice("required", [choice.name], several=False)
        if choice.type == "allowed_tools":
            place = "tool_choice.allowed_tools"
            if not (allowed := choice.allowed_tools):
                raise RequestError(f"{place}: Field required", place)
            names = [function.name for function in _declared(allowed.tools, f"{place}.tools")]
            if allowed.tools and not names:
                raise forced_hosted(allowed.tools[0].type)
            return ToolChoice(allowed.mode, names, several)
        if not (function := choice.declared("tool_choice")):
            raise forced_hosted(choice.type)
        return ToolChoice("required", [function.name], several=False)


def _declared(tools: list[ChatTool], field: str) -> list[OfferedTool]:
    return [f for index, tool in enumerate(tools) if (f := tool.declared(f"{field}[{index}]"))]


def _apart_from_reasoning(parts: list[ChatPart | str]) -> tuple[list[ChatPart | str], str]:
    others, thoughts = [], []
    for part in parts:
        if isinstance(part, ChatPart) and part.type in ("thinking", "reasoning"):
            inner = part.thinking
            thought = inner if isinstance(inner, str) else "\n".join(each.text for each in inner)
            thoughts.append(thought or part.text)
        else:
            others.append(part)
    return others, "\n".join(thoughts)
