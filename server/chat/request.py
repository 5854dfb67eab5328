"""Read a Chat Completions request."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from toolwire.models.conversation import (
    Conversation,
    Json,
    Message,
    PastCall,
    Role,
    Tool,
    read_arguments,
)
from toolwire.models.errors import RequestError
from toolwire.models.request import Request, Scope, ToolChoice
from toolwire.server.options import AnswerFields, SamplingFields, StreamOptions
from toolwire.server.wire import Body

MAX_CHOICES = 128
MAX_TOP_LOGPROBS = 20


class Part(Body):
    type: str = "text"
    text: str = ""
    refusal: str = ""
    thinking: str = ""


class PastFunction(Body):
    name: str
    arguments: Any = "{}"


class PastToolCall(Body):
    id: str | None = None
    function: PastFunction


class ChatMessage(Body):
    role: Role
    content: str | list[Part | str] = ""
    refusal: str = ""
    reasoning: str = ""
    reasoning_content: str = ""
    tool_calls: list[PastToolCall] | None = None
    tool_call_id: str | None = None
    name: str | None = None

    def message(self, index: int) -> Message:
        text, thought = self.content, ""
        if not isinstance(text, str):
            text, thought = _join(text, f"messages[{index}].content", self.role)
        calls = [
            PastCall(call.function.name, read_arguments(call.function.arguments), call.id)
            for call in self.tool_calls or ()
        ]
        if calls and self.role != "assistant":
            raise RequestError(
                "only an assistant makes tool_calls", f"messages[{index}].tool_calls"
            )
        reasoning = self.reasoning or self.reasoning_content or thought
        return Message(
            self.role, text or self.refusal, reasoning, calls, self.tool_call_id, self.name
        )


class Function(Body):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool = False


class ChatTool(Body):
    type: Literal["function"] = "function"
    function: Function


class AllowedTools(Body):
    mode: Literal["auto", "required"] = "auto"
    tools: list[ChatTool]


class AllowedChoice(Body):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


class ChatRequest(SamplingFields, AnswerFields):
    NOT_BUILT: ClassVar[dict[str, object]] = SamplingFields.NOT_BUILT | {
        "add_special_tokens": False,
        "audio": None,
        "documents": [],
        "echo": False,
        "modalities": ["text"],
        "prediction": None,
        "web_search_options": None,
    }

    messages: list[ChatMessage] = Field(min_length=1)
    tools: list[ChatTool] = Field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] | ChatTool | AllowedChoice = "auto"
    parallel_tool_calls: bool = True
    max_tokens: int | None = None
    max_completion_tokens: int | None = Field(None, ge=1)
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=MAX_TOP_LOGPROBS)
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    include_reasoning: bool = True
    chat_template_kwargs: Json = Field(default_factory=dict)
    add_generation_prompt: bool = True

    def request(self, key: str = "") -> Request:
        if self.top_logprobs and not self.logprobs:
            raise RequestError("top_logprobs needs logprobs to be true", "top_logprobs")
        sampling = self.sampling(
            max_tokens=self.max_completion_tokens or self.max_tokens,
            logprobs=self.top_logprobs if self.logprobs else None,
            choices=self.n,
        )
        scope = Scope(key, self.cache_salt)
        return Request(self._conversation(), sampling, self._choice(), self.answer(), scope)

    def _conversation(self) -> Conversation:
        functions = (tool.function for tool in self.tools)
        return Conversation(
            [message.message(index) for index, message in enumerate(self.messages)],
            [Tool(f.name, f.description, f.parameters, f.strict) for f in functions],
            self.chat_template_kwargs,
            "new turn" if self.add_generation_prompt else "as is",
        )

    def _choice(self) -> ToolChoice:
        choice, several = self.tool_choice, self.parallel_tool_calls
        if isinstance(choice, ChatTool):
            return ToolChoice("required", [choice.function.name], several=False)
        if isinstance(choice, AllowedChoice):
            allowed = choice.allowed_tools
            return ToolChoice(allowed.mode, [tool.function.name for tool in allowed.tools], several)
        return ToolChoice(choice, None, several)


def _join(parts: list[Part | str], field: str, role: Role) -> tuple[str, str]:
    """The text of a message's parts, and their reasoning."""
    texts, thoughts = [], []
    for index, part in enumerate(parts):
        if isinstance(part, str):
            texts.append(part)
        elif part.type in ("text", "input_text", "output_text", "refusal"):
            texts.append(part.text or part.refusal)
        elif part.type in ("thinking", "reasoning") and role == "assistant":
            thoughts.append(part.thinking or part.text)
        else:
            place = f"{field}[{index}]"
            message = f"{place}: {part.type!r:.60} parts are not supported; only text is served"
            raise RequestError(message, place, "unsupported_content")
    return "\n".join(texts), "\n".join(thoughts)
