import textwrap

from toolwire.cli import main
from toolwire.parsers import format_names, load_format, parse


def test_each_format_is_listed_with_a_call_that_it_reads(capsys):
    assert main(["formats"]) == 0
    entries = [entry.split("\n", 1) for entry in capsys.readouterr().out.strip().split("\n\n")]
    samples = {heading.partition(":")[0]: textwrap.dedent(sample) for heading, sample in entries}
    assert list(samples) == format_names() and len(samples) >= 21
    for name, sample in samples.items():
        assert [call.name for call in parse(sample, load_format(name)).calls] == ["dim_lamp"]
