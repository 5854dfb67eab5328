"""What the scripted model says, and small tools for it to call."""

import json

from toolwire.agent import ToolCall


def says_call(name, /, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def says_calls(*calls):
    return "\n".join(calls)


def execute(registry, name, /, **arguments):
    return registry.execute(ToolCall(name, arguments))


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def echo(text: str) -> str:
    """Repeat a text."""
    return text
