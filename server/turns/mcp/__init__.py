"""Run the tools of the MCP servers that a request names."""
