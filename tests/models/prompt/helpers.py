"""Small tokenizers around real templates, and the conversations that the prompt tests share."""

import functools
import re
from dataclasses import replace

from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers
from transformers import TokenizersBackend

from tests.kit import standins
from toolwire.models.checkpoint.files import Checkpoint, load_checkpoint
from toolwire.models.detection.detect import detect, prompt_builder
from toolwire.models.encoding.encoder import PromptEncoder
from toolwire.models.encoding.index import Encoded, PrefixIndex, message_hashes
from toolwire.models.prompt.template import JinjaTemplate
from toolwire.models.rendering import Prompt
from toolwire.models.request.call_ids import new_call_id
from toolwire.models.request.conversation import (
    Conversation,
    Message,
    OfferedTool,
    PastCall,
)
from toolwire.models.request.request import Scope
from toolwire.models.request.trace import Trace
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Parser, parse

TEMPLATES = standins.vendor_templates()
CACHE_BYTES = 1 << 26

LAMP = OfferedTool(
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
ASKED = Conversation([Message("user", "Dim the lamp.")], [LAMP])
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
    """A checkpoint with all that makes its prompts, and caches of any size."""

    def __init__(
        self,
        checkpoint,
        options=None,
        encoding_cache=CACHE_BYTES,
        turn_cache=CACHE_BYTES,
        detection=None,
    ):
        self.checkpoint, self.vocabulary = checkpoint, checkpoint.vocabulary
        self.tokenizer = self.vocabulary.tokenizer
        self.detection = detection or detect(checkpoint, options or {}, None)
        self.format = self.detection.format
        self.builder = prompt_builder(checkpoint, self.detection, options or {})
        self.index = PrefixIndex(encoding_cache, turn_cache)
        self.encoder = PromptEncoder(self.vocabulary, self.builder, encoding_cache)
        self.can = self.builder.abilities[True]
        self.stops = self.vocabulary.ids_of([self.tokenizer.eos_token, *self.format.stops])
        self.text, self.encoder.stop_ids = self.builder.text, self.stops
        self._markers = {token_id: marker for marker, token_id in self.vocabulary.control.items()}

    def with_caches(self, encoding_cache=CACHE_BYTES, turn_cache=CACHE_BYTES):
        """The same model as it is just after a start."""
        return Model(self.checkpoint, None, encoding_cache, turn_cache, self.detection)

    def build(self, conversation, scope=None, max_length=1 << 20):
        """Leaves the request's trace in `self.trace`."""
        scope, self.trace = scope or Scope(), Trace()
        tools = [tool.definition() for tool in conversation.tools]
        rendered = self.builder.render(conversation, self.trace)
        self.encoder.refuse_huge(rendered.text, scope, max_length, self.trace)
        prefix = self.index.find(scope, message_hashes(conversation.messages))
        new_parser = functools.partial(Parser, self.format, tools)
        ids, beginning, start, images = self.encoder.encode(
            rendered, prefix, new_parser, self.trace
        )
        self.index.keep(prefix, Encoded(ids, beginning))
        return Prompt(prefix, ids, beginning, start, images, rendered.reasoning)

    def remember(self, prompt, generated):
        self.index.keep_turn(prompt.prefix.key, prompt.turn_start, generated)

    def ids(self, conversation, scope=None):
        return self.build(conversation, scope).ids.tolist()

    def control_tokens(self, ids):
        return [self._markers[token_id] for token_id in ids if token_id in self._markers]

    def decode(self, ids):
        return self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)


class Turn:
    """The model says something, and the client gets it as a message."""

    def __init__(self, model, text, asked=ASKED, scope=None):
        self.model, self.asked = model, asked
        prompt = model.build(asked, scope)
        generated = model.tokenizer.encode(text, add_special_tokens=False)
        model.remember(prompt, generated)
        self.computed = [*prompt.ids, *generated]
        tools = [tool.definition() for tool in asked.tools]
        reply = parse(text, model.format, tools, in_reasoning=prompt.reasoning == "open")
        calls = [
            PastCall.read(call.name, call.arguments, new_call_id(call.id)) for call in reply.calls
        ]
        self.message = Message("assistant", reply.content or "", reply.reasoning or "", calls)

    def sent_back(self, *later, **changes):
        message = replace(self.message, **changes)
        results = [Message("tool", "Dimmed.", call_id=call.id) for call in message.calls]
        return replace(self.asked, messages=[*self.asked.messages, message, *results, *later])

    def is_reused(self, conversation=None, scope=None):
        ids = self.model.ids(conversation or self.sent_back(), scope)
        return ids[: len(self.computed)] == self.computed


@functools.cache
def loaded(name):
    return Model(load_checkpoint(str(name)))


@functools.cache
def with_template(source):
    return Model(byte_checkpoint(source))


def byte_checkpoint(source, markers=(), eos="</s>", bare=False):
    """One token per byte and, unless it is `bare`, one for each marker that the template spells."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = TokenizersBackend(tokenizer_object=backend, bos_token="<s>", eos_token=eos)
    add_markers(tokenizer, "" if bare else source, markers)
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


def as_openai(conversation, arguments=dict, no_content="", reasoning_key="reasoning"):
    """The messages and tools as a user of `apply_chat_template` would pass them."""
    messages = []
    for message in conversation.messages:
        entry = {"role": message.role, "content": message.content}
        if message.call_id:
            entry["tool_call_id"] = message.call_id
        if message.reasoning:
            entry[reasoning_key] = message.reasoning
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
