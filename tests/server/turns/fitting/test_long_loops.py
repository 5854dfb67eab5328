import pytest

from tests.kit.long_loops import TURNS, WAYS

ON_THE_SERVER = "truncation", "clear_thinking, clear_tool_uses", "compact_threshold"


@pytest.mark.parametrize("way", WAYS)
def test_a_long_loop_fits_and_stays_cached(short, way):
    """The other ways differ from those three only in how they are asked for."""
    turns = TURNS if way in ON_THE_SERVER else 32
    tally = WAYS[way](short, turns)
    assert len(tally.prompts) == turns
    assert tally.hits >= 0.8 * turns and tally.cached >= 0.75 * tally.tokens
