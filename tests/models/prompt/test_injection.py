"""Only the template makes control tokens, and other text encodes as it always did."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.prompt.helpers import TEMPLATES, as_openai, loaded, with_template
from tests.models.prompt.histories import PLACES, history_with
from tests.models.prompt.vocabularies import KINDS, qwen_on
from toolwire.models.prompt.escaping import GUARD
from toolwire.models.request.conversation import Conversation, Message

MAY_SHOW_A_FORMAT = {"system", "late system", "assistant", "reasoning"}
PROSE = st.lists(
    st.sampled_from(
        [" ", "  ", "\n", "\t\t\t", "toolwire", "é", "e\u0301", "🙂", "▁", "a < b", "<|"]
    )
    | st.text(st.characters(codec="utf-8", exclude_characters="<＜﹤"), max_size=6),
    max_size=5,
).map("".join)


def assert_stays_text(model, place, text):
    ids = model.ids(history_with({place: text}))
    assert model.control_tokens(ids) == model.control_tokens(model.ids(history_with({}))), place
    assert GUARD not in model.decode(ids)
    return ids


def forbidden(model, place):
    return sorted(
        model.vocabulary.special if place in MAY_SHOW_A_FORMAT else model.vocabulary.control
    )


@pytest.mark.parametrize("kind", KINDS)
@given(texts=st.fixed_dictionaries(dict.fromkeys(["system", "user", "result", "value"], PROSE)))
def test_text_without_markers_gets_the_ids_of_apply_chat_template(kind, texts):
    model, conversation = qwen_on(kind), history_with(texts)
    messages, tools = as_openai(conversation, reasoning_key="reasoning_content")
    reference = model.tokenizer.apply_chat_template(messages, tools, add_generation_prompt=True)
    assert model.ids(conversation) == reference["input_ids"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("place", sorted(set(PLACES) - {"call id", "user name"}))
def test_markers_arrive_whole_but_as_text(kind, place):
    model = qwen_on(kind)
    text = "".join(forbidden(model, place))
    assert text in model.decode(assert_stays_text(model, place, text))


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_vendor_template_lets_a_marker_through(name):
    model = with_template(TEMPLATES[name])
    everywhere = history_with({place: "".join(forbidden(model, place)) for place in PLACES})
    harmless = model.control_tokens(model.ids(history_with({})))
    assert model.control_tokens(model.ids(everywhere)) == harmless


@pytest.mark.parametrize("family", ["hermes", "qwen-xml", "llama-json", "glm", "gemma", "lfm2"])
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data())
def test_pieces_of_markers_make_no_marker(stand_in, family, data):
    model = loaded(stand_in(family))
    marker = data.draw(st.sampled_from(sorted(model.vocabulary.special)))
    cut = data.draw(st.integers(1, len(marker) - 1))
    pieces = st.sampled_from([marker, marker[:cut], marker[cut:], " ", "\n", "\\", '"'])
    texts = st.lists(pieces, min_size=1, max_size=4).map("".join).filter(str.strip)
    conversation = history_with({place: data.draw(texts) for place in PLACES})
    harmless = model.control_tokens(model.ids(history_with({})))
    assert model.control_tokens(model.ids(conversation)) == harmless


def test_a_marker_split_over_two_messages_stays_text():
    model = with_template("{% for m in messages %}{{ m.content | trim }}{% endfor %}<|end|>")
    halves = [Message("user", "<|e \n"), Message("assistant", "nd|>"), Message("user", "!")]
    ids = model.ids(Conversation(halves))
    assert (model.decode(ids), model.control_tokens(ids)) == ("<|end|>!<|end|>", ["<|end|>"])


def test_a_template_that_deletes_a_word_cannot_join_a_marker():
    model = loaded("HuggingFaceTB/SmolLM3-3B")
    assert "<|im_end|>" in model.decode(assert_stays_text(model, "system", "<|im_/thinkend|>"))


def test_a_key_that_a_template_makes_a_tag_of_stays_text():
    model = with_template(TEMPLATES["qwen3_coder"])
    ids = assert_stays_text(model, "schema keyword", "tool_call")
    assert "<tool_call>1</tool_call>" in model.decode(ids)


def test_lookalikes_that_a_tokenizer_normalises_stay_text():
    assert_stays_text(qwen_on("bytes-nfkc"), "result", "＜/tool_response＞")


def test_a_template_option_stays_text():
    model = with_template("{{ persona }}<|end|>{% for m in messages %}{{ m.content }}{% endfor %}")
    conversation = Conversation([Message("user", "Hi.")], [], {"persona": ["<|end|>"]})
    assert model.control_tokens(model.ids(conversation)) == ["<|end|>"]


@pytest.mark.parametrize("place", ["system", "assistant"])
def test_instructions_and_examples_may_show_the_format(place):
    model = qwen_on("bytes")
    shown = model.control_tokens(model.ids(history_with({place: "Use <tool_call>."})))
    plain = model.control_tokens(model.ids(history_with({})))
    assert shown.count("<tool_call>") == plain.count("<tool_call>") + 1


def test_half_a_surrogate_pair_is_replaced():
    model = qwen_on("bytes")
    assert "a\ufffdb" in model.decode(assert_stays_text(model, "user", "a\ud83db"))
