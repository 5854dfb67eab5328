"""What the server gives equals what sentence-transformers gives."""

import json
from contextlib import ExitStack
from functools import cache

import numpy
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_openai import OpenAIEmbeddings
from numpy.testing import assert_allclose
from sentence_transformers import CrossEncoder, SentenceTransformer

from tests.kit.embedders import MINILM, MS_MARCO, RERANKERS, TEXTS, post, serving_pooled, write_tiny
from tests.kit.server import running

QUERY, LONG = "How many people live in Berlin?", "One tokenizer splits unbelievable words. " * 99
WORDS = st.lists(st.sampled_from(["cat", "Unbelievably", "図", ",", " ", "\n"]), max_size=20)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """models(NAME): a server and the library's own model, for a hub id or a tiny kind."""

    @cache
    def both(name):
        path = name if "/" in name else write_tiny(name, tmp_path_factory.mktemp("model"))
        kind = CrossEncoder if name in RERANKERS else SentenceTransformer
        return stack.enter_context(serving_pooled(path)), kind(path)

    with ExitStack() as stack:
        yield both


def vectors(server, given, **fields):
    status, reply = post(server, "/v1/embeddings", input=given, **fields)
    assert status == 200, reply
    assert [each["index"] for each in reply["data"]] == [*range(len(reply["data"]))]
    return numpy.array([each["embedding"] for each in reply["data"]])


def scores(server, query, documents, **fields):
    status, reply = post(server, "/v1/rerank", query=query, documents=documents, **fields)
    assert status == 200, reply
    return [each["relevance_score"] for each in sorted(reply["results"], key=lambda r: r["index"])]


def assert_embeds_alike(server, library):
    assert_allclose(vectors(server, TEXTS), library.encode(TEXTS), atol=2e-5)
    cut = vectors(server, [LONG], truncate_prompt_tokens=-1)
    assert_allclose(cut, library.encode([LONG]), atol=2e-5)


def assert_ranks_alike(server, library):
    expected = library.predict([(QUERY, text) for text in TEXTS])
    assert_allclose(scores(server, QUERY, TEXTS), expected, atol=1e-4)
    cut = scores(server, QUERY, [LONG], truncate_prompt_tokens=-1)
    assert_allclose(cut, library.predict([(QUERY, LONG)]), atol=1e-4)


@pytest.mark.parametrize("name", [MINILM, "dense", "decoder", "unusual", "bare"])
def test_vectors_equal_the_librarys(models, name):
    assert_embeds_alike(*models(name))


@pytest.mark.parametrize("name", [MS_MARCO, "sigmoid", "judge"])
def test_scores_equal_the_librarys(models, name):
    assert_ranks_alike(*models(name))


@pytest.mark.compat
@pytest.mark.parametrize(
    ("name", "way"),
    [
        (MINILM, "transformers"),
        (MINILM, "vllm"),
        (MS_MARCO, "remote"),
        ("dense", "remote"),
        ("untyped", "vllm"),
        ("decoder", "vllm"),
        ("bare", "vllm"),
    ],
)
def test_each_engine_behind_the_real_command_gives_the_same(name, way, tmp_path):
    path = name if "/" in name else write_tiny(name, tmp_path)
    with ExitStack() as stack:
        flags = "--engine", way, "--api-server-count", str(1 + (way == "transformers"))
        if way == "remote":
            flags = "--engine-url", stack.enter_context(running(path, program="vllm")).url
        server = stack.enter_context(running(path, *flags))
        assert f"Engine: {way}" in server.log()
        if name in RERANKERS:
            assert_ranks_alike(server, CrossEncoder(path))
        else:
            assert_embeds_alike(server, SentenceTransformer(path))


def test_a_named_prompt_and_an_instruction_replace_the_default(models):
    server, library = models("unusual")
    expected = library.encode(TEXTS, prompt_name="other")
    assert_allclose(vectors(server, TEXTS, prompt_name="other"), expected, atol=2e-5)
    server, library = models("judge")
    expected = library.predict([(QUERY, "Many.")], prompt="Be strict.")
    assert_allclose(scores(server, QUERY, "Many.", instruction="Be strict."), expected, atol=1e-4)


@settings(max_examples=40)
@given(WORDS.map(" ".join), WORDS.map(" ".join), st.integers(8, 30))
def test_pairs_are_truncated_as_the_library_does(models, query, document, length):
    server, library = models("sigmoid")
    options = {"text": {"max_length": length}}
    expected = library.predict([(query, document)], processing_kwargs=options)
    found = scores(server, query, [document], truncate_prompt_tokens=length)
    assert_allclose(found, expected, atol=1e-5)


def test_cutting_the_start_keeps_the_prompt(models):
    server, library = models("dense")
    found = vectors(
        server, ["one two three four"], truncate_prompt_tokens=6, truncation_side="left"
    )
    assert_allclose(found, library.encode(["three four"]), atol=2e-5)


def test_query_and_documents_have_limits_of_their_own(models):
    server, library = models("sigmoid")
    found = scores(server, "one two", [LONG], max_tokens_per_query=1, max_tokens_per_doc=1)
    assert_allclose(found, library.predict([("one", "One")]), atol=1e-5)


