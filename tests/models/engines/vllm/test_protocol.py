"""vLLM's own codecs read what a front end sends, and write what it reads."""

import dataclasses
from types import SimpleNamespace

import msgspec
import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolwire.models.engines.base import Task
from toolwire.models.engines.vllm.protocol import Codec
from toolwire.models.ids import packed
from toolwire.models.prompt.images.expansion import Expansion, Picture, Placed
from toolwire.models.request.errors import LoadError
from toolwire.models.request.request import Sampling
from toolwire.models.request.sampling import check_sampling, with_defaults

SIZE, EOS = 1000, frozenset([2])
TOKENS = st.integers(0, SIZE - 1)
SAMPLING = st.builds(
    Sampling,
    max_tokens=st.none() | st.integers(9, 10**30),
    temperature=st.none() | st.floats(0, 2),
    top_p=st.none() | st.floats(0, 1),
    top_k=st.none() | st.integers(-1, 10**30),
    min_p=st.none() | st.floats(0, 1),
    repetition_penalty=st.none() | st.floats(0.001, 1000),
    presence_penalty=st.none() | st.floats(-2, 2),
    seed=st.none() | st.integers(-(2**63), 2**63 - 1),
    min_tokens=st.integers(0, 9),
    ignore_eos=st.booleans(),
    stop_token_ids=st.lists(TOKENS, max_size=3, unique=True),
    logit_bias=st.dictionaries(TOKENS, st.floats(-100, 100), max_size=3),
    logprobs=st.none() | st.integers(0, 20),
    priority=st.integers(-(2**63), 2**63 - 1),
)


@pytest.fixture(scope="module")
def layout():
    from toolwire.models.engines.vllm.cores import _layout

    return _layout(
        SimpleNamespace(watermark_config=None, _check_supports_watermarking=lambda _: False)
    )


@given(SAMPLING, st.lists(TOKENS, min_size=1, max_size=99), st.none() | st.just('{"é": 1}'))
def test_a_core_can_decode_whatever_passes_our_checks(layout, sampling, prompt, grammar):
    """One that cannot stops reading requests for good."""
    from vllm.v1.engine import EngineCoreRequest
    from vllm.v1.serial_utils import MsgpackDecoder

    check_sampling(sampling, SIZE)
    sampling = with_defaults(sampling, {"top_k": 20.0}, 500, SIZE)
    task = Task(packed(prompt), sampling, grammar, "salt", [b"hash"], 1, {"traceparent": "00"})
    _, *frames = Codec(layout, 3, EOS).request("id", task, 7)
    sent = MsgpackDecoder(EngineCoreRequest).decode([bytes(frame) for frame in frames])
    params = sent.sampling_params
    assert (list(sent.prompt_token_ids), sent.block_hashes, sent.cache_salt) == (
        prompt,
        [b"hash"],
        "salt",
    )
    assert (sent.client_index, sent.current_wave, sent.priority) == (3, 7, sampling.priority)
    assert (params.max_tokens, params.logprobs) == (sampling.max_tokens, sampling.logprobs)
    assert (params.logit_bias or {}) == sampling.logit_bias
    assert params.all_stop_token_ids == EOS.union(sampling.stop_token_ids)
    assert (params.structured_outputs and params.structured_outputs.structural_tag) == grammar


@given(st.lists(st.sampled_from([0, 1, 3, 40]), min_size=1, max_size=5).filter(any))
def test_each_output_gets_its_own_logprobs_cut_to_what_was_asked_for(layout, counts):
    """Those of 40 tokens travel in frames of their own, and an output may have none."""
    from vllm.v1.engine import EngineCoreOutputs
    from vllm.v1.outputs import LogprobsLists
    from vllm.v1.serial_utils import MsgpackEncoder

    starts = [0, *numpy.cumsum(counts).tolist()]
    ids = numpy.arange(4 * starts[-1], dtype=numpy.int32).reshape(-1, 4)
    known = LogprobsLists(ids, -ids.astype(numpy.float32), ids[:, 0], starts)
    asking = [(at, at, count) for at, count in enumerate(counts) if count]
    step = EngineCoreOutputs(packed_logprobs=known.gather_requests(asking, len(counts)))
    codec, frames = Codec(layout, 0, EOS), list(map(bytes, MsgpackEncoder().encode(step)))
    for at in range(len(counts)):
        rows = codec.logprobs(codec.decode(frames[0]).packed_logprobs, frames, at, 1)
        tokens = ids[starts[at] : starts[at + 1], 0].tolist()
        assert rows == [{first: -first, first + 1: -first - 1} for first in tokens]


def test_fields_are_found_by_name_in_any_order(layout):
    turned = dataclasses.replace(
        layout,
        request=dict(reversed(layout.request.items())),
        output=("new_token_ids", "request_id"),
        outputs=("outputs",),
    )
    codec, task = Codec(turned, 0, EOS), Task(packed([1]), Sampling(max_tokens=1))
    assert msgspec.msgpack.decode(codec.request("id", task, 0)[1])[-1] == "id"
    (output,) = codec.decode(msgspec.msgpack.encode([[[[5], "id"]]])).outputs
    assert (output.request_id, output.new_token_ids) == ("id", [5])


def test_all_that_a_request_writes_is_checked_at_the_start(layout):
    from toolwire.models.engines.vllm.borrowed import NAMES

    unset = dict.fromkeys(layout.request, "unset")
    image = Placed(Picture("id", b"", packed()), Expansion(packed([1]), 0, b"\1"), 0)
    sampling = with_defaults(Sampling(logit_bias={1: 1}), {}, 9, SIZE)
    task = Task(packed([1]), sampling, "{}", images=[image])
    frames = Codec(dataclasses.replace(layout, request=unset), 0, EOS).request("id", task, 0)
    sent = dict(zip(unset, msgspec.msgpack.decode(frames[1]), strict=True))
    [feature] = sent["mm_features"]
    for place, written in {
        "v1.engine:EngineCoreRequest": [name for name in sent if sent[name] != "unset"],
        "sampling_params:SamplingParams": sent["sampling_params"].keys() - layout.sampling[False],
        "multimodal.inputs:MultiModalFeatureSpec": feature,
        "multimodal.inputs:PlaceholderRange": feature["mm_position"],
    }.items():
        assert written and set(written) <= set(NAMES[place].split())


def test_each_name_that_vllm_lacks_is_named():
    from toolwire.models.engines.vllm.borrowed import check_names

    check_names()
    gone = {
        "v1.engine:EngineCoreOutput": "request_id new_logprobs",
        "v1.engine.core:EngineCore.__init__": "GrammarKeeper",
        "v1.engine:Vanished": "name",
    }
    with pytest.raises(LoadError, match=r"lacks \S+new_logprobs, \S+GrammarKeeper, \S+Vanished;"):
        check_names(gone)
