import asyncio
import enum
import functools
import subprocess
import sys
import threading
from typing import Annotated, Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from tests.agent.scripts import add, echo, execute
from toolwire.agent import Registry, ToolCall, ToolError, builtin_tools

TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["a", "b", "x"]), inner),
    max_leaves=6,
)


class Unit(enum.Enum):
    METRES = "m"
    FEET = "ft"


class Place(BaseModel):
    title: str
    floor: int = 0


def measure(
    place: Place,
    unit: Unit = Unit.METRES,
    side: Literal["in", "out"] = "in",
    schema: "Annotated[int, Field(ge=1)]" = 1,
    note: str | None = None,
):
    """Measure a place.

    Args:
        place: Where to go.
        schema: Which plan.
    """
    return {"place": place, "unit": unit.name, "floor": place.floor}


def test_a_definition_comes_from_the_signature_and_docstring():
    [definition] = Registry([measure]).definitions()
    function = definition["function"]
    properties = function["parameters"]["properties"]
    assert (function["name"], function["description"]) == ("measure", "Measure a place.")
    assert "strict" not in function
    assert function["parameters"]["required"] == ["place"]
    assert properties["place"]["description"] == "Where to go."
    assert properties["side"] == {"enum": ["in", "out"], "type": "string", "default": "in"}
    assert properties["schema"] == {
        "type": "integer",
        "minimum": 1,
        "default": 1,
        "description": "Which plan.",
    }
    assert function["parameters"]["$defs"]["Unit"]["enum"] == ["m", "ft"]


def test_arguments_arrive_as_their_types_and_results_leave_as_json():
    result = execute(Registry([measure]), "measure", place={"title": "hall"}, unit="ft")
    assert result.result == {"place": {"title": "hall", "floor": 0}, "unit": "FEET", "floor": 0}


def test_every_kind_of_callable_is_a_tool():
    class Doubler:
        async def __call__(self, n: int):
            return 2 * n

    async def mixed(first: int, /, second: int = Field(5, description="More."), **rest):
        return [first, second, rest]

    registry = Registry([mixed, functools.partial(add, b=10)])
    registry.register(Doubler(), name="double")
    assert execute(registry, "mixed", first=1, other=2).result == [1, 5, {"other": 2}]
    assert execute(registry, "add", a=1).result == 11
    assert execute(registry, "double", n=4).result == 8


def test_strict_definitions_close_every_object_and_null_means_the_default():
    registry = Registry([measure])
    function = registry.definitions(strict=True)[0]["function"]
    schema = function["parameters"]
    assert function["strict"] is True
    for part in (schema, schema["$defs"]["Place"]):
        assert part["additionalProperties"] is False
        assert part["required"] == list(part["properties"])
    arguments = dict.fromkeys(schema["properties"]) | {"place": {"title": "hall", "floor": 2}}
    jsonschema.validate(arguments, schema)
    assert execute(registry, "measure", **arguments).result["unit"] == "METRES"


def test_a_strict_definition_leaves_conditions_and_the_tools_own_schema_alone():
    condition = {"if": {"properties": {"text": {"const": "a"}}}, "then": {"maxProperties": 1}}
    (registry := Registry()).register(echo, parameters=TEXT | condition)
    strict = registry.definitions(strict=True)[0]["function"]["parameters"]
    assert strict == TEXT | condition | {"additionalProperties": False}
    assert registry.get("echo").parameters == TEXT | condition


