"""Servers that were started with flags, or from Python."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.kit.client import as_message, tool
from tests.kit.server import running
from tests.server.test_cases import check_output, outputs

GREP = tool("grep", path="string")
WRONG = '<tool_call>\n{"name": "grep", "arguments": {"path": 3}}\n</tool_call>'
VLLM_COMMAND_LINE = """--served-model-name main spare --max_model_len 4K --max-num-seqs=8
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
        with running(stand_in("hermes"), *VLLM_COMMAND_LINE.split()) as server:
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

    def test_outputs_from_bug_reports_are_read(self, server):
        listed = outputs("hermes", "from-reports")
        assert listed
        for case in listed:
            check_output(server, case)


def test_the_custom_format_from_the_docs_works_end_to_end(stand_in, tmp_path):
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    (tmp_path / "mine.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    flags = "--format", tmp_path / "mine.toml", "--tool-strict-level", "function"
    with running(stand_in("hermes"), *flags) as server:
        cue = server.cue('On it. @@call grep {"path": 3} @@end', "Found.", record=True)
        reply = server.chat(messages=user(cue), tools=[GREP], stream=True)
        assert (reply.content, json.loads(reply.calls[0]["arguments"])) == ("On it.", {"path": 3})
        result = {"role": "tool", "tool_call_id": reply.calls[0]["id"], "content": "a.txt"}
        again = server.chat(messages=[*user(cue), as_message(reply), result], tools=[GREP])
        assert again.content == "Found."
        assert '@@call grep {"path": 3} @@end' in decoded_prompt(server, cue)
        undeclared = server.chat(messages=user(server.cue("@@call rm {} @@end")), tools=[GREP])
        assert undeclared.error["code"] == "engine_error"


OWN_PARSER = '''
import sys
import uvicorn
from toolwire.parsers import Arguments, CallEnd, CallStart
from toolwire.server import create_app

class NameOnly:
    """The whole output is the name of a tool."""

    def __init__(self, tools, in_reasoning):
        self.text = ""

    def feed(self, text):
        self.text += text
        return []

    def finish(self, cut=False):
        return [CallStart(self.text), Arguments("{}"), CallEnd("whole", self.text)]

if __name__ == "__main__":
    uvicorn.run(create_app(sys.argv[2], parser=NameOnly), host="127.0.0.1", port=int(sys.argv[-1]))
'''


def test_python_code_can_bring_its_own_parser(stand_in, tmp_path):
    program = tmp_path / "own.py"
    program.write_text(f"#!{sys.executable}\n{OWN_PARSER}")
    program.chmod(0o755)
    with running(stand_in("hermes"), program=program) as server:
        reply = server.chat(messages=user(server.cue("clock")), tools=[tool("clock")])
        assert [(c["name"], c["arguments"]) for c in reply.calls] == [("clock", "{}")]
        forced = server.chat(messages=user("Hi"), tools=[tool("clock")], tool_choice="required")
        assert (forced.status, forced.error["param"]) == (400, "tool_choice")
