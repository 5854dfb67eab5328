import json
import re
import shutil

import pytest

from toolwire.cli import main

CHATML = (
    "{% for message in messages %}\n"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}\n"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture
def inspect(capsys):
    def run(*words, status=0):
        assert main(["inspect", *map(str, words)]) == status
        printed = capsys.readouterr()
        return re.sub(" {2,}", " ", printed.err if status else printed.out)

    return run


def test_a_template_with_tools_of_its_own(inspect, stand_in):
    report = inspect(stand_in("qwen-xml"))
    assert 'Format: qwen-xml, because the template holds "<parameter="' in report
    assert "Reasoning: between <think> and </think>; the prompt opens it" in report
    assert "past calls yes" in report
    assert "a later system message no: it becomes user text in its place" in report
    assert report.endswith(
        "<tool_response>\nThe lamp is at 40%.\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n"
    )


def test_template_options_count(inspect, stand_in):
    off = json.dumps({"enable_thinking": False})
    report = inspect(stand_in("qwen-xml"), "--default-chat-template-kwargs", off)
    assert "the prompt closes it" in report


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_another_template_and_format(inspect, stand_in, tmp_path, saved, newline):
    path = tmp_path / "chat.jinja"
    path.write_text(CHATML, saved, newline=newline)
    report = inspect(stand_in("hermes"), "--chat-template", path, "--format", "llama-function")
    assert "Format: llama-function, because it was asked for" in report
    assert "tool definitions no: they are described in the system prompt" in report
    prompt = report.partition("to the end:\n")[2]
    assert prompt.startswith("<|im_start|>system\nBe brief.\n\n")
    assert '<function=dim_lamp>{"room": "attic", "level": 40}</function><|im_end|>\n' in prompt


def test_a_base_model(inspect, stand_in, tmp_path):
    shutil.copytree(stand_in("hermes"), tmp_path / "base", ignore=shutil.ignore_patterns("*.jinja"))
    assert "chat requests are refused until --chat-template" in inspect(tmp_path / "base")


def test_a_template_cannot_steer_the_terminal(inspect, stand_in):
    report = inspect(stand_in("hermes"), "--chat-template", f"\x1b[2J{CHATML}")
    assert "\x1b" not in report and r"\x1b[2J" in report


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--format", "klingon"], "klingon"),
        (["--chat-template", "absent.jinja"], "absent.jinja"),
        (["--chat-template", "{{ a }}\n{% if %}"], "the chat template, line 2"),
        (["--chat-template", "{{ raise_exception('Never.') }}"], "plain question: Never."),
        (["--default-chat-template-kwargs", "[1]"], "must be a JSON object"),
        (["--default-chat-template-kwargs", "{"], "not JSON"),
        (["--revision"], "--revision"),
        (["--colour"], "--colour is not known"),
    ],
)
def test_a_mistake_gets_one_line(inspect, stand_in, words, cause):
    complaint = inspect(stand_in("hermes"), *words, status=2)
    assert cause in complaint and complaint.count("\n") == 1


def test_a_folder_that_is_absent_or_empty(inspect, tmp_path):
    assert "absent does not exist" in inspect(tmp_path / "absent", status=2)
    assert "cannot load the tokenizer" in inspect(tmp_path, status=2)


def test_the_printed_format_loads_and_changes_nothing(inspect, stand_in, tmp_path, capsys):
    assert main(["inspect", str(stand_in("qwen-xml")), "--print-format"]) == 0
    (path := tmp_path / "own.toml").write_text(capsys.readouterr().out)
    own, given = inspect(stand_in("qwen-xml")), inspect(stand_in("qwen-xml"), "--format", path)
    assert "Format: qwen-xml, because it was asked for" in given
    assert given.partition("Prompts:")[2] == own.partition("Prompts:")[2]


def test_a_guess_is_called_one(inspect, stand_in):
    assert "This is a guess." in inspect(stand_in("hermes"), "--chat-template", CHATML)
