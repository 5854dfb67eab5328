"""Checkpoints whose tokenizer class renders the prompt itself, such as Kimi K2.5 and K3."""

from collections.abc import Mapping, Sequence
from typing import Any

from transformers import PreTrainedTokenizerBase

from toolwire.models.prompt.template import TemplateError, failures_as_refusals
from toolwire.models.request.conversation import Json
from toolwire.models.vocabulary import Vocabulary


def renders_itself(tokenizer: Any) -> bool:
    return type(tokenizer).apply_chat_template is not PreTrainedTokenizerBase.apply_chat_template


class OwnRenderer:
    origin = "the checkpoint's own code"

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._tokenizer = vocabulary.tokenizer
        self.source = str(self._tokenizer.chat_template or " ".join(vocabulary.control))

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        given = {**_in_kimi_terms(options), **options, "tools": tools, "tokenize": False}
        with failures_as_refusals():
            text = self._tokenizer.apply_chat_template(list(messages), **given)
        if not isinstance(text, str):
            raise TemplateError("these options make it return something other than text")
        return text


def _in_kimi_terms(options: Mapping[str, Any]) -> Json:
    effort = options.get("reasoning_effort")
    if effort == "none" or options.get("enable_thinking") is False:
        return {"thinking": False}
    return {"thinking_effort": effort} if effort else {}
