"""What is sent to vLLM and read from it, without a server."""

import json

import pytest

from tests.models.engines.remote.kit import COMPLETIONS, GENERATE, events
from toolwire.models.engines.base import Task
from toolwire.models.engines.remote.protocol import Endpoint, StepReader
from toolwire.models.ids import packed
from toolwire.models.request import errors
from toolwire.models.request.request import Sampling


def chunk(ids, finish=None, logprobs=None):
    return {"choices": [{"token_ids": ids, "finish_reason": finish, "logprobs": logprobs}]}


def read(data, size):
    reader = StepReader()
    steps = [reader.feed(data[start : start + size]) for start in range(0, len(data), size)]
    return [*filter(None, steps), reader.end()]


@pytest.mark.parametrize("size", [1, 50, 10_000])
def test_a_stream_reads_alike_however_it_is_cut(size):
    usage = {"choices": [], "usage": {"prompt_tokens_details": {"cached_tokens": 32}}}
    data = b": ping\n\n" + events(chunk([1]), chunk([]), chunk([2, 3]), chunk([4], "stop"), usage)
    *earlier, last = steps = read(data, size)
    assert [i for step in steps for i in step.ids] == [1, 2, 3, 4]
    assert (last.finish, last.cached_tokens) == ("stop", 32)
    assert not any(step.finish for step in earlier)


@pytest.mark.parametrize("path", [GENERATE, COMPLETIONS])
def test_logprobs_are_read_as_vllms_own_classes_write_them(path):
    from vllm.entrypoints.openai.completion.protocol import CompletionLogProbs
    from vllm.entrypoints.scale_out.token_in_token_out.protocol import GenerateLogProbs

    if path == GENERATE:
        top = [{"token_id": 9, "logprob": -0.5}]
        sent = GenerateLogProbs(content=[{"token_id": 7, "logprob": -2, "top_logprobs": top}])
    else:
        top = [{"token_id:9": -0.5}]
        sent = CompletionLogProbs(tokens=["token_id:7"], token_logprobs=[-2], top_logprobs=top)
    data = events(chunk([7], None, sent.model_dump()), chunk([7], "length", sent.model_dump()))
    (step,) = read(data, len(data))
    assert step.logprobs == [{7: -2, 9: -0.5}] * 2


@pytest.mark.parametrize(
    ("ending", "kind", "words"),
    [
        ({"error": {"code": 400, "message": "too many"}}, errors.RequestError, "too many"),
        ({"error": {"code": 500, "message": "broken"}}, errors.EngineError, "broken"),
        ({"error": {"code": 503, "message": "full"}}, errors.EngineUnavailableError, "full"),
        (chunk([], "abort"), errors.EngineUnavailableError, "abort"),
        (chunk([], "repetition"), errors.EngineError, "repetition"),
        (chunk("text"), errors.EngineError, "cannot be read"),
        (chunk([]), errors.EngineUnavailableError, "ended early"),
    ],
)
def test_a_stream_that_fails_says_whose_fault_it_is(ending, kind, words):
    reader = StepReader()
    assert reader.feed(events(chunk([1]), ending)).ids == [1]
    with pytest.raises(errors.RequestError, match=words) as raised:
        reader.end()
    assert raised.type is kind


@pytest.mark.parametrize("path", [GENERATE, COMPLETIONS])
def test_vllms_own_classes_read_every_option(path):
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest
    from vllm.entrypoints.scale_out.token_in_token_out.protocol import GenerateRequest

    options = {
        "max_tokens": 9,
        "min_tokens": 2,
        "temperature": 0.5,
        "top_p": 0.9,
        "top_k": 4,
        "min_p": 0.1,
    }
    options |= {
        "repetition_penalty": 1.1,
        "presence_penalty": 0.2,
        "frequency_penalty": 0.3,
        "seed": 5,
    }
    options |= {"ignore_eos": True, "stop_token_ids": [8], "logit_bias": {3: 1.5}, "logprobs": 2}
    task = Task(packed([1, 2]), Sampling(**options, priority=-3), cache_salt="salt")
    body = json.loads(Endpoint("model", 99, path).body(task))
    request = (GenerateRequest if path == GENERATE else CompletionRequest).model_validate(body)
    params = request.sampling_params if path == GENERATE else request.to_sampling_params(9)
    assert {name: getattr(params, name) for name in options} == options
    assert (request.priority, request.cache_salt, request.model_extra or {}) == (-3, "salt", {})
