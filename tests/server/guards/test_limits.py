"""The count of a body's values and levels agrees with the parser, whatever its strings hold."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolwire.models.request.errors import RequestError
from toolwire.server.guards.limits import read_object
from toolwire.server.settings import Limits

TEXT = st.text('"\\[]{},é\n\U0001f600a')
VALUES = st.recursive(
    TEXT | st.integers() | st.none(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner)
)


def measure(value):
    if not isinstance(value, list | dict):
        return 0, 0
    parts = [measure(part) for part in (value.values() if isinstance(value, dict) else value)]
    depth = 1 + max((depth for depth, _ in parts), default=0)
    return depth, 10 + max(len(parts) - 1, 0) + sum(count for _, count in parts)


@given(VALUES, st.booleans(), st.sampled_from(["utf-8", "utf-8-sig"]), st.integers(0, 60))
def test_the_limits_are_exact(value, escaped, encoding, before_a_seam):
    body = {"padding": " " * (2**18 - 20 - before_a_seam), "x": value}
    raw = json.dumps(body, ensure_ascii=escaped).encode(encoding)
    depth, count = measure(body)
    assert read_object(raw, Limits(max_nesting=depth, max_json_values=count)) == body
    for lower in Limits(max_nesting=depth - 1), Limits(max_json_values=count - 1):
        with pytest.raises(RequestError, match="--max-"):
            read_object(raw, lower)


@pytest.mark.parametrize("unit", [b"[", b"]", b"[],", b'{"a":0},', b"0,", b'"",'])
def test_a_body_of_tiny_values_is_refused_in_little_memory(unit):
    raw = b'{"x":[' + unit * ((8 << 20) // len(unit))
    tracemalloc.start()
    try:
        with pytest.raises(RequestError):
            read_object(raw, Limits(max_json_values=200_000))
        assert tracemalloc.get_traced_memory()[1] < 4 * len(raw)
    finally:
        tracemalloc.stop()
