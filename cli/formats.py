"""`toolwire formats`: list the tool languages, each with a sample call."""

import argparse
import textwrap

from toolwire.cli import UsageError
from toolwire.cli.printing import harmless
from toolwire.parsers import Call, FormatError, format_names, load_format, write_calls

SAMPLE = Call("dim_lamp", '{"room": "attic", "level": 40}')


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="toolwire formats",
        description="List the tool languages, each with a sample call.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "chosen",
        nargs="*",
        default=[],
        metavar="NAME|FILE",
        help="show only these; a parser's name will do",
    )
    faults = []
    for name in parser.parse_args(argv).chosen or format_names():
        try:
            format = load_format(name)
        except FormatError as error:
            faults.append(str(error))
            continue
        shown = name if name in format_names() else format.name
        print(harmless(f"{shown}: {format.models}" if format.models else shown))
        print(textwrap.indent(harmless(write_calls(format, [SAMPLE])), "    "), end="\n\n")
    if faults:
        raise UsageError(harmless("; ".join(faults)))
    return 0
