"""The request fields that the dialects share, with vLLM's additions."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator, model_validator

from toolwire.models.request.conversation import Effort, Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Sampling
from toolwire.models.request.sampling import NEUTRAL
from toolwire.parsers.grammar import Answer
from toolwire.server.dialects.shared.alternatives import refuse_what_is_not_built
from toolwire.server.dialects.shared.body import Body

ANY_OBJECT = Answer("json", {"type": "object"})


class StreamOptions(Body):
    include_usage: bool = False


class SamplingFields(Body):
    NOT_BUILT: ClassVar[dict[str, object]] = {
        "allowed_token_ids": None,
        "bad_words": [],
        "best_of": 1,
        "chat_template": None,
        **dict.fromkeys(["guided_choice", "guided_grammar", "guided_json", "guided_regex"]),
        "kv_transfer_params": None,
        "logits_processors": [],
        "mm_processor_kwargs": {},
        "prompt_logprobs": None,
        "repetition_detection": None,
        "truncate_prompt_tokens": None,
        "use_beam_search": False,
        "vllm_xargs": {},
    }
    """Options that would change the answer, each with the one value that asks for nothing."""

    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = Field(default_factory=StreamOptions)
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    min_tokens: int = 0
    ignore_eos: bool = False
    stop: str | list[str] = Field(default_factory=list)
    include_stop_str_in_output: bool = False
    stop_token_ids: list[int] = Field(default_factory=list)
    logit_bias: dict[int, float] = Field(default_factory=dict)
    priority: int = 0
    cache_salt: str = ""
    return_tokens_as_token_ids: bool | None = None
    thinking_token_budget: int = Field(-1, ge=-1, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_what_is_not_built(cls, given: Any) -> Any:
        refuse_what_is_not_built(given, cls.NOT_BUILT)
        return given

    @field_validator("cache_salt")
    @classmethod
    def _short_salt(cls, salt: str) -> str:
        """It is part of every cache's keys, whose size is not counted."""
        is_long = len(salt) > 64
        return hashlib.sha256(salt.encode(errors="surrogatepass")).hexdigest() if is_long else salt

    def sampling(self, more_stops: Sequence[str] = (), **more: Any) -> Sampling:
        same = [*NEUTRAL, "seed", "min_tokens", "ignore_eos", "stop_token_ids", "logit_bias"]
        stops = [*([self.stop] if isinstance(self.stop, str) else self.stop), *more_stops]
        own = {name: getattr(self, name) for name in [*same, "priority"]}
        own |= {"stop": list(filter(None, stops)), "keep_stop": self.include_stop_str_in_output}
        budgets = [self.thinking_token_budget]
        budgets += self.thinking_budgets() if isinstance(self, TemplateFields) else []
        own["thinking_budget"] = min((budget for budget in budgets if budget >= 0), default=None)
        own["logprobs_by_id"] = self.return_tokens_as_token_ids
        return Sampling(**own | more)


class ReasoningOptions(Body):
    effort: Effort | None = None
    enabled: bool | None = None
    max_tokens: int | None = Field(default=None, ge=-1)


class Thinking(Body):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: int | None = Field(None, ge=0)
    display: str | None = None


class TemplateFields(Body):
    """Every dialect takes every spelling of the thinking switch, since gateways mix them."""

    chat_template_kwargs: Json = Field(default_factory=dict)
    reasoning_effort: Effort | None = None
    reasoning: ReasoningOptions = Field(default_factory=ReasoningOptions)
    thinking: Thinking | None = None
    enable_thinking: bool | None = None

    def template_options(self) -> Json:
        given = {} if self.enable_thinking is None else {"enable_thinking": self.enable_thinking}
        return given | self.chat_template_kwargs

    def thinking_budgets(self) -> list[int]:
        given = self.thinking and self.thinking.budget_tokens, self.reasoning.max_tokens
        return [budget for budget in given if isinstance(budget, int)]

    def effort(self, own: Effort | None = None) -> Effort | Literal["on"] | None:
        thinking = self.thinking
        if self.reasoning.enabled is False or (thinking and thinking.type == "disabled"):
            return "none"
        if level := own or self.reasoning_effort or self.reasoning.effort:
            return level
        if thinking and (budget := thinking.budget_tokens):
            return "low" if budget <= 2048 else "medium" if budget <= 8192 else "high"
        return "on" if thinking or self.reasoning.enabled else None


class NamedSchema(Body):
    schema_: Json | None = Field(None, alias="schema")
    name: str | None = None
    description: str | None = None
    strict: bool = False
    """Every answer is held to its schema."""

    def answer(self) -> Answer | None:
        schema = ANY_OBJECT.value if self.schema_ is None else self.schema_
        return Answer("json", schema, self.name, self.description)


class ResponseFormat(Body, extra="allow"):
    type: Literal["text", "json_object", "json_schema", "structural_tag"]
    json_schema: NamedSchema | None = None

    @property
    def is_opaque(self) -> bool:
        return self.type == "structural_tag"

    def without_effect(self) -> list[str]:
        return ["json_schema"] if self.json_schema and self.type != "json_schema" else []

    def answer(self) -> Answer | None:
        if self.type == "structural_tag":
            return Answer(
                "structural_tag", json.dumps({"type": self.type, **(self.model_extra or {})})
            )
        if self.type != "json_schema":
            return ANY_OBJECT if self.type == "json_object" else None
        if self.json_schema is None:
            raise RequestError("response_format lacks json_schema", "response_format.json_schema")
        return self.json_schema.answer()


class StructuredOutputs(Body):
    json_: Json | str | None = Field(None, alias="json")
    json_object: bool = False
    choice: list[str] | None = Field(None, min_length=1)
    regex: str | None = None
    grammar: str | None = None
    structural_tag: str | None = None
    whitespace_pattern: None = None
    disable_any_whitespace: Literal[False] = False

    def answers(self) -> list[Answer]:
        given = [
            Answer("json", _schema(self.json_)),
            Answer("json", ANY_OBJECT.value if self.json_object else None),
            Answer("choice", self.choice),
            Answer("regex", self.regex),
            Answer("grammar", self.grammar),
            Answer("structural_tag", self.structural_tag),
        ]
        return [answer for answer in given if answer.value is not None]


class AnswerFields(Body):
    response_format: ResponseFormat | None = None
    structured_outputs: StructuredOutputs | None = None

    def answer(self) -> Answer | None:
        answers = self.structured_outputs.answers() if self.structured_outputs else []
        if self.response_format and (formatted := self.response_format.answer()):
            answers.append(formatted)
        if len(answers) > 1:
            message = "structured_outputs and response_format take one constraint between them"
            raise RequestError(message, "structured_outputs")
        return answers[0] if answers else None


def _schema(given: Json | str | None) -> Json | None:
    try:
        schema = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):
        schema = ""
    if schema is None or isinstance(schema, dict):
        return schema
    raise RequestError("structured_outputs.json must be a JSON Schema", "structured_outputs.json")
