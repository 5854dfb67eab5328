"""Small tokenizers around real templates, and the conversations that the prompt tests share."""

import functools
import re

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend

from tests.kit import standins
from toolwire.models.checkpoint import Checkpoint, load_checkpoint
from toolwire.models.conversation import Conversation, Message, PastCall, Tool
from toolwire.models.detection import detect
from toolwire.models.prompt.builder import PromptBuilder
from toolwire.models.prompt.template import JinjaTemplate
from toolwire.models.request import Scope
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Parser

TEMPLATES = standins.vendor_templates()
CACHE_BYTES = 1 << 26

LAMP = Tool(
    "dim_lamp",
    "Dim a lamp.",
    {
        "type": "object",
        "properties": {
            "level": {"type": "integer", "description": "In percent."},
            "room": {"type": "string", "description": "Where."},
        },
        "required": ["level", "room"],
    },
)
TWO_TURNS = Conversation(
    [
        Message("system", "Be brief."),
        Message("user", "Dim the first lamp."),
        Message(
            "assistant", calls=[PastCall(LAMP.name, {"level": 40, "room": "attic"}, "abcdefgh1")]
        ),
        Message("tool", "First is dim.", call_id="abcdefgh1"),
        Message("assistant", "Done with that."),
        Message("user", "Now the second."),
        Message(
            "assistant", calls=[PastCall(LAMP.name, {"level": 5, "room": "cellar"}, "abcdefgh2")]
        ),
        Message("tool", "Second is dim.", call_id="abcdefgh2"),
    ],
    [LAMP],
)

_SPECIAL = re.compile(r"<[|｜][^\s<>']+>|<[a-z_]+\|>|<\w+_of_\w+>|\[/?[A-Z_]{4,}\]|｜DSML｜")
_NOT_SPECIAL = re.compile(r"</?(?:think|tool_call|tool_response|arg_key|arg_value)>")


class Model:
    """A checkpoint with its prompt builder, as the server holds them."""

    def __init__(
        self, checkpoint, options=None, encoding_cache=CACHE_BYTES, turn_cache=CACHE_BYTES
    ):
        self.checkpoint, self.vocabulary = checkpoint, checkpoint.vocabulary
        self.tokenizer = self.vocabulary.tokenizer
        self.detection = detect(checkpoint, options or {}, None)
        self.format = self.detection.format
        self.builder = PromptBuilder(
            checkpoint, self.detection, options or {}, encoding_cache, turn_cache
        )
        self.can = self.builder.abilities[True]
        self.text = self.builder.text
        self._markers = {token_id: marker for marker, token_id in self.vocabulary.control.items()}

    def build(self, conversation, scope=None, **options):
        tools = [tool.definition() for tool in conversation.tools]
        stops = self.vocabulary.ids_of([self.tokenizer.eos_token, *self.format.stops])
        new_parser = functools.partial(Parser, self.format, tools)
        return self.builder.build(conversation, scope or Scope(), new_parser, stops, **options)

    def ids(self, conversation, scope=None):
        return self.build(conversation, scope).ids

    def control_tokens(self, ids):
        return [self._markers[token_id] for token_id in ids if token_id in self._markers]

    def decode(self, ids):
        return self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)


@functools.cache
def loaded(name):
    return Model(load_checkpoint(str(name)))


@functools.cache
def with_template(source):
    return Model(byte_checkpoint(source))


def byte_checkpoint(source, markers=()):
    """One token per byte, and one for each marker that the template spells."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token="</s>")
    add_markers(tokenizer, source, markers)
    return checkpoint_of(tokenizer, source)


def add_markers(tokenizer, source, markers=(), **flags):
    for found, special in (
        ([*_SPECIAL.findall(source), *markers], True),
        (_NOT_SPECIAL.findall(source), False),
    ):
        tokens = [
            AddedToken(m, special=special, normalized=False, **flags) for m in sorted(set(found))
        ]
        tokenizer.add_tokens(tokens, special_tokens=special)


def checkpoint_of(tokenizer, source):
    tokenizer.chat_template = source
    template = JinjaTemplate(source, tokenizer.special_tokens_map)
    return Checkpoint("model", Vocabulary(tokenizer), template)


def as_openai(conversation, arguments=lambda value: value, no_content=""):
    """The messages and tools as a user of `apply_chat_template` would pass them."""
    messages = []
    for message in conversation.messages:
        entry = {"role": message.role, "content": message.content}
        if message.call_id:
            entry["tool_call_id"] = message.call_id
        if message.reasoning:
            entry["reasoning"] = message.reasoning
        if message.calls:
            entry["content"] = message.content or no_content
            entry["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": arguments(call.arguments)},
                }
                for call in message.calls
            ]
        messages.append(entry)
    return messages, [tool.definition() for tool in conversation.tools] or None
