"""Describe the public surface of whichever toolwire is importable, as plain data."""

import argparse
import dataclasses
import dis
import importlib
import inspect
import signal
from unittest import mock

from prometheus_client.parser import text_string_to_metric_families

from toolwire import cli, parsers

PACKAGES = "toolwire.parsers", "toolwire.agent", "toolwire.server"
PROTOCOLS = "__iter__", "__aiter__", "__contains__"
FORMAT_FACTS = "name models call_id stops detect priority tool_parsers reasoning_parsers"
CALLS = [("dim_lamp", '{"level": 40, "a&b": ["é", true]}', "abcdefgh1"), ("read_meter", "{}")]
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name, *_ in CALLS
]


def plain(value):
    """A value as YAML holds it, or "..." where it cannot."""
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value if isinstance(value, str | int | float | None) else "..."


def metrics(page):
    """Each series' type and labels, with the values of each label."""
    found = {}
    for family in text_string_to_metric_families(page):
        for sample in family.samples:
            if sample.name.startswith("toolwire_") and not sample.name.endswith("_created"):
                series = found.setdefault(sample.name, {"type": family.type, "labels": {}})
                for label, value in sample.labels.items():
                    values = series["labels"].setdefault(label, [])
                    values += [value] * (value not in values)
    return found


def commands():
    """Each command's parser, caught as it prints its help."""
    found = {}

    def add(words, parser):
        found[" ".join(words)] = parser
        for action in parser._actions:
            if isinstance(action, argparse._SubParsersAction):
                for name, inner in action.choices.items():
                    add([*words, name], inner)

    # `serve` sets a handler for SIGTERM before it reads its flags.
    with mock.patch.object(signal, "signal"):
        for words in [], *([name] for name in cli.COMMANDS):
            with mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as shown:
                try:
                    cli.main([*words, "--help"])
                except SystemExit:
                    add(["toolwire", *words], shown.call_args.args[0])
    return found


def flags(parser):
    """Every spelling of every flag, and each positional argument."""
    return {
        spelling: {
            "takes": action.nargs,
            "required": action.required,
            "choices": action.choices and list(action.choices),
        }
        for action in parser._actions
        for spelling in action.option_strings or [action.dest]
    }


def python_names():
    """Each exported name and each public member, with its parameters if it can be called."""
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            value, path = getattr(package, name), f"{package.__name__}.{name}"
            is_class = inspect.isclass(value)
            found[path] = _parameters(value) if is_class or inspect.isfunction(value) else None
            for member, item in _members(value).items() if is_class else ():
                found[f"{path}.{member}"] = _parameters(item) if callable(item) else None
    return found


def _members(kind):
    members = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("toolwire."):
            members |= dict.fromkeys(inspect.get_annotations(base))
            members |= {name: getattr(base, name, None) for name in vars(base)}
            if inspect.isfunction(start := vars(base).get("__init__")):
                steps = dis.get_instructions(start)
                members |= {step.argval: None for step in steps if step.opname == "STORE_ATTR"}
    return {name: item for name, item in members.items() if name[0] != "_" or name in PROTOCOLS}


def _parameters(function):
    """As in `async (a, *, b=0)`: no annotations, and 0 for any default."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # An exception with the built-in constructor.
        return "(*args)"
    bare = [
        item.replace(annotation=item.empty, default=item.empty if item.default is item.empty else 0)
        for item in signature.parameters.values()
        if item.name[0] != "_"
    ]
    return "async " * inspect.iscoroutinefunction(function) + str(inspect.Signature(bare))


def options():
    """The keywords behind each `**options`."""
    from toolwire.agent.loop.options import Options
    from toolwire.models.options import ModelOptions
    from toolwire.server.settings import Settings

    def keywords(*holders):
        return sorted(field.name for holder in holders for field in dataclasses.fields(holder))

    return {"Agent": keywords(Options), "create_app": keywords(Settings, ModelOptions)}


def format_content(file):
    """What a format file states, what it writes, and how it reads the outputs beside it."""
    loaded = parsers.load_format(str(file))
    outputs = file.with_suffix(".txt").read_text("utf-8").splitlines()
    replies = [parsers.parse(output, loaded, TOOLS) for output in outputs]
    return {
        **{fact: plain(getattr(loaded, fact)) for fact in FORMAT_FACTS.split()},
        "calls": parsers.write_calls(loaded, [parsers.Call(*call) for call in CALLS]),
        "result": parsers.write_result(loaded, "Dimmed."),
        "instructions": parsers.describe_tools(loaded, TOOLS),
        "replies": [
            [reply.reasoning, reply.content, [[call.name, call.arguments] for call in reply.calls]]
            for reply in replies
        ],
    }
