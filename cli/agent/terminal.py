"""Showing a run as it streams, and asking the user."""

import asyncio
import sys

from rich.console import Console

from toolwire.agent import Arguments, CallStart, Reasoning, Text, ToolCall, ToolResult
from toolwire.agent.loop.run import RunEvent
from toolwire.agent.tools.calls import shorten
from toolwire.cli.printing import harmless

RESULT_CHARS_SHOWN = 800


def say(text: str, end: str = "\n") -> None:
    """Tell the user something that is no part of the command's output."""
    print(harmless(text), end=end, file=sys.stderr, flush=True)


class Transcript:
    def __init__(self) -> None:
        self._console = Console()
        self._block: type | None = None
        self._line_is_open = False

    def show(self, event: RunEvent) -> None:
        match event:
            case Reasoning(text):
                self._continue(Reasoning, text, "dim italic", label="thinking: ")
            case Text(text):
                self._continue(Text, text, None)
            case CallStart():
                self.end_block()
                self._write(f"→ {event.name} ", "bold cyan")
            case Arguments(text):
                self._write(text, "cyan")
            case ToolCall():
                self.end_block()
            case ToolResult():
                shown = shorten(str(event.error or event.content), RESULT_CHARS_SHOWN)
                indented = shown.rstrip().replace("\n", "\n  ")
                self._write(f"← {event.name}: {indented}\n", "green" if event.success else "red")

    def end_block(self) -> None:
        if self._line_is_open:
            self._write("\n", None)
        self._block = None

    def _continue(self, block: type, text: str, style: str | None, label: str = "") -> None:
        if self._block is not block:
            if not text.strip():
                return
            self.end_block()
            self._block, text = block, label + text.lstrip("\n")
        self._write(text, style)

    def _write(self, text: str, style: str | None) -> None:
        if text:
            self._console.out(harmless(text), style=style, highlight=False, end="")
            self._line_is_open = not text.endswith("\n")


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


async def ask(question: str) -> str:
    """Read a line without a thread, which would go on waiting for one after Ctrl-C."""
    say(question, end=" ")
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, typed.set)
    try:
        await typed.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return sys.stdin.readline().strip()
