"""Tools, and a loop that lets a model behind any OpenAI-compatible URL use them."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toolwire.agent.loop.agent import Agent
    from toolwire.agent.loop.run import Run, RunResult
    from toolwire.agent.tools.builtins import builtin_tools
    from toolwire.agent.tools.calls import ToolCall, ToolError, ToolResult
    from toolwire.agent.tools.images import ToolImage
    from toolwire.agent.tools.mcp_servers import connect_mcp
    from toolwire.agent.tools.other_clients import AnthropicTools, LangChainTools, OpenAITools
    from toolwire.agent.tools.registry import Registry
    from toolwire.agent.tools.tool import Tool
    from toolwire.parsers import Arguments, CallStart, Reasoning, Text

__all__ = [
    "Agent",
    "AnthropicTools",
    "Arguments",
    "CallStart",
    "LangChainTools",
    "OpenAITools",
    "Reasoning",
    "Registry",
    "Run",
    "RunResult",
    "Text",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolImage",
    "ToolResult",
    "builtin_tools",
    "connect_mcp",
]
_HOMES = {
    "agent.loop.agent": "Agent",
    "agent.loop.run": "Run RunResult",
    "agent.tools.builtins": "builtin_tools",
    "agent.tools.calls": "ToolCall ToolError ToolResult",
    "agent.tools.images": "ToolImage",
    "agent.tools.mcp_servers": "connect_mcp",
    "agent.tools.other_clients": "AnthropicTools LangChainTools OpenAITools",
    "agent.tools.registry": "Registry",
    "agent.tools.tool": "Tool",
    "parsers": "Arguments CallStart Reasoning Text",
}


def __getattr__(name: str) -> object:
    """On first use, so that the server can import the tools without the loop."""
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"toolwire.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
