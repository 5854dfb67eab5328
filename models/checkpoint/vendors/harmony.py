"""gpt-oss prompts as the harmony library renders them.

The checkpoints' Jinja template differs: it JSON-encodes results, and has no place for text beside
a call. The library returns ids, so it renders only the opening, and the history can be cached.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import openai_harmony as harmony

from toolwire.models.prompt.escaping import GUARD
from toolwire.models.prompt.template import TemplateError, failures_as_refusals
from toolwire.models.request.conversation import Json

_EFFORTS = {effort.value.lower(): effort for effort in harmony.ReasoningEffort}
_INSTRUCTIONS = f"slot{GUARD}slot"


class HarmonyRenderer:
    origin = "the harmony library"
    source = "<|channel|> <|end|> reasoning_effort model_identity"

    def __init__(self) -> None:
        self._encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        with failures_as_refusals():
            has_system = messages[0]["role"] == "system"
            parts = [self._opening(messages[0]["content"] if has_system else "", tools, options)]
            answers = (at for at, message in enumerate(messages) if _is_answer(message))
            last_answer = max(answers, default=-1)
            for at in range(has_system, len(messages)):
                parts += _written(messages[at], keeps_reasoning=at > last_answer)
        return "".join(parts) + ("<|start|>assistant" if options["add_generation_prompt"] else "")

    def _opening(
        self, instructions: str, tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        effort = _EFFORTS.get(options.get("reasoning_effort") or "medium")
        if not effort:
            raise TemplateError(f"reasoning_effort must be one of {', '.join(_EFFORTS)}")
        system = harmony.SystemContent(
            reasoning_effort=effort, conversation_start_date=str(date.today())
        )
        system.model_identity = options.get("model_identity", system.model_identity)
        opening = [harmony.Message.from_role_and_content(harmony.Role.SYSTEM, system)]
        if instructions or tools:
            developer = harmony.DeveloperContent(
                instructions=_INSTRUCTIONS if instructions else None
            )
            if tools:
                developer.with_function_tools(
                    [harmony.ToolDescription(**t["function"]) for t in tools]
                )
            opening.append(harmony.Message.from_role_and_content(harmony.Role.DEVELOPER, developer))
        ids = self._encoding.render_conversation(harmony.Conversation.from_messages(opening))
        text: str = self._encoding.decode(ids)
        return text.replace(_INSTRUCTIONS, instructions, 1)


def _is_answer(message: Json) -> bool:
    return (
        message["role"] == "assistant" and bool(message["content"]) and "tool_calls" not in message
    )


def _written(message: Json, keeps_reasoning: bool) -> Iterator[str]:
    role, text = message["role"], message["content"]
    if role == "system":
        yield _message("developer", f"# Instructions\n\n{text}")
    elif role == "user":
        yield _message("user", text)
    elif role == "tool":  # In the order of the checkpoints' template, which the library has left.
        yield _message(f"functions.{message['name']} to=assistant<|channel|>commentary", text)
    else:
        if keeps_reasoning and "reasoning" in message:
            yield _message("assistant<|channel|>analysis", message["reasoning"])
        if text:
            channel = "final" if _is_answer(message) else "commentary"
            yield _message(f"assistant<|channel|>{channel}", text)
        for call in message.get("tool_calls", ()):
            # This header is in vLLM's order: shown the library's, the model repeats parts of it.
            header = f"assistant to=functions.{call['function']['name']}<|channel|>commentary json"
            arguments = json.dumps(call["function"]["arguments"], ensure_ascii=False)
            yield _message(header, arguments, "<|call|>")


def _message(header: str, text: str, end: str = "<|end|>") -> str:
    return f"<|start|>{header}<|message|>{text}{end}"
