"""Tool languages: read a model's own call syntax, and write it back."""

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
from toolwire.parsers.formats.dump import dump_format, format_keys
from toolwire.parsers.formats.format_file import FormatError, build_format
from toolwire.parsers.formats.registry import format_names, load_format
from toolwire.parsers.formats.spec import Format
from toolwire.parsers.reading.faults import Fault
from toolwire.parsers.reading.parser import OutputParser, Parser, parse
from toolwire.parsers.writing.writer import describe_tools, write_calls, write_result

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
