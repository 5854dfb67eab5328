"""Images in every dialect, on a stand-in with Qwen3-VL's template and processor."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit.client import as_message
from tests.kit.in_process import serving
from tests.kit.pictures import (
    chat_part,
    messages_part,
    plain,
    responses_part,
    screenshot,
)
from tests.server.dialects.kit import CHAT_GREP, post, prompt_of, respond
from tests.server.helpers import logging_of

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
PARTS = {CHAT: chat_part, RESPONSES: responses_part, MESSAGES: messages_part}
RED, BLUE = plain("red"), plain("blue")
CUT = screenshot(size=(320, 240))[:900]
SHOWN = "<|vision_start|>" + 12 * "<|image_pad|>" + "<|vision_end|>"


@pytest.fixture(scope="module")
def server(seeing_stand_in):
    with serving(seeing_stand_in("qwen"), max_length=4096) as started:
        yield started


@pytest.fixture(scope="module")
def strict(seeing_stand_in, tmp_path_factory):
    """Low limits, a folder of files and a store on disk."""
    folder = tmp_path_factory.mktemp("shots")
    flags = ["--max-image-mb", 1, "--max-image-pixels", 20_000, "--limit-mm-per-prompt.image", 2]
    flags += ["--allowed-local-media-path", folder, "--store", f"sqlite:///{folder}/store"]
    with serving(seeing_stand_in("qwen"), *flags, max_length=4096) as started:
        started.folder = folder
        yield started


def parts(path, *given):
    """Bytes and URLs are images, and other strings text."""
    kind = "input_text" if path == RESPONSES else "text"
    return [
        PARTS[path](one)
        if isinstance(one, bytes) or re.match("data:|file:|http:", one)
        else {"type": kind, "text": one}
        for one in given
    ]


def user(path, *given):
    return {"role": "user", "content": parts(path, *given)}


def result(path, *given, id="call_1"):
    """A call and its result."""
    content, call = parts(path, *given), {"name": "look", "arguments": "{}"}
    if path == RESPONSES:
        output = {"type": "function_call_output", "call_id": id, "output": content}
        return [{"type": "function_call", "call_id": id, **call}, output]
    if path == CHAT:
        calling = {"role": "assistant", "tool_calls": [{"id": id, "function": call}]}
        return [calling, {"role": "tool", "tool_call_id": id, "content": content}]
    use = {"type": "tool_use", "id": id, "name": "look", "input": {}}
    block = {"type": "tool_result", "tool_use_id": id, "content": content}
    return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [block]}]


def body(path, *history):
    return {"input": history} if path == RESPONSES else {"messages": history, "max_tokens": 20}


def left_out(server, path, *history):
    response = server.send("POST", path, body(path, *history))
    assert response.status == 200, response.read()
    response.read()
    return response.getheader("x-toolwire-left-out")


def cached(server, *messages, **more):
    usage = server.chat(messages=messages, **more).usage
    return usage["prompt_tokens_details"]["cached_tokens"]


@pytest.mark.parametrize("path", PARTS)
def test_images_stand_in_their_places_in_messages_and_results(server, path):
    history = [user(path, "Is", "this", RED, "red?"), *result(path, "Seen:", BLUE, "CUE")]
    text = prompt_of(server, path, body(path, *history))
    assert f"user\nIs\nthis{SHOWN}red?<|im_end|>" in text
    assert f"<tool_response>\nSeen:{SHOWN}CUE\n</tool_response>" in text
    assert left_out(server, path, *history) is None


def test_a_document_keeps_its_images(server):
    source = {"type": "content", "content": parts(MESSAGES, "CUE", RED)}
    asking = {"role": "user", "content": [{"type": "document", "title": "Plan", "source": source}]}
    assert f"Plan\nCUE{SHOWN}" in prompt_of(server, MESSAGES, body(MESSAGES, asking))


def test_a_results_image_moves_to_a_user_turn_where_the_template_has_no_place_for_it(
    seeing_stand_in,
):
    history = [user(CHAT, "Look."), *result(CHAT, "CUE", RED)]
    with serving(seeing_stand_in("llama"), max_length=4096) as llama:
        text = prompt_of(llama, CHAT, body(CHAT, *history))
    assert re.search(r"(?s)CUE\n\[Image 1 follows\.\].*user.*Image 1: <\|image_start\|>", text)


def test_the_counting_routes_count_images(server):
    used = server.chat(messages=[user(CHAT, RED, "Hi")]).usage["prompt_tokens"]
    assert post(server, "/tokenize", {"messages": [user(CHAT, RED, "Hi")]})["count"] == used
    counted = post(server, f"{MESSAGES}/count_tokens", {"messages": [user(MESSAGES, RED, "Hi")]})
    assert counted["input_tokens"] == used
    assert post(server, "/tokenize", {"messages": [user(CHAT, "Hi")]})["count"] == used - 14


@pytest.mark.parametrize("path", PARTS)
@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (CUT, "its file is damaged"),
        (b"<svg/>", "it is not a PNG, JPEG, WebP or GIF file"),
        ("data:image/png;base64,A", "its data is not valid base64"),
        ("http://127.0.0.1:1/a.png", "this server fetches no URLs (--allowed-media-domains)"),
        (plain(size=(900, 2)), "the model's processor refuses it: absolute aspect ratio"),
    ],
    ids=range(5),
)
def test_a_bad_image_is_named_or_in_a_result_becomes_a_note(server, path, image, cause):
    field, bad = "input" if path == RESPONSES else "messages", user(path, "See", image)
    for history in [bad], [user(path, RED), bad]:  # The second time, the message is known.
        message = post(server, path, body(path, *history), 400)["error"]["message"]
        assert message.startswith(f"{field}[{len(history) - 1}].content[1]: ")
        assert cause in message
    history = [user(path, RED), *result(path, "CUE", image)]
    text = prompt_of(server, path, body(path, *history))
    assert f"CUE\n[{PARTS[path](image)['type']} left out: {cause}" in text
    assert text.count(SHOWN) == 1
    assert left_out(server, path, *history) == "image"


@pytest.mark.parametrize("path", PARTS)
def test_a_model_that_cannot_see_says_so(hermes, path):
    error = post(hermes, path, body(path, user(path, RED)), 400)["error"]
    assert re.match(r"\w+\[0]\.content\[0]: .* this model reads only text", error["message"])
    with logging_of(hermes, "images_left_out=1"):
        assert left_out(hermes, path, user(path, "Look."), *result(path, RED)) == "image"


def test_other_roles_and_other_media_are_refused(server):
    audio = {"role": "user", "content": [{"type": "input_audio"}]}
    for message in user(CHAT, RED) | {"role": "system"}, audio:
        error = post(server, CHAT, body(CHAT, message), 400)["error"]
        assert (error["param"], error["code"]) == ("messages[0].content[0]", "unsupported_content")


@pytest.mark.parametrize(
    ("images", "flag"),
    [
        ([RED + bytes(1 << 20)], "--max-image-mb"),
        ([plain(size=(200, 101))], "--max-image-pixels"),
        ([RED, BLUE, plain("green")], "--limit-mm-per-prompt"),
    ],
    ids=range(3),
)
def test_a_limit_names_its_flag(strict, images, flag):
    error = post(strict, CHAT, body(CHAT, user(CHAT, *images)), 400)["error"]
    assert (error["code"], flag in error["message"]) == ("limit_exceeded", True)
    assert error["param"] == f"messages[0].content[{len(images) - 1}]"


def test_over_the_count_the_oldest_results_make_room(strict):
    results = [*result(CHAT, "Old", BLUE), *result(CHAT, "CUE", plain("green"), id="call_2")]
    text = prompt_of(strict, CHAT, body(CHAT, user(CHAT, "Mine", RED), *results))
    assert all(f"{words}{SHOWN}" in text for words in ("Mine", "CUE"))
    assert "Old\n[image_url left out: a prompt may hold 2 images" in text


def test_images_that_cannot_fit_are_an_overflow(server):
    many = user(CHAT, *[plain(size=(512, 512))] * 20)
    assert post(server, CHAT, body(CHAT, many), 400)["error"]["code"] == "context_length_exceeded"


def test_a_returning_image_is_not_processed_again_and_keeps_its_cache(server):
    cue = server.cue(
        '<tool_call>\n{"name":"grep","arguments":{"path":".","pattern":"a"}}\n</tool_call>'
    )
    history, before = [user(CHAT, screenshot(seed=1, size=(320, 240)), cue)], server.processed()
    computed = 0
    for step in range(3):
        reply = server.chat(messages=history, tools=[CHAT_GREP])
        if step:
            assert reply.usage["prompt_tokens_details"]["cached_tokens"] == computed // 64 * 64
        computed = reply.usage["total_tokens"] - 1
        content = parts(CHAT, screenshot(seed=step + 2, size=(320, 240)), cue)
        history += [as_message(reply), {"role": "tool", "content": content}]
    assert server.processed() == before + 3


def test_two_images_of_one_size_never_share_a_cache(server):
    one, other = (plain(colour, (512, 512)) for colour in ("orange", "purple"))
    opening, later = "word " * 70, [{"role": "assistant", "content": "Yes."}, user(CHAT, "And?")]
    cached(server, user(CHAT, opening, one))
    assert cached(server, user(CHAT, opening, one), *later) == 320
    assert cached(server, user(CHAT, opening, other), *later) == 64
    assert cached(server, user(CHAT, opening, one), *later) == 320


def test_another_scope_finds_nothing_of_an_image(server):
    asking, before = user(CHAT, plain("teal", (512, 512))), server.processed()
    assert [cached(server, asking, cache_salt=salt) for salt in "aba"] == [0, 0, 256]
    assert server.processed() == before + 2


def test_a_file_that_has_changed_is_another_image(strict):
    asking = user(CHAT, (path := strict.folder / "screen.png").as_uri(), "word " * 70)
    found = []
    for file in RED, RED, BLUE:
        path.write_bytes(file)
        found.append(cached(strict, asking))
    assert found == [0, 64, 0]


@pytest.mark.parametrize("store", ["server", "strict"])
def test_a_stored_response_keeps_its_images(request, store):
    server = request.getfixturevalue(store)
    first = respond(server, input=[user(RESPONSES, RED)])["id"]
    second = respond(server, input=result(RESPONSES, "Seen", BLUE), previous_response_id=first)[
        "id"
    ]
    text = prompt_of(server, RESPONSES, {"input": "CUE", "previous_response_id": second})
    assert f"user\n{SHOWN}<" in text
    assert f"Seen{SHOWN}" in text


_BITS = ["<|image_pad|>", "<|vision_start|>", "<|vision_end|>", "<|image_", "pad|>", "image:", " "]
_TEXTS = st.lists(st.sampled_from(_BITS), min_size=1, max_size=4).map("".join)


@settings(max_examples=25)
@given(st.lists(_TEXTS, min_size=5, max_size=5))
def test_client_text_never_becomes_an_image_token(server, texts):
    system, before, after, said, told = texts
    messages = [{"role": "system", "content": system}, user(CHAT, before, RED, after)]
    messages += [{"role": "assistant", "content": said}, *result(CHAT, told)]
    tool = {"function": {"name": "look", "description": told}}
    asked = {"messages": messages, "tools": [tool], "return_token_strs": True}
    tokens = post(server, "/tokenize", asked)["token_strs"]
    assert [tokens.count(token) for token in _BITS[:3]] == [12, 1, 1]
