"""A tokenizer's control tokens, and the bytes that each token stands for."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

# Added tokens also hold plain words and runs of whitespace. Markup has brackets or bars.
_LOOKS_LIKE_MARKUP = re.compile(r"[<>\[\]|｜]")
_BYTE_PIECES = {f"<0x{byte:02X}>": bytes([byte]) for byte in range(256)}
# Byte-level BPE spells a printable byte as itself, and the others as the characters from 256 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {byte: byte for byte in _PRINTABLE} | dict(
    enumerate((byte for byte in range(256) if byte not in _PRINTABLE), 256)
)
_ALPHABET = frozenset(map(chr, _BYTE_OF))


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
        """As xgrammar reads them, so that the parser sees the text that a grammar allowed."""
        ids = self.tokenizer.get_vocab()
        read = _spelling(self.tokenizer, ids)
        table = _Bytes(dict.fromkeys(range(self.size), b""))
        table.update((token_id, read(token)) for token, token_id in ids.items())
        table.update((token_id, marker.encode()) for marker, token_id in self.control.items())
        return table

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join(map(self.token_bytes.__getitem__, ids)).decode(errors="replace")


class _Bytes(dict[int, bytes]):
    def __missing__(self, token_id: int) -> bytes:
        """A model's output layer may be wider than its vocabulary."""
        return b""


def _spelling(tokenizer: Any, ids: Mapping[Any, int]) -> Callable[[Any], bytes]:
    """The tokens themselves are the best evidence: a converted tokenizer may lose its decoder."""
    if sum(piece in ids for piece in _BYTE_PIECES) >= 128:
        return _from_piece
    if sum(letter in ids for letter in _ALPHABET) >= 128 and (
        sum(map(_ALPHABET.issuperset, ids)) >= 0.99 * len(ids)
    ):
        return _from_byte_level
    backend = getattr(tokenizer, "backend_tokenizer", None)
    decoder = backend.decoder.__getstate__() if backend and backend.decoder else b""
    if b'"ByteLevel"' in decoder:
        return _from_byte_level
    return _from_piece if b'"ByteFallback"' in decoder else _from_text


def _from_piece(token: str) -> bytes:
    return _BYTE_PIECES.get(token) or token.replace("▁", " ").encode()


def _from_byte_level(token: str) -> bytes:
    if not _ALPHABET.issuperset(token):  # An added token is spelt as it reads.
        return token.encode()
    return token.translate(_BYTE_OF).encode("latin-1")


def _from_text(token: str | bytes) -> bytes:
    return token.encode() if isinstance(token, str) else token
