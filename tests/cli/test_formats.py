import textwrap

from toolwire.cli import main
from toolwire.parsers import dump_format, format_names, load_format, parse


def test_each_format_is_listed_with_a_call_that_it_reads(capsys):
    assert main(["formats"]) == 0
    entries = [entry.split("\n", 1) for entry in capsys.readouterr().out.strip().split("\n\n")]
    samples = {heading.partition(":")[0]: textwrap.dedent(sample) for heading, sample in entries}
    assert list(samples) == format_names() and len(samples) >= 21
    for name, sample in samples.items():
        assert [call.name for call in parse(sample, load_format(name)).calls] == ["dim_lamp"]


def test_a_file_and_a_name_show_only_their_own_call(capsys, tmp_path):
    path = tmp_path / "mine.toml"
    text = dump_format(load_format("llama-function")).replace("<function=", "<do\\u001b=")
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert main(["formats", str(path), "qwen3_coder"]) == 0
    mine, named = capsys.readouterr().out.strip().split("\n\n")
    assert mine.endswith('<do\\x1b=dim_lamp>{"room": "attic", "level": 40}</function>')
    assert named.startswith("qwen-xml: ") and "<parameter=room>" in named


def test_a_faulty_file_is_named(capsys, tmp_path):
    (path := tmp_path / "mine.toml").write_text('name = "mine"\ncolour = 1\n')
    assert main(["formats", str(path)]) == 2
    printed = capsys.readouterr()
    assert printed.out == "" and str(path) in printed.err
