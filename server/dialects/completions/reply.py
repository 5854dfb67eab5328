"""Write a Completions reply, streamed or whole."""

from collections.abc import Sequence

from toolwire.models.output.events import Event, Finish, Tokens
from toolwire.models.output.generation import Job
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.parsers import Text
from toolwire.server.dialects.chat.reply import envelope, logprobs, token_ids, usage
from toolwire.server.dialects.chat.stream import DONE, data_line
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.errors import error_body


class CompletionReply:
    def __init__(
        self, body: CompletionRequest, model: str, jobs: Sequence[Job], echoes: Sequence[str]
    ) -> None:
        self._body, self._jobs, self._echoes = body, jobs, echoes
        self._envelope = envelope("text_completion", model, "cmpl")
        self._offsets: dict[int, int] = {}
        self._finishes: dict[int, Finish] = {}

    def begin(self) -> bytes:
        return b""

    def write(self, choice: int, events: list[Event]) -> bytes:
        return data_line(self._envelope | {"choices": [self._choice(choice, events)]})

    def keep_alive(self) -> bytes:
        numbers = range(len(self._jobs) * self._body.n)
        running = next((number for number in numbers if number not in self._finishes), None)
        return b": keep-alive\n\n" + (b"" if running is None else self.write(running, []))

    def end(self) -> bytes:
        if not self._body.stream_options.include_usage:
            return DONE
        return data_line(self._envelope | {"choices": [], "usage": self._usage()}) + DONE

    def fail(self, error: RequestError) -> bytes:
        return data_line(error_body(error)) + DONE

    def whole(self, choices: list[list[Event]]) -> Json:
        listed = [self._choice(index, events) for index, events in enumerate(choices)]
        return self._envelope | {"choices": listed, "usage": self._usage()}

    def _choice(self, index: int, events: list[Event]) -> Json:
        body, text = self._body, "".join([event.text for event in events if type(event) is Text])
        choice: Json = {"index": index, "text": text, "logprobs": None, "finish_reason": None}
        if index not in self._offsets:
            self._offsets[index] = 0
            choice["text"] = self._echoes[index // body.n] + text
            if body.return_token_ids:
                choice["prompt_token_ids"] = self._jobs[index // body.n].task.prompt.tolist()
        if body.return_token_ids:
            choice["token_ids"] = token_ids(events)
        if body.logprobs is not None and any(type(event) is Tokens for event in events):
            choice["logprobs"] = self._logprobs(index, events)
        if events and type(finish := events[-1]) is Finish:
            self._finishes[index] = finish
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

    def _usage(self) -> Json:
        return usage([self._finishes[index] for index in sorted(self._finishes)], self._body.n)
