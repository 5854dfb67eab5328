"""Read a Completions request."""

from typing import ClassVar

from pydantic import Field, StrictInt

from toolwire.models.request.conversation import Conversation
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt, Request, Scope
from toolwire.server.dialects.shared.chunks import MAX_TOP_LOGPROBS
from toolwire.server.dialects.shared.options import AnswerFields, SamplingFields


class CompletionRequest(SamplingFields, AnswerFields):
    FIELD_NAMES: ClassVar[dict[str, str]] = {"messages": "prompt"}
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
    add_special_tokens: bool = True
    skip_special_tokens: bool = True
    return_token_ids: bool = False

    def requests(self, key: str) -> list[Request]:
        if self.echo and self.logprobs is not None:
            message = "echo with logprobs is not supported; to score a prompt, use `vllm serve`"
            raise RequestError(message, "echo", "unsupported_parameter")
        sampling = self.sampling(
            max_tokens=self.max_tokens,
            logprobs=self.logprobs,
            token_ids=self.return_token_ids,
            choices=self.n,
        )
        answer, scope = self.answer(), Scope(key, self.cache_salt)
        special = self.add_special_tokens, self.skip_special_tokens
        prompts = (PlainPrompt(prompt, *special) for prompt in self.prompts())
        return [
            Request(Conversation([]), sampling, answer=answer, scope=scope, plain=p)
            for p in prompts
        ]

    def prompts(self) -> list[str] | list[list[int]]:
        prompt = self.prompt
        is_one = isinstance(prompt, str) or not prompt or isinstance(prompt[0], int)
        return [prompt] if is_one else prompt  # type: ignore[return-value]
