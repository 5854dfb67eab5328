"""What to use in place of each request field that is refused."""

from collections.abc import Mapping

from toolwire.models.chat import Model
from toolwire.models.request.conversation import Conversation, Json, Message
from toolwire.models.request.errors import RequestError

_SAMPLE_SEVERAL = "ask for `n` choices with `logprobs`, and pick among them"
_SPEECH = "only text is generated: leave it out, and give `content` to a speech model"
_OTHER_SERVER = "use `vllm serve` for that"

INSTEAD = {
    "add_special_tokens": "the template adds them; send your own prompt to /v1/completions",
    "allowed_token_ids": "list the answers in `structured_outputs.choice`, or use `logit_bias`",
    "audio": _SPEECH,
    "background": "set `stream`, which keeps the connection alive for as long as it takes",
    "bad_words": "give their tokens a `logit_bias` of -100, or end the reply at them with `stop`",
    "best_of": _SAMPLE_SEVERAL,
    "chat_template": "the operator sets it with --chat-template; see also `chat_template_kwargs`",
    "conversation": "chain the responses with `previous_response_id`",
    "echo": "put the message before the reply yourself, or use `echo` on /v1/completions",
    "guided_choice": "use `structured_outputs.choice`, which /v1/messages lacks",
    "guided_grammar": "use `structured_outputs.grammar`, which /v1/messages lacks",
    "guided_json": "use `structured_outputs.json`, or `output_config.format` on /v1/messages",
    "guided_regex": "use `structured_outputs.regex`, which /v1/messages lacks",
    "kv_transfer_params": f"prefill and decode are not served apart; {_OTHER_SERVER}",
    "logits_processors": "use `logit_bias` or `structured_outputs`",
    "logprob_token_ids": "ask for the likeliest tokens with `logprobs`",
    "mm_processor_kwargs": "the operator sets them with --mm-processor-kwargs",
    "modalities": _SPEECH,
    "prompt": "no prompts are stored: send the text as `instructions`",
    "prompt_embeds": "send text or token ids as `prompt`",
    "prompt_logprobs": f"`logprobs` covers the reply; to score a prompt, {_OTHER_SERVER}",
    "repetition_detection": "bound the reply with `max_tokens`, or set `repetition_penalty`",
    "suffix": "write the model's own fill-in-the-middle markers into `prompt`",
    "truncate_prompt_tokens": "nothing is cut in silence: count with /tokenize, and shorten it",
    "use_beam_search": _SAMPLE_SEVERAL,
    "vllm_xargs": f"custom arguments do not reach the engine; {_OTHER_SERVER}",
}


def refuse_what_is_not_built(given: Json, harmless: Mapping[str, object]) -> None:
    for name, value in harmless.items():
        if given.get(name) not in (None, value):
            advice = INSTEAD.get(name, "leave it out")
            raise RequestError(f"{name} is not supported; {advice}", name, "unsupported_parameter")


def check_documents_are_read(documents: list[Json], model: Model) -> None:
    """Few templates have a place for them, and the others would drop them without a word."""
    if not documents:
        return
    asked = [Message("user", "Why?")]
    given = Conversation(asked, template_options={"documents": documents[:1]})
    if model.builder.text(given) == model.builder.text(Conversation(asked)):
        message = "this model's template has no place for documents; put them in `messages`"
        raise RequestError(message, "documents", "unsupported_parameter")
