"""Write a Completions reply, streamed or whole."""

from collections.abc import Sequence

from toolwire.models.chat import Model
from toolwire.models.output.events import Event, Start, Tokens
from toolwire.models.request.conversation import Json
from toolwire.models.request.trace import Finish
from toolwire.parsers import Text
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.dialects.reading import Reading
from toolwire.server.dialects.shared.chunks import ChunkWriter, logprobs, token_ids


def read(body: CompletionRequest, model: Model, key: str) -> Reading:
    return Reading(body.requests(key), lambda starts: CompletionWriter(body, model, starts))


class CompletionWriter(ChunkWriter):
    def __init__(self, body: CompletionRequest, model: Model, starts: Sequence[Start]) -> None:
        ends_with_usage = body.stream_options.include_usage
        super().__init__("text_completion", "cmpl", model.name, body.n, ends_with_usage)
        self._body, self._starts = body, starts
        self._echoes = [
            prompt if isinstance(prompt, str) else model.plain_text.decode(prompt, "prompt")
            for prompt in (body.prompts() if body.echo else [""] * len(starts))
        ]
        self._offsets: dict[int, int] = {}

    def begin(self) -> bytes:
        return b""

    def write(self, choice: int, events: list[Event]) -> bytes:
        return self.chunk(choices=[self._choice(choice, events)])

    def keep_alive(self) -> bytes:
        numbers = range(len(self._starts) * self._body.n)
        running = next((number for number in numbers if number not in self.finishes), None)
        return b": keep-alive\n\n" + (b"" if running is None else self.write(running, []))

    def whole(self, choices: list[list[Event]]) -> Json:
        listed = [self._choice(index, events) for index, events in enumerate(choices)]
        return self.envelope | {"choices": listed, "usage": self.usage()}

    def _choice(self, index: int, events: list[Event]) -> Json:
        body, text = self._body, "".join([event.text for event in events if type(event) is Text])
        choice: Json = {"index": index, "text": text, "logprobs": None, "finish_reason": None}
        if index not in self._offsets:
            self._offsets[index] = 0
            choice["text"] = self._echoes[index // body.n] + text
            if body.return_token_ids:
                choice["prompt_token_ids"] = self._starts[index // body.n].prompt.tolist()
        if body.return_token_ids:
            choice["token_ids"] = token_ids(events)
        if body.logprobs is not None and any(type(event) is Tokens for event in events):
            choice["logprobs"] = self._logprobs(index, events)
        if events and type(finish := events[-1]) is Finish:
            self.finishes[index] = finish
            choice |= {"finish_reason": finish.reason, "stop_reason": finish.stop_string}
        return choice

    def _logprobs(self, index: int, events: list[Event]) -> Json:
        entries, offsets = logprobs(events), []
        for entry in entries:
            offsets.append(self._offsets[index])
            self._offsets[index] += len(entry["token"])
        return {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [
                {one["token"]: one["logprob"] for one in [entry, *entry["top_logprobs"]]}
                for entry in entries
            ],
            "text_offset": offsets,
        }
