"""The formats that tests run on: the built-in ones, and files for the keys that those lack."""

import os

from toolwire.parsers import build_format, format_names, load_format
from toolwire.parsers.formats.patterns import Slot, solid

TAGS = {"values": "tags"}
FILES = {
    "custom": {"call": "@@call {name} {arguments} @@end"},
    "lines": TAGS | {"call": "<call>{name}\n{arguments}</call>", "parameter": "{key}: {value}\n"},
    "listed": TAGS
    | {
        "call": "[run {name}]\n{arguments}\nDONE",
        "parameter": "  - {key} = {value}",
        "parameter_separator": "\n",
        "strings": "json",
        "separator": "\n",
    },
    "unclosed": TAGS
    | {"call": "<|call|>{name}<|args|>{arguments}", "parameter": "<|key|>{key}<|value|>{value}"},
    "attributes": TAGS
    | {
        "call": "<use:{name} {arguments}/>",
        "parameter": '{key}="{value}"',
        "parameter_separator": " ",
        "strings": "entities",
    },
    "named-tags": TAGS
    | {
        "section": "<tools>\n{calls}\n</tools>",
        "call": "<{name}>\n{arguments}</{name}>",
        "parameter": "<{key}>{value}</{key}>\n",
        "separator": "\n",
    },
    "headings": TAGS
    | {
        "call": "<|call|>{name}\n{arguments}<|end|>",
        "parameter": "#### {key}\n{value}\n",
    },
    "typed": TAGS
    | {
        "call": "<f>{name}\n{arguments}</f>",
        "parameter": "<arg>\n<k>{key}</k><t>{type}</t>\n<v>{value}</v>\n</arg>\n",
        "type_names": {"string": "str", "integer": "int"},
    },
    "named-json": {"section": "<uses>\n{calls}\n</uses>", "call": "<{name}>{arguments}</{name}>"},
    "sorted": {
        "call": "<act>{object}</act id={id}>",
        "object": '{"input": {arguments}, "kind": "tool", "n": {number}, "tool": "{name}"}',
    },
    "name-last": {"call": "{brace}use}{arguments}{brace}tool}{name}{/use}"},
    "prompted": {
        "call": ">>>{name}\n{arguments}",
        "opener_in_prompt": True,
        "declared_only": True,
        "answer": "all\n{text}",
        "ignore": ">>>all\n",
    },
}
EXAMPLES = {
    name: build_format({"version": 1, "name": name, **keys}) for name, keys in FILES.items()
}
BUILT_IN = {name: load_format(name) for name in format_names()}
FORMATS = BUILT_IN | EXAMPLES


def traits(format):
    """What sets a format's syntax apart, whatever its markers are."""
    found = {("prose", format.reasoning_anywhere, bool(format.answer))}
    for d in format.dialects:
        slots = tuple(p.name for p in (*d.lead, *d.tail) if isinstance(p, Slot))
        name_first = Slot("name") in solid(d.lead)[:2]
        found |= {("slots", slots, d.in_object), ("ends", d.in_object, bool(d.tail), bool(d.end))}
        found |= {("values", d.values, d.strings, d.python_values, bool(d.item_key))}
        found |= {("start", d.at_start, d.declared_only, name_first, d.opener_in_prompt)}
        found |= {("object", d.envelope.name_key is None, len(d.envelope.members) > 2)}
        found |= {("name last", d.name_is_last)}
        for form in d.parameters:
            slots = tuple(part.name for part in form.head if isinstance(part, Slot))
            found.add(("form", slots, bool(form.before), form.has_telling_opener, form.repeats_key))
    return found


def covering(formats):
    """Few formats that together have every trait. A format with a new one joins by itself."""
    left, chosen = {name: traits(format) for name, format in formats.items()}, {}
    name = "hermes"
    while left[name]:
        chosen[name] = formats[name]
        left = {other: rest - left[name] for other, rest in left.items()}
        name = max(left, key=lambda other: len(left[other]))
    return chosen


THOROUGH = os.environ.get("HYPOTHESIS_PROFILE") == "thorough"
VARIED = FORMATS if THOROUGH else covering(FORMATS)
"""For the slow tests. Many formats differ only in their markers."""
VARIED_BUILT_IN = list(BUILT_IN if THOROUGH else covering(BUILT_IN))
