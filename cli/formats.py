"""`toolwire formats`: list the tool languages, each with a sample call."""

import argparse
import textwrap

from toolwire.cli import UsageError
from toolwire.parsers import Call, FormatError, format_names, load_format, write_calls

SAMPLE = Call("dim_lamp", '{"room": "attic", "level": 40}')


def main(argv: list[str]) -> int:
    argparse.ArgumentParser(
        prog="toolwire formats", description="List the tool languages, each with a sample call."
    ).parse_args(argv)
    faults = []
    for name in format_names():
        try:
            format = load_format(name)
        except FormatError as error:
            faults.append(str(error))
            continue
        print(f"{name}: {format.models}" if format.models else name)
        print(textwrap.indent(write_calls(format, [SAMPLE]), "    "), end="\n\n")
    if faults:
        raise UsageError("; ".join(faults))
    return 0
