"""Hold a task to what the engine's model can take."""

from dataclasses import replace

import numpy

from toolwire.models.engines.base import EngineFacts, Task
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request
from toolwire.models.request.sampling import check_sampling
from toolwire.models.request.trace import Trace

_NO_GRAMMARS = "a diffusion model does not write from left to right, so no grammar can hold it"


def fitted(task: Task, request: Request, facts: EngineFacts, trace: Trace) -> Task:
    """Raises RequestError."""
    if facts.embedded_ids:
        check_sampling(request.sampling, facts.embedded_ids)
        _check_ids(task, facts.embedded_ids, "prompt" if request.plain else "messages")
    if facts.takes_grammars or not task.grammar:
        return task
    if request.answer or request.tool_choice.mode == "required":
        param = "response_format" if request.answer else "tool_choice"
        raise RequestError(_NO_GRAMMARS, param, "unsupported_parameter")
    trace.depart("weakened", "tools", f"calls are only checked afterwards: {_NO_GRAMMARS}")
    return replace(task, grammar=None, grammar_after_reasoning=None)


def _check_ids(task: Task, count: int, param: str) -> None:
    """One beyond the embedding would end the engine. An image's own are never looked up."""
    ids = numpy.frombuffer(task.prompt, numpy.int32)
    beyond = ids >= count
    for image in task.images:
        beyond[image.offset : image.end] = False
    if beyond.any():
        place = int(beyond.argmax())
        message = f"the prompt's token {place} has the id {ids[place]}, which the tokenizer knows"
        raise RequestError(f"{message} but the model lacks: its ids end at {count - 1}", param)
