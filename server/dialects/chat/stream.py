"""Write a Chat Completions stream."""

from collections.abc import Sequence

from toolwire.models.output.events import Event, Finish, Tokens, merged
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.parsers import Arguments, CallStart, Reasoning, Text
from toolwire.server.dialects.chat.reply import ending, envelope, token_fields, tool_call, usage
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.errors import error_body
from toolwire.server.wire import to_json

DONE = b"data: [DONE]\n\n"
_UNFINISHED = b',"logprobs":null,"finish_reason":null}]}\n\n'


class ChatStream:
    """The chunks that carry tokens are filled into templates: this runs for every token."""

    def __init__(self, body: ChatRequest, model: str, prompt: Sequence[int]) -> None:
        self._body, self._prompt, self._is_old_style = body, prompt, body.is_old_style
        self._envelope = envelope("chat.completion.chunk", model)
        start = b"data: " + to_json(self._envelope)[:-1]
        self._heads = [b'%b,"choices":[{"index":%d,"delta":' % (start, i) for i in range(body.n)]
        self._calls = [-1] * body.n
        self._finishes: list[Finish] = []
        self._open = set(range(body.n))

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
                call = {"index": self._calls[choice], **tool_call(event.name, "", event.model_id)}
                delta = to_json({"tool_calls": [call]})
            else:
                chunks.append(self._without_delta(choice, event))
                continue
            chunks += head, delta, _UNFINISHED
        return b"".join(chunks)

    def keep_alive(self) -> bytes:
        """Some clients' timers count only the chunks that they parse, and not comments."""
        empty = self._heads[min(self._open)] + b"{}" + _UNFINISHED if self._open else b""
        return b": keep-alive\n\n" + empty

    def end(self) -> bytes:
        if not self._body.stream_options.include_usage:
            return DONE
        return data_line(self._envelope | {"choices": [], "usage": usage(self._finishes)}) + DONE

    def fail(self, error: RequestError) -> bytes:
        return data_line(error_body(error)) + DONE

    def _without_delta(self, choice: int, event: Event) -> bytes:
        fields: Json = {"index": choice, "delta": {}, "logprobs": None, "finish_reason": None}
        if type(event) is Finish:
            self._finishes.append(event)
            self._open.discard(choice)
            fields |= ending(event, self._body)
        elif type(event) is Tokens:
            fields |= token_fields([event], self._body)
        else:
            return b""
        return data_line(self._envelope | {"choices": [fields]})


def data_line(value: object) -> bytes:
    return b"data: %b\n\n" % to_json(value)
