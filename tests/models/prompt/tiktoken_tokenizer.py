"""A checkpoint's own tokenizer code, of the kind that Kimi has: tiktoken, and no template.

Its prompts follow Kimi K3's syntax, but it is no copy of that model's code.
"""

import json

import tiktoken
from transformers import PreTrainedTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

MARKERS = ["<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>", "<|reserved|>"]
SPELLING = bytes_to_unicode()


def block(tag, body, attributes=""):
    return f"<|open|>{tag}{attributes}<|sep|>{body}<|close|>{tag}<|sep|>"


def written_call(index, function):
    arguments = [
        block("argument", value, f' key="{key}" type="string"')
        if isinstance(value, str)
        else block("argument", json.dumps(value), f' key="{key}" type="number"')
        for key, value in function["arguments"].items()
    ]
    return block("call", "".join(arguments), f' tool="{function["name"]}" index="{index}"')


class OwnTokenizer(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": "tiktoken.model"}  # noqa: RUF012

    def __init__(self, **options):
        ranks = {bytes([byte]): byte for byte in range(256)} | {b"am": 256, b"amp": 257}
        self.special_tokens = {marker: n for n, marker in enumerate(MARKERS, len(ranks))}
        self.model = tiktoken.Encoding(
            "own", pat_str=r"\w+|\W", mergeable_ranks=ranks, special_tokens=self.special_tokens
        )
        self.tokens = [
            "".join(SPELLING[byte] for byte in self.model.decode_single_token_bytes(n))
            for n in range(self.model.n_vocab)
        ]
        super().__init__(**options)

    @property
    def vocab_size(self):
        return len(self.tokens)

    def get_vocab(self):
        return {token: n for n, token in enumerate(self.tokens)}

    def _tokenize(self, text):
        return [self.tokens[n] for n in self.model.encode(text, allowed_special="all")]

    def _convert_token_to_id(self, token):
        return self.tokens.index(token)

    def _convert_id_to_token(self, index):
        return self.tokens[index]

    def apply_chat_template(self, messages, tools=None, thinking=True, **options):
        turns = [{"role": "system", "content": json.dumps(tools)}] if tools else []
        text = ""
        for message in [*turns, *messages]:
            body = message["content"]
            if message["role"] == "assistant":
                body = block("think", message.get("reasoning_content", "")) + block(
                    "response", body
                )
            if calls := message.get("tool_calls"):
                written = [written_call(n, call["function"]) for n, call in enumerate(calls, 1)]
                body += block("tools", "".join(written))
            text += block("message", body, f' role="{message["role"]}"') + "<|end_of_msg|>"
        if options["add_generation_prompt"]:
            first = "think" if thinking else "response"
            text += f'<|open|>message role="assistant"<|sep|><|open|>{first}<|sep|>'
        return text
