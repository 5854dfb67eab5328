"""Mistral's own tokenizer files, and mistral-common's renderer for them."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
from mistral_common.protocol.instruct.normalize import get_normalizer
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.image import ImageEncoding
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from sentencepiece import SentencePieceProcessor
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend
from transformers.integrations.mistral import MistralConverter
from transformers.tokenization_utils_base import generate_merges

from toolwire.models.prompt.escaping import Hider
from toolwire.models.prompt.template import TemplateError, failures_as_refusals
from toolwire.models.request.conversation import Json
from toolwire.models.vocabulary import Vocabulary


def load_tokenizer(path: Path) -> Any:
    """The same vocabulary as a Hugging Face tokenizer, which grammars and caching work with."""
    backend = MistralConverter(str(path)).converted() if _is_tekken(path) else _sentencepiece(path)
    return TokenizersBackend(
        tokenizer_object=backend,
        bos_token="<s>",
        eos_token="</s>",
        unk_token="<unk>",
        add_bos_token=True,
    )


def _is_tekken(path: Path) -> bool:
    return path.suffix == ".json"


def _sentencepiece(path: Path) -> Any:
    """transformers' own conversion ignores the scores, and so splits runs of spaces otherwise."""
    original = SentencePieceProcessor(model_file=str(path))
    ids = {original.id_to_piece(n): n for n in range(original.vocab_size())}
    control = [
        piece for piece, n in ids.items() if original.is_control(n) or original.is_unknown(n)
    ]
    merges = generate_merges(
        ids, {piece: original.get_score(n) for piece, n in ids.items()}, control
    )
    backend = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    backend.decoder = decoders.Sequence(
        [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    )
    backend.add_special_tokens([AddedToken(piece, normalized=False) for piece in control])
    return backend


class MistralRenderer:
    def __init__(self, path: Path, vocabulary: Vocabulary) -> None:
        self._instruct: Any = MistralTokenizer.from_file(path).instruct_tokenizer
        version = self._instruct.tokenizer.version
        settings = self._instruct.tokenizer.model_settings_builder
        self._normalizer = get_normalizer(version, settings)
        self._settings = ["reasoning_effort"] if settings else []
        self._markers = {token_id: marker for marker, token_id in vocabulary.control.items()}
        self._hide = Hider(vocabulary.control)
        self._lead = "" if _is_tekken(path) else " "
        self.origin = f"mistral-common (tokenizer {version.value})"
        # Models that never reason have the tokens for it too.
        telling = (marker for marker in vocabulary.control if "THINK" not in marker)
        self.source = " ".join([*telling, *self._settings])

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        _check_results(messages)
        settings = {key: options[key] for key in self._settings if key in options}
        with failures_as_refusals():
            request = ChatCompletionRequest.from_openai(
                list(map(_with_image_urls, messages)), list(tools or ()) or None, **settings
            )
            return self._as_text(self._normalizer.from_chat_completion_request(request))

    def _as_text(self, request: Any) -> str:
        """Run the renderer on a tokenizer that sets each text aside, under a negative id."""
        texts: list[str] = []
        instruct = copy.copy(self._instruct)
        tokenizer = instruct.tokenizer = copy.copy(instruct.tokenizer)

        def set_aside(s: str, bos: bool, eos: bool) -> list[int]:
            texts.append(s and self._lead + s)
            return [tokenizer.bos_id] * bos + [-len(texts)] + [tokenizer.eos_id] * eos

        tokenizer.encode, tokenizer.decode = set_aside, lambda *_, **__: ""
        if images := instruct.image_encoder:  # One token stands for each, as in a template.
            placeholder = ImageEncoding([images.special_ids.img], numpy.empty(0))
            instruct.image_encoder = lambda _: placeholder
        parts = [""]
        for token in instruct.encode_instruct(request).tokens:
            part = self._markers[token] if token >= 0 else texts[-token - 1]
            # Older versions decode a JSON result, whose escapes could spell a marker.
            parts.append(self._hide(part) if token < 0 and parts[-1] == "[TOOL_RESULTS]" else part)
        return "".join(parts)


def _with_image_urls(message: Json) -> Json:
    if not isinstance(parts := message["content"], list):
        return message
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    return message | {"content": [image if part["type"] == "image" else part for part in parts]}


def _check_results(messages: Sequence[Json]) -> None:
    """mistral-common's whole validator also refuses tool names with dots, and unanswered calls."""
    called: set[str] = set()
    for message in messages:
        if message["role"] != "tool":
            called = {call["id"] for call in message.get("tool_calls", ())}
        elif message["tool_call_id"] not in called:
            raise TemplateError("a result must follow its call")
