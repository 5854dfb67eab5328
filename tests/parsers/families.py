"""The formats that tests run on: the built-in ones, and files for the keys that those lack."""

from toolwire.parsers import build_format, format_names, load_format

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
    "sorted": {
        "call": "<act>{object}</act id={id}>",
        "object": '{"input": {arguments}, "kind": "tool", "n": {number}, "tool": "{name}"}',
    },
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
