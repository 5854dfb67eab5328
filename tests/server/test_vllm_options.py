"""vLLM's lesser flags and request fields, the refusals that remain, and paths that are wrong."""

import json
import re

import pytest

from tests.kit.in_process import serving
from tests.server.dialects.kit import CHAT_GREP, post, prompt_of
from toolwire.cli.serve import flags as serve_flags
from toolwire.cli.serve.command import model_options
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.dialects.messages.request import MessagesRequest
from toolwire.server.dialects.responses.request import ResponsesRequest

CHAT = "/v1/chat/completions"
ASKED = {"messages": [{"role": "user", "content": "CUE"}]}
SHAPES = {
    CHAT: (ChatRequest, ASKED),
    "/v1/completions": (CompletionRequest, {"prompt": "Hi."}),
    "/v1/messages": (MessagesRequest, ASKED | {"max_tokens": 9}),
    "/v1/responses": (ResponsesRequest, {"input": "Hi."}),
}
FLAGS = """--exclude-tools-when-tool-choice-none --reasoning-effort-map {"low":"none"}
--enable-server-load-tracking --enable-tokenizer-info-endpoint"""
DOCUMENTS = "{% for d in documents or [] %}{{ d.text }};{% endfor %}"


@pytest.fixture(scope="module")
def server(stand_in, tmp_path_factory):
    template = tmp_path_factory.mktemp("template") / "with_documents.jinja"
    template.write_text(DOCUMENTS + (stand_in("hermes") / "chat_template.jinja").read_text())
    with serving(stand_in("hermes"), *FLAGS.split(), "--chat-template", template) as started:
        yield started


def test_tools_leave_the_prompt_only_when_none_may_be_called(server):
    offered = ASKED | {"tools": [CHAT_GREP]}
    assert "grep" in prompt_of(server, CHAT, offered)
    assert "grep" not in prompt_of(server, CHAT, offered | {"tool_choice": "none"})


def test_an_effort_is_mapped(server):
    for effort, is_off in ("low", True), ("high", False):
        prompt = prompt_of(server, CHAT, ASKED | {"reasoning_effort": effort})
        assert prompt.endswith("</think>\n\n") == is_off


def test_logprobs_name_tokens_by_id_on_request(on_transformers):
    asked = ASKED | {"logprobs": True, "top_logprobs": 2, "max_tokens": 1, "temperature": 0}
    asked |= {"return_token_ids": True, "return_tokens_as_token_ids": True}
    [choice] = post(on_transformers, CHAT, asked)["choices"]
    [entry] = choice["logprobs"]["content"]
    assert entry["token"] == entry["top_logprobs"][0]["token"]
    assert entry["token"] == f"token_id:{choice['token_ids'][0]}"
    assert bytes(entry["bytes"]).decode() == choice["message"]["content"]


@pytest.mark.parametrize(("asked", "by_id"), [(None, True), (False, False)])
def test_the_operator_may_make_that_the_default(asked, by_id):
    options = model_options(*serve_flags.read_flags(["m", "--return-tokens-as-token-ids"]))
    request = ChatRequest(**ASKED, return_tokens_as_token_ids=asked).request()
    assert options.applied_to(request).sampling.logprobs_by_id is by_id


def test_two_more_routes_are_served_on_request(server, hermes):
    assert json.load(server.send("GET", "/load")) == {"server_load": 0}
    info = json.load(server.send("GET", "/tokenizer_info"))
    assert info["eos_token"] == "<|im_end|>" and info["chat_template"].startswith(DOCUMENTS)
    assert b"--enable-server-load-tracking" in hermes.send("GET", "/load").read()


def test_documents_reach_a_template_that_has_a_place_for_them(server, hermes):
    given = ASKED | {"documents": [{"text": "Cats purr."}]}
    assert prompt_of(server, CHAT, given).startswith("Cats purr.;")
    assert "no place for documents" in post(hermes, CHAT, given, 400)["error"]["message"]


@pytest.mark.parametrize("path", SHAPES)
@pytest.mark.parametrize("part", ["choice", "regex", "json", "grammar"])
def test_the_removed_names_of_structured_outputs_name_the_new_one(hermes, path, part):
    error = post(hermes, path, SHAPES[path][1] | {f"guided_{part}": "a"}, 400)["error"]
    assert f"`structured_outputs.{part}`" in error["message"]


@pytest.mark.parametrize("path", SHAPES)
def test_a_refused_field_names_something_that_exists(hermes, path):
    shape, body = SHAPES[path]
    taken = {*serve_flags._parser()._option_string_actions, *ENGINE_FLAGS, *SHAPES, "/tokenize"}
    taken |= {"vllm serve", "content", *(f for s, _ in SHAPES.values() for f in s.model_fields)}
    for name in shape.NOT_BUILT:
        message = post(hermes, path, body | {name: "x"}, 400)["error"]["message"]
        assert message.startswith(f"{name} is not supported; ")
        found = re.findall(r"`([^`.]+)[^`]*`|(--[\w-]+|/[\w/]+)", message)
        named = {quoted or bare for quoted, bare in found}
        assert named and named <= taken, message


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/v1/v1/messages", "base URL without /v1"),
        ("/v1/score", "/v1/embeddings and /v1/rerank"),
        ("/v1/chat/completions/chat/completions", "the whole path is /v1/chat/completions"),
        ("/api/v1/models", "the whole path is /v1/models"),
        ("/v1/chat/completion", "did you mean /v1/chat/completions?"),
        ("/api/chat", "Ollama"),
        ("/v1/files", "the main routes are /v1/chat/completions"),
    ],
)
def test_a_wrong_path_is_explained_in_the_clients_dialect(hermes, path, said):
    reply = post(hermes, path, {}, 404)
    assert said in reply["error"]["message"]
    assert (reply.get("type") == "error") == path.endswith("/messages")
