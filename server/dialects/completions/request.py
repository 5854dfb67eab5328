"""Read a Completions request."""

from typing import ClassVar

from pydantic import Field, StrictInt

from toolwire.models.model import Model
from toolwire.models.output.generation import Job
from toolwire.models.request.conversation import Conversation
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Scope
from toolwire.server.dialects.chat.request import MAX_TOP_LOGPROBS
from toolwire.server.dialects.options import AnswerFields, SamplingFields, StreamOptions


class CompletionRequest(SamplingFields, AnswerFields):
    NOT_BUILT: ClassVar[dict[str, object]] = SamplingFields.NOT_BUILT | {
        "logprob_token_ids": [],
        "prompt_embeds": None,
        "suffix": "",
    }

    prompt: str | list[StrictInt] | list[str] | list[list[StrictInt]]
    max_tokens: int = 16
    n: int = Field(1, ge=1)
    logprobs: int | None = Field(None, ge=0, le=MAX_TOP_LOGPROBS)
    echo: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    add_special_tokens: bool = True
    skip_special_tokens: bool = True
    return_token_ids: bool = False

    def jobs(self, model: Model, key: str) -> tuple[list[Job], list[str]]:
        """A job for each prompt, and the text that its choices begin with."""
        if self.echo and self.logprobs is not None:
            message = "echo with logprobs is not supported: the prompt's logprobs are not computed"
            raise RequestError(message, "echo", "unsupported_parameter")
        sampling = self.sampling(
            max_tokens=self.max_tokens,
            logprobs=self.logprobs,
            token_ids=self.return_token_ids,
            choices=self.n,
        )
        scope = Scope(key, self.cache_salt)
        request = Request(Conversation([]), sampling, answer=self.answer(), scope=scope)
        jobs, echoes = [], []
        for prompt in self._prompts():
            if isinstance(prompt, str):
                ids = model.plain_text.encode(
                    prompt, self.add_special_tokens, model.engine.max_length
                )
            else:
                ids = prompt
            jobs.append(model.plain_job(ids, request, self.skip_special_tokens))
            if self.echo and not isinstance(prompt, str):
                prompt = model.plain_text.decode(ids, "prompt")
            echoes.append(str(prompt) if self.echo else "")
        return jobs, echoes

    def _prompts(self) -> list[str] | list[list[int]]:
        prompt = self.prompt
        is_one = isinstance(prompt, str) or not prompt or isinstance(prompt[0], int)
        return [prompt] if is_one else prompt  # type: ignore[return-value]
