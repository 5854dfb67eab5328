"""The request for one model turn, with native tools or with tools in the prompt."""

import itertools
from dataclasses import dataclass

from toolwire.agent.loop.options import Options, ToolFormat
from toolwire.agent.loop.placings import images_in, text_in
from toolwire.agent.tools.calls import Json, as_text
from toolwire.parsers import Call, Format, describe_tools, load_format, write_calls, write_result

INSTRUCTIONS = "Use the tools when they help, then answer from their results."
PARSER_FORMATS = {"json": "hermes", "lfm2": "lfm2", "llama": "llama-function"}


@dataclass(frozen=True)
class Offer:
    """The tools of one turn, and whether the model must call one."""

    definitions: list[Json]
    required: bool = False
    forced: str | None = None


def text_format(choice: ToolFormat, model: str) -> Format | None:
    """The language in which the model is asked to write calls; None leaves that to the backend."""
    if choice == "native":
        return None
    if choice == "prompt":
        choice = "llama" if "llama" in model.lower().replace("ollama", "") else "json"
    return load_format(PARSER_FORMATS[choice])


def build_request(
    messages: list[Json], offer: Offer, options: Options, language: Format | None
) -> Json:
    body = {"stream_options": {"include_usage": True}, **options.sampling}
    if options.thinking is not None:
        switch = {"enable_thinking": options.thinking}
        body["chat_template_kwargs"] = body.get("chat_template_kwargs", {}) | switch
    if language:
        messages = _as_plain_turns(messages, language)
    elif offer.definitions:
        body["tools"] = offer.definitions
        if offer.forced:
            body["tool_choice"] = {"type": "function", "function": {"name": offer.forced}}
        elif offer.required:
            body["tool_choice"] = "required"
    return body | {"messages": _with_system(messages, _system(offer, options, language))}


def _system(offer: Offer, options: Options, language: Format | None) -> list[str]:
    parts = []
    if options.replace_instructions:
        parts.append((options.system or "").replace("{tools}", as_text(offer.definitions)))
    else:
        if offer.definitions:
            parts.append(describe_tools(language, offer.definitions) if language else INSTRUCTIONS)
        parts.append(options.system or "")
    if language and (offer.forced or offer.required):
        parts.append(f"You must call {offer.forced or 'a tool'} now.")
    return [part for part in parts if part]


def _with_system(messages: list[Json], parts: list[str]) -> list[Json]:
    """Many templates take one system message, so a history's own is joined to ours."""
    if not parts:
        return messages
    if messages[0]["role"] == "system":
        parts, messages = [*parts, text_in(messages[0])], messages[1:]
    return [{"role": "system", "content": "\n\n".join(parts)}, *messages]


def _as_plain_turns(messages: list[Json], language: Format) -> list[Json]:
    """Calls become the assistant's text, and each run of results one user turn."""
    turns = []
    for are_results, group in itertools.groupby(messages, lambda turn: turn["role"] == "tool"):
        if are_results:
            results = list(group)
            text = "\n".join(write_result(language, text_in(result)) for result in results)
            images = [part for result in results for part in images_in(result)]
            content = [{"type": "text", "text": text}, *images] if images else text
            turns.append({"role": "user", "content": content})
        else:
            turns += [_with_calls_as_text(message, language) for message in group]
    return turns


def _with_calls_as_text(message: Json, language: Format) -> Json:
    functions = [call["function"] for call in message.get("tool_calls") or []]
    if not functions:
        return message
    calls = write_calls(language, [Call(item["name"], item["arguments"]) for item in functions])
    return {"role": "assistant", "content": "\n".join(filter(None, [text_in(message), calls]))}
