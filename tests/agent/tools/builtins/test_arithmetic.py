from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.scripts import execute
from toolwire.agent import builtin_tools

TOOLS = builtin_tools()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"operation": "add", "a": 2, "b": 3}, 5),
        ({"operation": "subtract", "num1": 2, "num2": 3.5}, -1.5),
        ({"operation": "multiply", "numbers": [2, 3, 4]}, 24),
        ({"operation": "divide", "data": [1, 4]}, 0.25),
        ({"operation": "add", "a": "2", "b": 0, "expression": None}, 2),
        ({"expression": " (1 + 2) * -3"}, -9),
        ({"expression": "2 * 3^2 + 7 % 4"}, 21),
        ({"expression": "6 × 7 ÷ 2"}, 21),
        ({"expression": "round(sqrt(2) * pi, 2)"}, 4.44),
        ({"expression": "2**100"}, 2**100),
    ],
)
def test_calculator(arguments, expected):
    assert execute(TOOLS, "calculator", **arguments).result == expected


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 / 0", "division by zero"),
        ("9**9**9", "too large"),
        ("10**2000 * 10**2000", "too large"),
        ("1e308 * 10", "too large"),
        ("round(5, -10**9)", "too large"),
        ("(-1) ** 0.5", "not a real number"),
        ("__import__('os')", "not arithmetic"),
        ("'a' * 3", "not arithmetic"),
        ("(1).real", "not arithmetic"),
        ("1+" * 600 + "1", "at most 1000"),
        ("2 +", "syntax"),
        ("", "give operation"),
    ],
)
def test_calculator_refusals(expression, cause):
    error = execute(TOOLS, "calculator", expression=expression).error
    assert error.code == "invalid_arguments"
    assert cause in error.message


@pytest.mark.parametrize("key", ["numbers", "data"])
def test_statistics(key):
    assert execute(TOOLS, "statistics", **{key: [2, 4, 4, 4, 5, 5, 7, 9]}).result == {
        "mean": 5,
        "median": 4.5,
        "mode": 4,
        "deviation": 2,
        "minimum": 2,
        "maximum": 9,
        "range": 7,
    }
    assert execute(TOOLS, "statistics", **{key: []}).error.code == "invalid_arguments"


def test_a_random_number_keeps_to_its_bounds():
    checked = Counter()

    @given(st.floats(-4, 4), st.floats(-4, 4), st.booleans(), st.booleans(), st.booleans())
    def check(low, high, integer, with_low, with_high):
        def fits(n):
            return (low < n or (with_low and low == n)) and (n < high or (with_high and n == high))

        bounds = {"min": low, "max": high, "include_min": with_low, "include_max": with_high}
        result = execute(TOOLS, "random_number", integer=integer, **bounds)
        if result.success:
            assert fits(result.result)
            assert isinstance(result.result, int) or not integer
        else:
            assert not any(map(fits, range(-4, 5) if integer else [low, high, (low + high) / 2]))
        checked[integer, result.success] += 1

    check()
    assert len(checked) == 4 and checked[True, True] + checked[False, True] >= 10, checked


def test_random_number_has_a_second_name():
    assert execute(TOOLS, "randomNumber", min=3, max=3).result == 3
    assert [tool.name for tool in TOOLS.select(["randomNumber"])] == ["randomNumber"]
