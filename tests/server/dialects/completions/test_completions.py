"""Completions, the tokenizer routes and the model list."""

import json

import pytest
from openai.types import Completion
from transformers import AutoTokenizer

from tests.kit.engines import also_on_vllm
from tests.server.dialects.kit import CHAT_GREP, call, openai_client, post

RAW = f" <think>a</think>\n{call()} ä😀\n"


@pytest.fixture(scope="module")
def tokenizer(hermes):
    return AutoTokenizer.from_pretrained(hermes.model)


def complete(server, **body):
    reply = post(server, "/v1/completions", {"max_tokens": 200} | body)
    Completion.model_validate(reply)
    return reply


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_completion_is_the_models_text_as_it_is(hermes):
    assert complete(hermes, prompt=hermes.cue(RAW))["choices"][0]["text"] == RAW
    *chunks, last = openai_client(hermes).completions.create(
        model="any",
        prompt=hermes.cue(RAW),
        max_tokens=200,
        stream=True,
        stream_options={"include_usage": True},
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == RAW
    assert (chunks[-1].choices[0].finish_reason, last.choices) == ("stop", [])
    assert last.usage.completion_tokens > 10


def test_the_limit_is_16_tokens_unless_given(hermes):
    reply = complete(hermes, prompt=hermes.cue("word " * 40), max_tokens=None)
    assert (reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]) == (
        16,
        "length",
    )


@pytest.mark.parametrize("as_ids", [False, True])
@also_on_vllm
def test_several_prompts_with_several_choices(hermes, tokenizer, as_ids):
    texts = [f"<|im_start|>{hermes.cue(output)}" for output in (" one. END", " two. END")]
    ids = [tokenizer.encode(text) for text in texts]
    body = {"n": 2, "echo": True, "stop": " END", "return_token_ids": True}
    reply = complete(hermes, prompt=ids if as_ids else texts, **body)
    choices = reply["choices"]
    assert [c["text"] for c in choices] == [texts[0] + " one."] * 2 + [texts[1] + " two."] * 2
    assert [c["prompt_token_ids"] for c in choices] == [ids[0], ids[0], ids[1], ids[1]]
    assert tokenizer.decode(choices[3]["token_ids"]) == " two. END"
    assert reply["usage"]["prompt_tokens"] == len(ids[0]) + len(ids[1])


def test_special_tokens_are_skipped_unless_asked_for(hermes):
    cue = hermes.cue("a<|im_start|>b")
    assert complete(hermes, prompt=cue)["choices"][0]["text"] == "ab"
    kept = complete(hermes, prompt=cue, skip_special_tokens=False)
    assert kept["choices"][0]["text"] == "a<|im_start|>b"


def test_a_completion_can_be_constrained(hermes):
    body = {"structured_outputs": {"choice": ["yes", "no"]}}
    assert complete(hermes, prompt=hermes.cue("no"), **body)["choices"][0]["text"] == "no"
    assert hermes.send("POST", "/completions", body | {"prompt": hermes.cue("maybe")}).status >= 400


def test_text_is_tokenized_and_back(hermes, tokenizer):
    text = f"<|im_start|>{RAW}"
    reply = post(hermes, "/tokenize", {"prompt": text, "return_token_strs": True})
    assert (reply["tokens"], reply["count"]) == (tokenizer.encode(text), len(reply["tokens"]))
    assert reply["token_strs"] == tokenizer.tokenize(text)
    assert post(hermes, "/v1/detokenize", {"tokens": reply["tokens"]}) == {"prompt": text}
    assert post(hermes, "/tokenize", {"prompt": "half \ud83d"})["count"] > 1


@pytest.mark.parametrize("lines", [0, 3000])
def test_text_of_any_length_is_tokenized_and_back(hermes, tokenizer, lines):
    text = "".join(f"Line {number}: ä😀<|im_end|>\n" for number in range(lines))
    ids, names = tokenizer.encode(text, verbose=False), tokenizer.tokenize(text)
    reply = post(hermes, "/tokenize", {"prompt": text, "return_token_strs": True})
    assert (reply["count"], reply["tokens"], reply["token_strs"]) == (len(ids), ids, names)
    assert post(hermes, "/detokenize", {"tokens": ids}) == {"prompt": text}


def test_messages_are_tokenized_as_a_chat_request_would_be(hermes):
    cue = hermes.cue("Done.", record=True)
    body = {"messages": [{"role": "user", "content": cue}], "tools": [CHAT_GREP]}
    hermes.chat(**body)
    assert post(hermes, "/v1/tokenize", body)["tokens"] == hermes.recorded_prompt(cue)


@pytest.mark.parametrize(
    ("path", "body", "param"),
    [
        ("/completions", {}, "prompt"),
        ("/completions", {"prompt": ""}, "prompt"),
        ("/completions", {"prompt": []}, "prompt"),
        ("/completions", {"prompt": [1, 10**9]}, "prompt"),
        ("/completions", {"prompt": [[-1]]}, "prompt"),
        ("/completions", {"prompt": "a", "suffix": "b"}, "suffix"),
        ("/completions", {"prompt": "a", "echo": True, "logprobs": 0}, "echo"),
        ("/tokenize", {}, "prompt"),
        ("/tokenize", {"prompt": "a", "messages": [{"role": "user"}]}, "prompt"),
        ("/detokenize", {"tokens": [10**30]}, "tokens"),
    ],
)
def test_bad_requests_name_their_field(hermes, path, body, param):
    assert post(hermes, path, body, 400)["error"]["param"] == param


def test_a_model_is_found_by_its_id_and_tells_its_context_length(hermes):
    client = openai_client(hermes)
    (listed,) = client.models.list()
    assert client.models.retrieve(listed.id) == listed
    assert json.load(hermes.send("GET", "/models/org/name"))["id"] == "org/name"
    assert listed.max_model_len == post(hermes, "/tokenize", {"prompt": ""})["max_model_len"]
