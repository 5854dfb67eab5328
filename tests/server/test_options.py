"""Servers that were started with flags."""

import json
import re
from pathlib import Path

import pytest

from tests.kit.client import as_message, tool
from tests.kit.in_process import serving

GREP = tool("grep", path="string")
WRONG = '<tool_call>\n{"name": "grep", "arguments": {"path": 3}}\n</tool_call>'
VLLM_COMMAND_LINE = """--served-model-name main spare
--enable-auto-tool-choice --enable-prompt-tokens-details --tool-call-parser hermes
--reasoning-parser qwen3 --default-chat-template-kwargs {"enable_thinking":false}
--tool-strict-level auto --turn-cache-mb 0"""


def decoded_prompt(server, cue):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{server.model}/tokenizer.json")
    return tokenizer.decode(server.recorded_prompt(cue), skip_special_tokens=False)


def user(text):
    return [{"role": "user", "content": text}]


class TestFlags:
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls, stand_in):
        with serving(stand_in("hermes"), *VLLM_COMMAND_LINE.split(), max_length=4096) as server:
            yield server

    def test_only_the_served_names_are_known(self, server):
        assert server.chat(messages=user("Hi"), model="spare").status == 200
        assert server.chat(messages=user("Hi")).status == 200
        refused = server.chat(messages=user("Hi"), model="gpt-5")
        assert (refused.status, refused.error["code"]) == (404, "model_not_found")
        assert "main, spare" in refused.error["message"]

    def test_an_overflow_is_worded_as_agents_expect(self, server):
        reply = server.chat(messages=user("word " * 5000), stream=True)
        assert (reply.status, reply.error["code"]) == (400, "context_length_exceeded")
        assert re.match(r"prompt is too long: \d+ tokens > 4095 maximum", reply.error["message"])

    def test_a_request_overrides_the_default_template_options(self, server):
        for options, closed in ({}, True), ({"enable_thinking": True}, False):
            cue = server.cue("Hi.", record=True)
            server.chat(messages=user(cue), chat_template_kwargs=options)
            assert decoded_prompt(server, cue).endswith("</think>\n\n") == closed

    def test_level_auto_constrains_only_strict_tools(self, server):
        assert server.chat(messages=user(server.cue(WRONG)), tools=[GREP]).finish == "tool_calls"
        strict = GREP | {"function": GREP["function"] | {"strict": True}}
        assert server.chat(messages=user(server.cue(WRONG)), tools=[strict]).finish is None

    def test_one_call_at_most_holds_without_a_grammar(self, server):
        cue = server.cue(f"{WRONG}\n{WRONG}")
        reply = server.chat(
            messages=user(cue), tools=[GREP], parallel_tool_calls=False, stream=True
        )
        assert (len(reply.calls), reply.finish) == (1, "tool_calls")


def test_the_custom_format_from_the_docs_works_end_to_end(stand_in, tmp_path):
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    (tmp_path / "mine.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    flags = "--format", tmp_path / "mine.toml", "--tool-strict-level", "function"
    with serving(stand_in("hermes"), *flags) as server:
        cue = server.cue('On it. @@call grep {"path": 3} @@end', "Found.", record=True)
        reply = server.chat(messages=user(cue), tools=[GREP], stream=True)
        assert (reply.content, json.loads(reply.calls[0]["arguments"])) == ("On it.", {"path": 3})
        result = {"role": "tool", "tool_call_id": reply.calls[0]["id"], "content": "a.txt"}
        again = server.chat(messages=[*user(cue), as_message(reply), result], tools=[GREP])
        assert again.content == "Found."
        assert '@@call grep {"path": 3} @@end' in decoded_prompt(server, cue)
        undeclared = server.chat(messages=user(server.cue("@@call rm {} @@end")), tools=[GREP])
        assert undeclared.error["code"] == "engine_error"


def test_adapters_cannot_be_loaded_until_the_operator_allows_it(hermes):
    response = hermes.send("POST", "/v1/load_lora_adapter", {"lora_name": "a", "lora_path": "."})
    assert response.status == 404
    assert b"VLLM_ALLOW_RUNTIME_LORA_UPDATING" in response.read()