def test_register_unregister_list_and_clear():
    registry = Registry()
    assert registry.register(add) is add
    registry.register(add, name="plus", strict=True)
    assert [(tool.name, tool.strict) for tool in registry.list()] == [
        ("add", False),
        ("plus", True),
    ]
    registry.unregister("add")
    assert execute(registry, "add", a=1, b=2).error.code == "unknown_tool"
    assert execute(registry, "plus", a=1, b=2).result == 3
    registry.clear()
    assert registry.list() == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "already registered"),
        ({"name": "two words"}, "letters, digits"),
        ({"version": "new"}, "a version is like"),
        ({"name": "other", "parameters": {"type": "thing"}}, "not a JSON Schema"),
    ],
)
def test_a_bad_registration_names_its_cause(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Registry([add]).register(add, **settings)


def test_selection_mixes_names_and_versions():
    registry = Registry([add])
    for version in ("1.9", "1.10", "1.2"):
        registry.register(lambda v=version: v, name="which", version=version)
    assert execute(registry, "which").result == "1.10"
    assert [tool.version for tool in registry.select()] == ["1", "1.10"]
    assert execute(registry.select(["add", "which@1.2"]), "which").result == "1.2"
    assert execute(registry.select([("which", "1.9")]), "which").result == "1.9"
    with pytest.raises(LookupError, match="no version 3"):
        registry.select(["which@3"])
    with pytest.raises(ValueError, match="two versions"):
        registry.select(["which", "which@1.2"])
    registry.unregister("which", "1.10")
    assert execute(registry, "which").result == "1.9"


@pytest.mark.parametrize(
    ("call", "code", "cause"),
    [
        (ToolCall("ad"), "unknown_tool", "Did you mean add?"),
        (ToolCall("add", {"a": 1}), "invalid_arguments", "b: Field required"),
        (ToolCall("add", {"a": 1, "b": "x"}), "invalid_arguments", "b: Input should be"),
        (ToolCall("add", {"a": 1, "b": 2, "c": 3}), "invalid_arguments", "add takes a, b"),
        (ToolCall("add", '{"a": 1,'), "invalid_arguments", 'JSON object, not: {"a": 1,'),
        (ToolCall("shout", {"text": 3}), "invalid_arguments", "text: 3 is not of type"),
    ],
)
def test_a_bad_call_gives_an_error_to_act_on(call, code, cause):
    registry = Registry([add])
    registry.register(echo, name="shout", parameters=TEXT)
    result = registry.execute(call)
    assert (result.success, result.error.code) == (False, code)
    assert cause in result.error.message


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": "str"}, "a", 1),
        ({"type": "string", "nullable": True}, None, 1),
        ({"pattern": r"^\p{L}+$"}, "é", "é\n"),
        ({"multipleOf": 0.1}, 0.3, 0.35),
        ({"type": "number"}, 1.5, float("nan")),
    ],
)
def test_arguments_are_checked_as_the_server_checks_them(schema, good, bad):
    registry = Registry()
    parameters = {"properties": {"a": schema}, "required": ["a"]}
    registry.register(lambda a: [a], name="same", parameters=parameters)
    assert execute(registry, "same", a=good).result == [good]
    assert execute(registry, "same", a=bad).error.code == "invalid_arguments"


def test_every_problem_is_named_at_once():
    registry = Registry()
    parameters = {"properties": dict.fromkeys("ab", TEXT), "required": [*"cd"]}
    registry.register(echo, name="wide", parameters=parameters)
    message = execute(registry, "wide", a={"text": 1}, b={"text": 2}).error.message
    assert all(part in message for part in ("a.text: 1", "b.text: 2", "'c' is a", "'d' is a"))


@pytest.mark.parametrize(
    "error",
    [KeyError("k"), SystemExit(3), StopIteration(), TimeoutError(), asyncio.CancelledError()],
)
def test_an_exception_is_a_result(error):
    def fail():
        raise error

    result = execute(Registry([fail]), "fail")
    assert result.error.code == "tool_error"
    assert type(error).__name__ in result.error.message


def test_a_tool_chooses_its_own_code():
    def refuse():
        raise ToolError("sold_out", "Try tomorrow.")

    content = execute(Registry([refuse]), "refuse").content
    assert content == '{"error": {"code": "sold_out", "message": "Try tomorrow."}}'


def test_blocking_and_async_tools_time_out():
    release = threading.Event()

    async def wait():
        await asyncio.Event().wait()

    registry = Registry()
    registry.register(lambda: release.wait(), name="block", timeout=0.05)
    registry.register(wait, timeout=0.05)
    assert [execute(registry, name).error.code for name in ("block", "wait")] == ["timeout"] * 2
    release.set()


def test_calls_and_results_carry_their_times():
    call = ToolCall("add", {"a": 1, "b": 2})
    result = Registry([add]).execute(call)
    assert result.tool_call_id == call.id
    assert call.created_at <= result.started_at < result.ended_at


def test_any_value_that_a_tool_returns_can_be_sent():
    values = [float("nan"), {1}, b"\xff", "\udc80", ["\udc80"], object(), 10**5000]
    registry = Registry()
    registry.register(lambda index: values[index], name="odd")
    for index in range(len(values)):
        assert execute(registry, "odd", index=index).content.encode()


@given(st.sampled_from(["add", "calculator", "statistics", "random_number", ""]), JSON_VALUES)
def test_executing_never_raises(name, arguments):
    registry = Registry([add, *BUILT_IN])
    result = registry.execute(ToolCall(name, arguments))
    assert result.success or result.error.code in ("invalid_arguments", "unknown_tool")


BUILT_IN = builtin_tools().select(["calculator", "statistics", "random_number"])


def test_the_agent_imports_neither_torch_nor_the_server():
    code = (
        "import sys, toolwire.cli.agent.chat, toolwire.agent; toolwire.agent.builtin_tools();"
        "print({'torch', 'vllm', 'toolwire.server', 'toolwire.models'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
