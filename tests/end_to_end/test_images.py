"""Images through the real command and engines. Real weights run only under the marker."""

from contextlib import contextmanager

import pytest

from tests.kit.client import as_message
from tests.kit.pictures import (
    SMOLVLM,
    UNSPLIT,
    chat_part,
    messages_part,
    plain,
    responses_part,
    screenshot,
    text_part,
)
from tests.kit.server import running
from tests.models.engines.remote.kit import Relay, in_front_of, without_scale_out
from tests.server.dialects.kit import anthropic_client, openai_client, post

QUESTION = "What colour is the background of this page? Answer with one word."
ON_THE_CPU = {"REPLAY_WEIGHTS": "1"}


def asking(*files, text=QUESTION):
    return {"role": "user", "content": [*map(chat_part, files), text_part(text)]}


def cached(reply):
    assert not reply.error
    return reply.usage["prompt_tokens_details"]["cached_tokens"]


def check_turns(server, colours):
    """Each turn finds the one before it in the cache, and another first image finds nothing."""
    cue, history, computed = server.cue("A page. " * 30), [], 0
    for colour in colours:
        history.append(asking(plain(colour), text=cue))
        reply = server.chat(messages=history)
        assert cached(reply) == computed // 64 * 64
        assert reply.content.startswith("A page.")
        computed = reply.usage["total_tokens"] - 1
        history.append(as_message(reply))
    assert cached(server.chat(messages=[asking(plain("gold"), text=cue), *history[1:-1]])) == 0


def test_vllm_keeps_the_cache_of_images_that_it_has_had_to_drop():
    """Its cache and the launcher's have room for two images here, so later turns need repairs."""
    flags = "--mm-processor-cache-gb", "0.008", "--mm-processor-cache-type", "shm"
    with running(SMOLVLM, *UNSPLIT, *flags) as server:
        choices = post(server, "/v1/chat/completions", {"messages": [asking(plain("tan"))], "n": 4})
        assert len(choices["choices"]) == 4 and "cache miss" not in server.log()
        check_turns(server, ["red", "green", "blue", "white"])
        assert "Multi-modal cache miss" in server.log()
        assert server.metric("vllm:request_success_total", finished_reason="error") == 0
        cut = server.chat(messages=[asking(screenshot()[:900])])
        assert (cut.status, cut.error["param"]) == (400, "messages[0].content[0]")


@pytest.mark.smolvlm
def test_several_front_ends_and_replicas_keep_a_conversation_with_images():
    flags = "--api-server-count", "2", "--data-parallel-size", "2"
    with running(SMOLVLM, *UNSPLIT, *flags) as server:
        check_turns(server, ["red", "green", "blue", "white", "black", "gray"])


@pytest.mark.smolvlm
def test_cores_that_keep_no_images_are_sent_them_each_time():
    with running(SMOLVLM, *UNSPLIT, "--mm-processor-cache-gb", "0") as server:
        check_turns(server, ["red", "green"])


@pytest.mark.smolvlm
def test_a_remote_vllm_is_sent_again_what_it_has_dropped():
    flags = "--enable-scale-out", "--enable-prompt-tokens-details", "--mm-processor-cache-gb=0.008"
    with (
        running(SMOLVLM, *UNSPLIT, *flags, program="vllm") as vllm,
        in_front_of(vllm, vllm.url) as server,
    ):
        check_turns(server, ["red", "green"])  # Its cache has room for just these.
        for colour in "blue", "white":
            assert server.chat(messages=[asking(plain(colour))]).status == 200
        assert server.chat(messages=[asking(plain("red"))]).status == 200
        assert 'generate HTTP/1.1" 400' in vllm.log()
        with Relay(vllm, without_scale_out) as relay, in_front_of(vllm, relay.url) as other:
            refused = other.chat(messages=[asking(plain())])
            assert (refused.status, "--enable-scale-out" in refused.error["message"]) == (400, True)
        body = {"messages": [asking(screenshot())]}
        assert post(server, "/tokenize", body)["tokens"] == post(vllm, "/tokenize", body)["tokens"]
        cut = server.chat(messages=[asking(screenshot()[:900])])
        assert (cut.status, cut.error["param"]) == (400, "messages[0].content[0]")


@contextmanager
def with_weights(engine):
    if engine == "remote":
        flags = *UNSPLIT, "--enable-scale-out", "--enable-prompt-tokens-details"
        with (
            running(SMOLVLM, *flags, program="vllm", env=ON_THE_CPU) as vllm,
            in_front_of(vllm, vllm.url) as server,
        ):
            yield server
    else:
        with running(SMOLVLM, *UNSPLIT, "--engine", engine, env=ON_THE_CPU) as server:
            yield server


@pytest.mark.smolvlm
class TestSmolVLM:
    @pytest.fixture(scope="class", params=["vllm", "transformers", "remote"])
    @staticmethod
    def server(request):
        with with_weights(request.param) as started:
            yield started

    def test_chat(self, server):
        create = openai_client(server).chat.completions.create
        for colour in "red", "blue":  # The prompts have the same ids.
            messages = [asking(screenshot(colour))]
            reply = create(model="any", messages=messages, temperature=0, max_tokens=8)
            assert colour in reply.choices[0].message.content.lower()

    def test_responses(self, server):
        create = openai_client(server).responses.create
        options = {"model": "any", "temperature": 0, "max_output_tokens": 8}
        content = [responses_part(screenshot("green")), {"type": "input_text", "text": QUESTION}]
        first = create(input=[{"role": "user", "content": content}], **options)
        assert "green" in first.output_text.lower()
        content = [
            responses_part(screenshot("red")),
            {"type": "input_text", "text": "Is it a page?"},
        ]
        stored = create(input=[{"role": "user", "content": content}], **options)
        assert "red" not in stored.output_text.lower()
        second = create(input=QUESTION, previous_response_id=stored.id, **options)
        assert "red" in second.output_text.lower()
        assert second.usage.input_tokens_details.cached_tokens >= 64

    def test_messages_with_the_screenshot_in_a_result(self, server):
        use = {"type": "tool_use", "id": "toolu_1", "name": "screenshot", "input": {}}
        shot = [messages_part(screenshot("blue"))]
        result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": shot}
        messages = [
            {"role": "user", "content": "Take a screenshot."},
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [result, text_part(QUESTION)]},
        ]
        reply = anthropic_client(server).messages.create(
            model="any", messages=messages, max_tokens=8, extra_body={"temperature": 0}
        )
        assert "blue" in reply.content[0].text.lower()
