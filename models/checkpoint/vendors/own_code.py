"""Checkpoints whose tokenizer class renders the prompt itself, such as Kimi K3 and Qwen4."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from toolwire.models.prompt.template import TemplateError, failures_as_refusals
from toolwire.models.request.conversation import Json
from toolwire.models.vocabulary import Vocabulary


def renders_itself(tokenizer: Any) -> bool:
    from transformers import PreTrainedTokenizerBase  # A wrong --chat-template shows without it.

    return type(tokenizer).apply_chat_template is not PreTrainedTokenizerBase.apply_chat_template


class OwnRenderer:
    origin = "the checkpoint's own code"

    def __init__(self, vocabulary: Vocabulary, is_qwen: bool) -> None:
        self._tokenizer = vocabulary.tokenizer
        self._in_own_terms = self._in_qwen_terms if is_qwen else _in_kimi_terms
        self.source = str(self._tokenizer.chat_template or " ".join(vocabulary.control))

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        given = {**self._in_own_terms(options), "tools": tools, "tokenize": False}
        with failures_as_refusals():
            text = self._tokenizer.apply_chat_template(list(messages), **given)
        if not isinstance(text, str):
            raise TemplateError("these options make it return something other than text")
        return text

    def _in_qwen_terms(self, options: Mapping[str, Any]) -> Json:
        """Its encoder refuses the options that it does not name."""
        given = dict(options)
        if "thinking" in given:
            given["enable_thinking"] = given.pop("thinking")
        if given.get("reasoning_effort") == "none":
            given["reasoning_effort"] = "off"
        named = inspect.signature(self._tokenizer.apply_chat_template).parameters
        return {key: value for key, value in given.items() if key in named}


def _in_kimi_terms(options: Mapping[str, Any]) -> Json:
    effort = options.get("reasoning_effort")
    if effort == "none" or options.get("enable_thinking") is False:
        return {"thinking": False, **options}
    return {"thinking_effort": effort, **options} if effort else dict(options)
