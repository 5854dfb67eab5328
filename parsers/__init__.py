"""Tool languages: read a model's own call syntax, and write it back."""

from toolwire.parsers.dump import dump_format, format_keys
from toolwire.parsers.events import (
    Arguments,
    Call,
    CallEnd,
    CallStart,
    Event,
    Reasoning,
    Reply,
    Text,
    fold,
)
from toolwire.parsers.faults import Fault
from toolwire.parsers.format_file import FormatError, build_format
from toolwire.parsers.parser import OutputParser, Parser, parse
from toolwire.parsers.registry import format_names, load_format
from toolwire.parsers.spec import Format
from toolwire.parsers.writer import describe_tools, write_calls, write_result

__all__ = [
    "Arguments",
    "Call",
    "CallEnd",
    "CallStart",
    "Event",
    "Fault",
    "Format",
    "FormatError",
    "OutputParser",
    "Parser",
    "Reasoning",
    "Reply",
    "Text",
    "build_format",
    "describe_tools",
    "dump_format",
    "fold",
    "format_keys",
    "format_names",
    "load_format",
    "parse",
    "write_calls",
    "write_result",
]
