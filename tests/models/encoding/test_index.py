"""What tells one conversation from another, for the caches, the scheduler and the console."""

import pytest

from toolwire.models.encoding.index import message_hashes
from toolwire.models.request.conversation import Message, PastCall


def keys(content="Done.", reasoning="", name="seek", call_id="a", **arguments):
    turn = Message("assistant", content, reasoning, [PastCall(name, arguments, call_id)])
    return list(message_hashes([Message("user", "Go."), turn, Message("tool", "ok")]))


def test_a_turn_stays_the_same_however_a_client_keeps_it():
    first = keys(path="a", span={"from": 1, "to": 2})
    assert keys("Done.\n", "Hm.", call_id="b", span={"to": 2, "from": 1}, path="a") == first


@pytest.mark.parametrize(
    "other", [{"line": 2}, {"line": "1"}, {"row": 1}, {"line": 1, "name": "x"}]
)
def test_conversations_part_at_a_call_that_differs(other):
    (start, end), (other_start, other_end) = keys(line=1), keys(**other)
    assert start == other_start
    assert end != other_end