def test_the_sdk_reads_both_encodings_and_the_usage(models):
    server, library = models(MINILM)
    create = openai.OpenAI(base_url=server.base_url, api_key="unused").embeddings.create
    for options in {}, {"encoding_format": "float"}:
        reply = create(model="any", input=TEXTS[0], **options)
        assert_allclose(reply.data[0].embedding, library.encode(TEXTS[0]), atol=2e-5)
        assert (reply.model, reply.usage.prompt_tokens, reply.usage.total_tokens) == (MINILM, 9, 9)
    short = create(model="any", input=TEXTS[:2], dimensions=32).data
    expected = library.encode(TEXTS[:2], truncate_dim=32, normalize_embeddings=True)
    assert_allclose([each.embedding for each in short], expected, atol=2e-5)


def test_langchain_gets_the_same_when_it_sends_text(models):
    server, library = models(MINILM)
    options = {"base_url": server.base_url, "api_key": "unused"}
    found = OpenAIEmbeddings(**options, check_embedding_ctx_length=False).embed_documents(TEXTS)
    assert_allclose(found, library.encode(TEXTS), atol=2e-5)


def test_the_models_own_ids_stand_for_their_text(models):
    server, library = models(MINILM)
    ids, expected = library.tokenizer(TEXTS)["input_ids"], library.encode(TEXTS)
    assert_allclose(vectors(server, ids), expected, atol=2e-5)
    assert_allclose(vectors(server, ids[0]), expected[:1], atol=2e-5)
    assert_allclose(vectors(server, ids[0], add_special_tokens=False), expected[:1], atol=2e-5)
    assert_allclose(vectors(server, ids[0][1:-1], add_special_tokens=True), expected[:1], atol=2e-5)


@pytest.mark.parametrize("name", [MINILM, "decoder"])
@pytest.mark.parametrize("ids", [[9906, 1917], [101, 100_000, 102], []])
def test_ids_that_may_be_another_tokenizers_are_refused(models, name, ids):
    status, reply = post(models(name)[0], "/v1/embeddings", input=[ids])
    assert (status, reply["error"]["code"]) == (400, "foreign_token_ids")
    assert "check_embedding_ctx_length=False" in reply["error"]["message"]


@pytest.mark.parametrize("path", ["/rerank", "/v1/rerank", "/v2/rerank"])
def test_results_are_sorted_and_cut_as_vllm_does(models, path):
    server, library = models(MS_MARCO)
    documents = [
        "Cats purr.",
        {"text": "Berlin."},
        {"content": [{"type": "text", "text": TEXTS[4]}]},
    ]
    _, reply = post(server, path, query=QUERY, documents=documents, top_n=2)
    found = [(each["index"], each["document"]["text"]) for each in reply["results"]]
    assert found == [(2, TEXTS[4]), (1, "Berlin.")]
    pairs = library.tokenizer([QUERY] * 3, ["Cats purr.", "Berlin.", TEXTS[4]])["input_ids"]
    assert reply["usage"]["total_tokens"] == sum(map(len, pairs))
    _, reply = post(server, path, query=QUERY, documents="One.", return_documents=False, top_n=9)
    assert [sorted(each) for each in reply["results"]] == [["index", "relevance_score"]]


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("embeddings", {"input": ["a", "a " * 255]}, "input[1] is too long: 257 tokens > 256"),
        ("embeddings", {"input": "word " * 1_000_000}, "input[0] is too long: over "),
        ("embeddings", {"input": " " * 200_000 + LONG}, "input[0] is too long: "),
        ("embeddings", {"input": []}, "input is empty"),
        ("embeddings", {"input": ["a"] * 2049}, "the most is 2048"),
        ("embeddings", {"input": ["a", "\ud83d"]}, "input[1]"),
        ("embeddings", {"input": ["a", 1]}, "input"),
        ("embeddings", {"input": [1 << 70], "add_special_tokens": True}, "id outside 0 to 30521"),
        ("embeddings", {"input": "a", "dimensions": 385}, "only 384"),
        ("embeddings", {"input": "a", "truncate_prompt_tokens": 2}, "leaves no room"),
        ("embeddings", {"input": "a", "prompt_name": "x"}, "no prompt 'x'"),
        ("embeddings", {"input": "a", "embed_dtype": "float16"}, "embed_dtype"),
        ("chat/completions", {"messages": [{"role": "user", "content": "a"}]}, "/v1/embeddings"),
        ("rerank", {"query": "a", "documents": ["a", LONG]}, "documents[1] with the query is too"),
        ("rerank", {"query": " " * 10**5, "documents": ["a"] * 999}, "tokens in all"),
        ("rerank", {"query": "a", "documents": [{"image": "a"}]}, "only text is ranked"),
    ],
)
def test_a_refusal_names_its_cause(models, path, body, words):
    server, _ = models(MS_MARCO if path == "rerank" else MINILM)
    status, reply = post(server, f"/v1/{path}", **body)
    assert status == 400
    assert words in reply["error"]["message"]


def test_a_model_without_the_ability_names_its_own_route(models, hermes):
    body = {"input": "a", "query": "a", "documents": ["b"]}
    for server, path, meant in [
        (hermes, "/v1/embeddings", "/v1/chat/completions"),
        (models(MINILM)[0], "/v1/rerank", "/v1/embeddings"),
        (models(MS_MARCO)[0], "/v1/embeddings", "/v1/rerank"),
    ]:
        status, reply = post(server, path, **body)
        assert (status, meant in reply["error"]["message"]) == (400, True)


def test_truncation_and_unknown_fields_are_reported(models):
    body = {"input": ["a", LONG], "truncate_prompt_tokens": -1, "priority": 3}
    response = models(MINILM)[0].send("POST", "/v1/embeddings", body)
    assert json.load(response)["usage"]["prompt_tokens"] == 3 + 256
    assert response.headers["x-toolwire-changed"] == "input"
    assert response.headers["x-toolwire-ignored"] == "priority"
