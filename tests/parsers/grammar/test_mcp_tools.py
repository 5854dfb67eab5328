"""The tools of the reference MCP servers, which are started only to list them."""

import asyncio
import itertools
import os

import pytest
from mcp import Client, StdioServerParameters

from tests.kit.server import BIN
from tests.parsers.grammar.kit import FORMATS, Grammar, fits
from toolwire.parsers.schema.walk import resolve

pytestmark = pytest.mark.compat

UVX = [str(BIN / "uv"), "tool", "run", "--quiet"]
NPX = ["npx", "--yes", "--ignore-scripts", "--loglevel=error"]
SERVERS = [
    [*UVX, "mcp-server-git==2026.10.19"],
    [*UVX, "mcp-server-time==2026.10.19"],
    [*NPX, "@modelcontextprotocol/server-filesystem@2026.8.31", "."],
    [*NPX, "@modelcontextprotocol/server-memory@2026.8.31"],
    [*NPX, "@modelcontextprotocol/server-sequential-thinking@2026.8.31"],
]


@pytest.fixture(scope="module")
def schemas(tmp_path_factory):
    async def listed(command, *args):
        folder = tmp_path_factory.mktemp("mcp")
        server = StdioServerParameters(command=command, args=args, env=dict(os.environ), cwd=folder)
        async with Client(server, read_timeout_seconds=300) as client:
            return (await client.list_tools()).tools

    tools = [tool for command in SERVERS for tool in asyncio.run(listed(*command))]
    assert len(tools) > 30
    return {tool.name: tool.input_schema for tool in tools}


def sample(schema, root, full):
    """A value with every optional key and the first of each choice, or with none and the last."""
    pick = 0 if full else -1
    if "$ref" in schema:
        return sample(resolve(root, schema["$ref"]), root, full)
    if "anyOf" in schema:
        return sample(schema["anyOf"][pick], root, full)
    if "enum" in schema:
        return schema["enum"][pick]
    kind = schema["type"] if isinstance(schema["type"], str) else schema["type"][pick]
    if kind == "array":
        return [sample(schema["items"], root, full)] * (2 if full else schema.get("minItems", 0))
    if kind == "object":
        properties = schema.get("properties", {})
        keys = properties if full else schema.get("required", [])
        return {key: sample(properties[key], root, full) for key in keys}
    plain = {"string": ' a "b"\n\\ </é>\n', "integer": 12, "number": 2.5, "boolean": full}
    return plain.get(kind)


@pytest.mark.parametrize("family", FORMATS)
def test_valid_calls_are_admitted_and_walks_are_valid(schemas, family):
    free, forced = Grammar(family, schemas), Grammar(family, schemas, must_call=True)
    for name, schema in schemas.items():
        for given in sample(schema, schema, full=True), sample(schema, schema, full=False):
            assert fits(given, schema), name
            assert free.accepts_call(name, given), name
            assert free.valid_calls(free.write((name, given))) == [(name, given)]
    demanding = [name for name, schema in schemas.items() if schema.get("required")]
    assert len(demanding) > 20
    assert not [name for name in demanding if forced.accepts_call(name, {})]
    outputs = list(itertools.islice(filter(None, map(forced.walk, range(60))), 10))
    assert len(outputs) == 10
    assert all(forced.valid_calls(text) for text in outputs)
