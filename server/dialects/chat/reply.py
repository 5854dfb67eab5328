"""Write a Chat Completions reply, streamed or whole."""

import json
from collections.abc import Sequence
from functools import partial

from toolwire.models.chat import Model
from toolwire.models.output.events import Event, Start, Tokens, merged
from toolwire.models.request.call_ids import new_call_id
from toolwire.models.request.conversation import Json
from toolwire.models.request.trace import Finish
from toolwire.parsers import Arguments, CallEnd, CallStart, Reasoning, Text, fold
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.reading import Reading
from toolwire.server.dialects.shared.alternatives import check_documents_are_read
from toolwire.server.dialects.shared.chunks import ChunkWriter, logprobs, token_ids
from toolwire.server.dialects.shared.free_text import INPUT, FreeText
from toolwire.server.wire import to_json

_UNFINISHED = b',"logprobs":null,"finish_reason":null}]}\n\n'


def read(body: ChatRequest, model: Model, key: str) -> Reading:
    check_documents_are_read(body.documents, model)
    return Reading([body.request(key)], partial(ChatWriter, body, model.name))


class ChatWriter(ChunkWriter):
    """The chunks that carry tokens are filled into templates: this runs for every token."""

    def __init__(self, body: ChatRequest, model: str, starts: Sequence[Start]) -> None:
        kind = "chat.completion.chunk" if body.stream else "chat.completion"
        super().__init__(kind, "chatcmpl", model, body.n, body.stream_options.include_usage)
        self._body, self._prompt, self._is_old_style = body, starts[0].prompt, body.is_old_style
        start = b"data: " + to_json(self.envelope)[:-1]
        self._heads = [b'%b,"choices":[{"index":%d,"delta":' % (start, i) for i in range(body.n)]
        self._calls = [-1] * body.n
        self._custom = {t.custom.name for t in body.tools if t.custom and t.type == "custom"}
        self._inputs: dict[int, FreeText] = {}
        """For each choice whose open call is to a custom tool."""

    def begin(self) -> bytes:
        roles = b"".join(head + b'{"role":"assistant"}' + _UNFINISHED for head in self._heads)
        if not self._body.return_token_ids:
            return roles
        ids = to_json(list(self._prompt))
        return b'data: {"prompt_token_ids":%b,%b' % (ids, roles[len("data: {") :])

    def write(self, choice: int, events: list[Event]) -> bytes:
        head, chunks = self._heads[choice], []
        for event in merged(events) if len(events) > 1 else events:
            if type(event) is Text:
                delta = b'{"content":%b}' % to_json(event.text)
            elif choice in self._inputs and (type(event) is Arguments or type(event) is CallEnd):
                if not (text := self._input(choice, event)):
                    continue
                delta = to_json(
                    {"tool_calls": [{"index": self._calls[choice], "custom": {INPUT: text}}]}
                )
            elif type(event) is Arguments and self._is_old_style:
                delta = b'{"function_call":{"arguments":%b}}' % to_json(event.text)
            elif type(event) is Arguments:
                delta = b'{"tool_calls":[{"index":%d,"function":{"arguments":%b}}]}'
                delta %= self._calls[choice], to_json(event.text)
            elif type(event) is Reasoning and self._body.include_reasoning:
                delta = b'{"reasoning":%b}' % to_json(event.text)
            elif type(event) is CallStart and self._is_old_style:
                delta = to_json({"function_call": {"name": event.name, "arguments": ""}})
            elif type(event) is CallStart:
                self._calls[choice] += 1
                if event.name in self._custom:
                    self._inputs[choice] = FreeText()
                call = {"index": self._calls[choice], **self._call(event.name, "", event.model_id)}
                delta = to_json({"tool_calls": [call]})
            else:
                if type(event) is Finish or type(event) is Tokens:
                    chunks.append(self.chunk(choices=[self._choice(choice, [event], delta={})]))
                continue
            chunks += head, delta, _UNFINISHED
        return b"".join(chunks)

    def keep_alive(self) -> bytes:
        """Some clients' timers count only the chunks that they parse, and not comments."""
        head = next((head for at, head in enumerate(self._heads) if at not in self.finishes), None)
        return b": keep-alive\n\n" + (head + b"{}" + _UNFINISHED if head else b"")

    def whole(self, choices: list[list[Event]]) -> Json:
        listed = [
            self._choice(*each, message=self._message(each[1])) for each in enumerate(choices)
        ]
        ids = {"prompt_token_ids": list(self._prompt)} if self._body.return_token_ids else {}
        return self.envelope | {"choices": listed, "usage": self.usage(), **ids}

    def _choice(self, index: int, events: Sequence[Event], **said: Json) -> Json:
        fields: Json = {"index": index, **said, "logprobs": None, "finish_reason": None}
        if any(type(event) is Tokens for event in events):
            if self._body.logprobs:
                fields["logprobs"] = {"content": logprobs(events), "refusal": None}
            if self._body.return_token_ids:
                fields["token_ids"] = token_ids(events)
        if type(finish := events[-1]) is Finish:
            self.finishes[index] = finish
            is_old = finish.reason == "tool_calls" and self._is_old_style
            fields["finish_reason"] = "function_call" if is_old else finish.reason
            fields["stop_reason"] = finish.stop_string
        return fields

    def _message(self, events: list[Event]) -> Json:
        reply = fold(events)
        message: Json = {"role": "assistant", "content": reply.content, "refusal": None}
        message["reasoning"] = reply.reasoning if self._body.include_reasoning else None
        calls = [self._call(call.name, call.arguments, call.id) for call in reply.calls]
        if calls and self._is_old_style:
            return message | {"function_call": calls[0]["function"]}
        return message | {"tool_calls": calls} if calls else message

    def _call(self, name: str, arguments: str, model_id: str | None) -> Json:
        kind, fields = "function", {"name": name, "arguments": arguments}
        if name in self._custom:
            kind, fields = (
                "custom",
                {"name": name, INPUT: arguments and json.loads(arguments)[INPUT]},
            )
        return {"id": new_call_id(model_id), "type": kind, kind: fields}

    def _input(self, choice: int, event: Arguments | CallEnd) -> str:
        if isinstance(event, Arguments):
            return self._inputs[choice].feed(event.text)
        reader = self._inputs.pop(choice)
        return reader.finish()[1] if event.status == "whole" else ""
