"""A tokenizer's control tokens, and the bytes that each token stands for."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

# Added tokens also hold plain words and runs of whitespace. Markup has brackets or bars.
_LOOKS_LIKE_MARKUP = re.compile(r"[<>\[\]|｜]")


class Vocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        named = set(tokenizer.all_special_tokens)
        self.special = {
            token.content for token in added.values() if token.special or token.content in named
        }
        self.control: dict[str, int] = {
            token.content: token_id
            for token_id, token in added.items()
            if token.content in self.special or _LOOKS_LIKE_MARKUP.search(token.content)
        }
        """The tokens that only a template may produce."""
        # tiktoken tokenizers also reserve tokens that they do not list as added.
        reserved = getattr(tokenizer, "special_tokens", None)
        if isinstance(reserved, dict):
            self.special |= reserved.keys() - self.control.keys()
            self.control |= reserved
        self.size: int = max(tokenizer.get_vocab().values()) + 1

    def ids_of(self, markers: Iterable[str]) -> set[int]:
        return {self.control[marker] for marker in markers if marker in self.control}

    @cached_property
    def token_bytes(self) -> dict[int, bytes]:
        import xgrammar  # It imports torch, which rendering a prompt does not need.

        info = xgrammar.TokenizerInfo.from_huggingface(self.tokenizer, vocab_size=self.size)
        control = {token_id: marker.encode() for marker, token_id in self.control.items()}
        return _Bytes(dict(enumerate(info.decoded_vocab)) | control)

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join(map(self.token_bytes.__getitem__, ids)).decode(errors="replace")


class _Bytes(dict[int, bytes]):
    def __missing__(self, token_id: int) -> bytes:
        """A model's output layer may be wider than its vocabulary."""
        return b""
