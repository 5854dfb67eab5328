"""Free text, however it is split."""

import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from toolwire.server.dialects.shared.free_text import FreeText


@given(
    st.text(st.sampled_from('a"\\\n\x00uä😀{}') | st.characters(codec="utf-8")),
    st.booleans(),
    st.lists(st.integers(1, 7), min_size=1),
)
def test_free_text_is_whole_characters_as_soon_as_they_are_known(text, escaped, sizes):
    rest = json.dumps({"input": text}, ensure_ascii=escaped)
    reader, pieces = FreeText(), []
    cycle = itertools.cycle(sizes)
    while rest:
        size = next(cycle)
        pieces.append(reader.feed(rest[:size]).encode())
        rest = rest[size:]
    assert b"".join(pieces).decode() == text
    assert reader.finish() == (text, "")
