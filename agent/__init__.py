"""Tools, and a loop that lets a model behind any OpenAI-compatible URL use them."""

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
