import io
import json
import subprocess
import sys

import pytest

from tests.kit import cases
from toolwire.cli import main
from toolwire.parsers.formats.registry import MODEL_PARSERS, parser_names

CASES = cases.load("well-formed", "from-reports", "further-reports")
TAGGED = (
    "<tool_call>\n<function=dim>\n<parameter=level>\n40\n</parameter>\n</function>\n</tool_call>"
)
DIMMED = [{"name": "dim", "arguments": {"level": 40}}]
CALL = '<tool_call>{"name": "dim", "arguments": %s}</tool_call>'


@pytest.fixture
def run(monkeypatch, capsys):
    def run(data, *flags, format="hermes"):
        data = data if isinstance(data, bytes) else data.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        named = ["--format", format] if format else []
        return main(["parse", *named, *map(str, flags)]), *capsys.readouterr()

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


def test_a_reader_that_leaves_gets_no_traceback():
    words = [sys.executable, "-m", "toolwire.cli", "parse", "--format", "hermes"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, **pipes) as process:
        process.stdout.close()
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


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


def test_a_models_format_with_jsonl(run, stand_in):
    lines = "\n".join(json.dumps(case) for case in CASES if case["family"] == "qwen-xml")
    by_model = run(lines, "--jsonl", "--model", stand_in("qwen-xml"), format=None)
    assert by_model[:2] == run(lines, "--jsonl", format="qwen-xml")[:2]


def test_raw_output_goes_on_from_the_models_prompt(run, stand_in):
    flags = (
        "--model",
        stand_in("hermes"),
        "--chat-template",
        stand_in("qwen-xml") / "chat_template.jinja",
    )
    for before, reasoning in ("Hm.\n</think>\n\n", "Hm."), ("", None):
        status, out, remarks = run(before + TAGGED, *flags, format=None)
        assert (status, remarks) == (0, "")
        assert json.loads(out) == {"content": None, "reasoning": reasoning, "tool_calls": DIMMED}
        assert (
            run(json.dumps({"output": before + TAGGED}), "--jsonl", *flags, format=None)[1] == out
        )


def test_a_guess_is_called_one(run, stand_in):
    flags = "--model", stand_in("hermes"), "--chat-template", "{{ messages[-1].content }}"
    assert "the format hermes is a guess" in run("", *flags, format=None)[2]


@pytest.mark.parametrize(
    ("flag", "kind"),
    [("--tool-call-parser", "tool"), ("--reasoning-parser", "reasoning"), ("--format", "tool")],
)
def test_every_parser_name(run, flag, kind):
    for name in parser_names(kind):
        status, _, complaint = run("", flag, name, format=None)
        needs_model = name in MODEL_PARSERS
        assert (status, "give --model" in complaint) == (2 * needs_model, needs_model), name


def test_one_familys_calls_with_anothers_reasoning(run):
    flags = "--tool-call-parser", "qwen3_coder", "--reasoning-parser", "mistral"
    out = run(f"[THINK]Hm.[/THINK]{TAGGED}", *flags, format=None)[1]
    assert json.loads(out) == {"content": None, "reasoning": "Hm.", "tool_calls": DIMMED}


def test_output_that_starts_inside_reasoning(run):
    assert json.loads(run("Hm.", "--prompt-opens-reasoning")[1])["reasoning"] == "Hm."


def test_a_format_whose_reasoning_has_no_opener(run, tmp_path):
    own = 'version = 1\nname = "own"\ncall = "<do>{object}</do>"\nreasoning = ["{text}<done>"]'
    (path := tmp_path / "own.toml").write_text(own)
    assert json.loads(run("Hm.<done>Yes.", format=str(path))[1])["reasoning"] == "Hm."


def test_a_broken_call_is_explained(run):
    text = "On it.\n" + CALL % '{"潮": 40 \x1b}'
    status, out, remarks = run(text)
    assert (status, json.loads(out)["content"]) == (0, text)
    said, line, mark = remarks.splitlines()
    assert "begins at line 2, column 1 breaks at line 2, column 50: expected ',' or '}'" in said
    assert line.index("\\x1b") + 1 == mark.index("^")  # One character is two columns wide.
    assert run(text, "--chunk", "1")[2] == remarks


def test_broken_calls_in_lines(run):
    broken = CALL % "{oops}"
    lines = [{"output": CALL % "{}"}, {"output": broken * 12}]
    lines.append({"output": '<tool_call>{"name": "dim", "argu', "finish": "length"})
    status, out, remarks = run("\n".join(map(json.dumps, lines)), "--jsonl")
    assert (status, len(out.splitlines())) == (0, 3)
    assert remarks.count("parse: ") == remarks.count("parse: input line 2: ") == 11
    assert remarks.endswith("2 more calls break\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "give --model, --format"),
        (["--format", "hermes", "--tool-call-parser", "hermes"], "not allowed with"),
        (["--format", "hermes", "--chat-template", "own.jinja"], "need --model"),
        (["--format", "hermes", "--revision", "main"], "unrecognized arguments: --revision"),
    ],
)
def test_flags_that_do_not_go_together(run, capsys, flags, cause):
    with pytest.raises(SystemExit):
        run("", *flags, format=None)
    assert cause in capsys.readouterr().err
