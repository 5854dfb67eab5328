from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.prompt.helpers import TWO_TURNS
from tests.models.prompt.vocabularies import KINDS, qwen_on
from toolwire.models.request.conversation import Conversation, Message
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Scope

# The same few pieces come from the template and from clients, after different tokens.
_TEXTS = st.lists(
    st.sampled_from(
        ["a", " ", "\n", "user\n", "<|im_end|>", "<|im_start|>", "<think>", "</think>"]
    ),
    max_size=4,
).map("".join)
_MESSAGES = st.builds(Message, st.sampled_from(["system", "user", "assistant", "tool"]), _TEXTS)
_CONVERSATIONS = st.builds(Conversation, st.lists(_MESSAGES, min_size=1, max_size=5))


def misses(model, conversation, scope=None):
    model.ids(conversation, scope)
    return model.trace.misses["encoding"]


def saying(text):
    return Conversation([Message("user", text)])


@pytest.mark.parametrize("kind", KINDS)
def test_a_cache_of_any_size_changes_no_id(kind):
    model = qwen_on(kind)
    uncached, crowded = model.with_caches(0), model.with_caches(3000)

    @given(_CONVERSATIONS)
    def check(conversation):
        expected = uncached.ids(conversation)
        for cached in model, model, crowded:
            assert cached.ids(conversation) == expected

    check()


@pytest.mark.parametrize("kind", KINDS)
def test_going_on_from_the_last_prompt_changes_no_id(kind):
    model = qwen_on(kind)
    uncached = model.with_caches(0)
    steps = st.tuples(_MESSAGES, st.none() | _MESSAGES, st.sampled_from(["new turn", "as is"]))
    resumptions = []

    @given(st.lists(steps, min_size=2, max_size=6))
    def check(turns):
        messages = []
        for message, new_first, ending in turns:
            if messages and new_first:
                messages[0] = new_first
            messages.append(message)
            conversation = Conversation(list(messages), ending=ending)
            resumed, fresh = model.build(conversation), uncached.build(conversation)
            assert resumed[1:] == fresh[1:]
            resumptions.append(model.trace.hits["prompt"])

    check()
    assert sum(resumptions) >= 10


def test_a_turn_looks_up_only_what_follows_the_last_prompt():
    model = qwen_on("bytes").with_caches()
    messages = [Message(role, f"{n}") for n in range(50) for role in ("assistant", "user")]
    model.ids(Conversation(messages[:-2]))
    model.ids(Conversation(messages))
    assert model.trace.hits["prompt"] == 1
    assert model.trace.hits["encoding"] < 5


def test_an_edited_history_keeps_its_other_pieces():
    model = qwen_on("bytes").with_caches()
    model.ids(TWO_TURNS)
    system, _, *later = TWO_TURNS.messages
    assert misses(model, replace(TWO_TURNS, messages=[system, Message("user", "Hi"), *later])) == 1


def test_a_turn_encodes_only_what_is_new():
    model = qwen_on("bytes").with_caches()
    assert misses(model, TWO_TURNS) > 10
    longer = Conversation([*TWO_TURNS.messages, Message("user", "Thanks.")], TWO_TURNS.tools)
    assert misses(model, longer) == 1


def test_scopes_share_nothing():
    model = qwen_on("bytes").with_caches()
    scopes = [Scope(), Scope("a key"), Scope("", "a salt"), Scope()]
    cold = misses(model, TWO_TURNS, Scope("a key", "a salt"))
    assert [misses(model, TWO_TURNS, scope) for scope in scopes] == [cold, cold, cold, 0]


def test_the_oldest_pieces_go_when_the_cache_is_full():
    model = qwen_on("bytes").with_caches(50_000)
    texts = [saying(f"{number} " * 500) for number in range(10)]
    for text in texts:
        model.ids(text)
    assert (misses(model, texts[-1]), misses(model, texts[0])) == (0, 1)


def test_a_conversation_keeps_only_its_last_prompt():
    model = qwen_on("bytes").with_caches()
    first = replace(TWO_TURNS, messages=TWO_TURNS.messages[:2])
    resumed = []
    for conversation in first, first, TWO_TURNS, first:
        model.ids(conversation)
        resumed.append(model.trace.hits["prompt"])
    assert resumed == [0, 1, 1, 0]


def test_a_huge_prompt_is_refused_after_a_look_at_its_start():
    model = qwen_on("bytes").with_caches()
    with pytest.raises(RequestError) as refusal:
        model.build(saying(" ".join(map(str, range(1_000_000)))), max_length=8192)
    assert refusal.value.code == "context_length_exceeded"
    assert model.trace.misses["encoding"] == 1
