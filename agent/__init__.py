"""Tools, and a loop that lets a model behind any OpenAI-compatible URL use them."""

from toolwire.agent.adapters import AnthropicTools, LangChainTools, OpenAITools
from toolwire.agent.agent import Agent
from toolwire.agent.builtins import builtin_tools
from toolwire.agent.calls import ToolCall, ToolError, ToolResult
from toolwire.agent.images import ToolImage
from toolwire.agent.mcp_servers import connect_mcp
from toolwire.agent.registry import Registry
from toolwire.agent.run import Run, RunResult
from toolwire.agent.tool import Tool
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
