"""The hashes sent with a prompt are those that the engine would have computed."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolwire.models.encoding.block_hashes import BlockHashing
from toolwire.models.encoding.index import Beginning, Encoded, PrefixIndex, id_hashes
from toolwire.models.engines.vllm.protocol import hash_function
from toolwire.models.ids import packed
from toolwire.models.prompt.images.expansion import Span
from toolwire.models.request.request import Adapter, Scope
from toolwire.models.request.trace import Trace

_STEM = random.Random(0).choices(range(200_000), k=3300)
# Prompts share a start, part at any place or near a seam, and may agree again afterwards.
_PLACES = st.integers(0, len(_STEM)) | st.integers(1020, 1060) | st.integers(2044, 2052)
_PROMPTS = st.builds(
    lambda edit, length: packed([*_STEM[:edit], 7, *_STEM[edit + 1 :]][: length + 1]),
    _PLACES,
    _PLACES,
)
_ADAPTERS = st.sampled_from([None, Adapter("one", 1, "/one"), Adapter("two", 2, "/two")])


def hashers(algorithm="sha256", block=16, lookahead=0, cache_bytes=1 << 24):
    from vllm.lora.request import LoRARequest
    from vllm.multimodal.inputs import MultiModalFeatureSpec, PlaceholderRange
    from vllm.sampling_params import SamplingParams
    from vllm.utils.hashing import get_hash_fn_by_name
    from vllm.v1.core import kv_cache_utils
    from vllm.v1.request import Request

    function = get_hash_fn_by_name(algorithm)
    kv_cache_utils.init_none_hash(function)
    hasher = kv_cache_utils.get_request_block_hasher(block, function, lookahead)

    def engines(prompt, salt, adapter=None, spans=()):
        options = {"cache_salt": salt, "block_hasher": hasher}
        options["mm_features"] = [
            MultiModalFeatureSpec(None, "image", name, PlaceholderRange(start, end - start))
            for name, start, end in spans
        ]
        options["lora_request"] = adapter and LoRARequest(*adapter[:3])
        return Request("id", list(prompt), SamplingParams(), None, **options).block_hashes

    def ours(prompt, salt, trace=None, adapter=None, spans=()):
        prefix = index.find(Scope("", salt, adapter), id_hashes(prompt))
        hashes = hashing.hashes(prompt, salt, prefix.earlier, trace or Trace(), adapter, spans)
        index.keep(prefix, Encoded(prompt, Beginning(), hashes, spans))
        return hashes

    index = PrefixIndex(cache_bytes, 0)
    hashing = BlockHashing(hash_function(algorithm), block, kv_cache_utils.NONE_HASH, lookahead)
    return ours, engines


@given(
    st.sampled_from(["sha256", "sha256_cbor"]),
    st.sampled_from([16, 64, 528, 1056]),
    st.integers(0, 3),
    st.sampled_from([0, 20_000, 1 << 24]),
    st.lists(
        st.tuples(_PROMPTS, st.sampled_from([None, "a", "b"]), _ADAPTERS), min_size=2, max_size=6
    ),
)
def test_a_cache_of_any_size_changes_no_hash(algorithm, block, lookahead, cache_bytes, requests):
    ours, engines = hashers(algorithm, block, lookahead, cache_bytes)
    for prompt, salt, adapter in requests * 2:
        assert ours(prompt, salt, adapter=adapter) == engines(prompt, salt, adapter)


# Each image is the gap before it, its length, and which of two it is.
_IMAGES = st.lists(st.tuples(st.integers(0, 20), st.integers(1, 40), st.integers(0, 1)), max_size=4)


@given(st.integers(0, 3), _ADAPTERS, _IMAGES, st.lists(_IMAGES, min_size=2, max_size=4))
def test_images_are_keyed_as_the_engine_keys_them(lookahead, adapter, first, endings):
    ours, engines = hashers(lookahead=lookahead)
    for ending in endings:
        spans, prompt = [], packed(_STEM[:500])
        for number, (gap, length, which) in enumerate([*first, *ending]):
            start = gap + (spans[-1].end if spans else 0)
            spans.append(Span(f"image {number}.{which}", start, start + length))
        assert ours(prompt, "a", None, adapter, spans) == engines(prompt, "a", adapter, spans)


@pytest.mark.parametrize(("salt", "new_blocks"), [("a", 7), ("b", 200), (None, 200)])
def test_a_turn_hashes_only_what_is_new_in_its_scope(salt, new_blocks):
    ours, _ = hashers()
    ours(packed(_STEM[:3100]), "a")
    ours(packed(_STEM[:3200]), salt, trace := Trace())
    assert trace.misses["block"] == new_blocks
