import io
import json
import subprocess
import sys

import pytest

from tests.kit import cases
from toolwire.cli import main

CASES = cases.load("well-formed", "from-reports", "further-reports")
CALL = '<tool_call>{"name": "dim", "arguments": %s}</tool_call>'


@pytest.fixture
def run(monkeypatch, capsys):
    def run(data, *flags, format="hermes"):
        data = data if isinstance(data, bytes) else data.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return main(["parse", "--format", format, *flags]), *capsys.readouterr()

    return run


def test_the_cases_are_all_there():
    assert len(CASES) >= 200


@pytest.mark.parametrize("family", sorted({case["family"] for case in CASES}))
@pytest.mark.parametrize("chunk", [[], ["--chunk", "1"], ["--chunk", "7"]], ids=str)
def test_every_case(run, family, chunk):
    chosen = [case for case in CASES if case["family"] == family]
    status, out, _ = run("\n".join(map(json.dumps, chosen)), "--jsonl", *chunk, format=family)
    assert status == 0
    answers = [json.loads(line) for line in out.splitlines()]
    assert cases.same_json(answers, [case["expect"] for case in chosen])


def test_raw_output_without_heavy_imports():
    code = (
        "import sys; from toolwire.cli import main; main(['parse', '--format', 'hermes']);"
        "sys.exit(sorted({'torch', 'transformers', 'vllm', 'openai'} & set(sys.modules)) or 0)"
    )
    text = "<think>Hm.</think>潮\r\nup" + CALL % '{"level": 40}'
    done = subprocess.run([sys.executable, "-c", code], input=text.encode(), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "content": "潮\r\nup",
        "reasoning": "Hm.",
        "tool_calls": [{"name": "dim", "arguments": {"level": 40}}],
    }


def test_no_output_is_an_empty_answer(run):
    assert run("") == (0, '{"content": null, "reasoning": null, "tool_calls": []}\n', "")


def test_lines_as_windows_saves_them(run):
    lines = '\ufeff{"output": "a"}\r\n\r\n{"output": "b\u2028c", "tools": null}\r\n'
    out = run(lines, "--jsonl")[1]
    assert [json.loads(line)["content"] for line in out.splitlines()] == ["a", "b\u2028c"]


def test_numbers_keep_their_digits(run):
    arguments = f'{{"long": {"9" * 5000}, "fine": 0.10000000000000000001}}'
    assert arguments in run(CALL % arguments)[1]


def test_controls_are_escaped_and_letters_are_not(run):
    text = "é\x1b\x9b\u202e\ud800潮"
    out = run(json.dumps({"output": text}), "--jsonl")[1]
    assert '"é\\u001b\\u009b\\u202e\\ud800潮"' in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"{", "line 2 is not JSON"),
        (b"[" * 100_000, "line 2 is not JSON"),
        (b'"text"', "line 2 is not a JSON object"),
        (b"\xff", "line 2 is not UTF-8"),
        (b'{"text": "a"}', "line 2: output: Field required"),
        (b'{"output": "", "finish": "cut"}', "line 2: finish: Input should be 'stop'"),
        (b'{"output": "", "tools": [{"function": {}}]}', "the tool at index 0 has no name"),
        (b'{"output": "", "prompt_opens_reasoning": "no"}', "line 2: prompt_opens_reasoning"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_line_is_named(run, line, message):
    status, out, error = run(b'{"output": "a"}\n' + line, "--jsonl")
    assert (status, len(out.splitlines())) == (2, 1)
    assert message in error


def test_a_misspelt_format_gets_a_hint(run):
    status, _, error = run("", format="qwen_xml")
    assert status == 2
    assert "did you mean qwen-xml?" in error


def test_a_chunk_holds_at_least_one_character(run, capsys):
    with pytest.raises(SystemExit):
        run("", "--chunk", "0")
    assert "--chunk must be 1 or more" in capsys.readouterr().err
