"""A calculator, statistics and random numbers."""

import ast
import functools
import math
import operator
import random
import statistics as stats
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, Field, FiniteFloat, WithJsonSchema
from pydantic.json_schema import SkipJsonSchema

from toolwire.agent.tools.calls import ToolError

MAX_EXPRESSION_CHARS = 1000
MAX_DIGITS = 3000

Number = Annotated[int | FiniteFloat, WithJsonSchema({"type": "number"})]
Absent = SkipJsonSchema[None]
Operation = Literal["add", "subtract", "multiply", "divide"]


def _spelt(*names: str) -> Any:
    """Only the first name is shown to the model."""
    return Field(validation_alias=AliasChoices(*names))


def _power(base: float, exponent: float) -> Any:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return base**exponent


def _round(value: float, digits: int | None = None) -> Any:
    if abs(digits or 0) > MAX_DIGITS:
        raise OverflowError
    return round(value, digits)


OPERATIONS = {"add": ast.Add, "subtract": ast.Sub, "multiply": ast.Mult, "divide": ast.Div}
OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
MATH = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "floor", "ceil")
FUNCTIONS: dict[str, Callable[..., Any]] = {name: getattr(math, name) for name in MATH}
FUNCTIONS |= {"abs": abs, "min": min, "max": max, "round": _round, "pow": _power}
CONSTANTS = {"pi": math.pi, "e": math.e}
SIGNS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-"})


def calculator(
    operation: Operation | Absent = None,
    a: Annotated[Number | Absent, _spelt("a", "num1")] = None,
    b: Annotated[Number | Absent, _spelt("b", "num2")] = None,
    expression: str | Absent = None,
    numbers: Annotated[SkipJsonSchema[list[Number] | None], _spelt("numbers", "data")] = None,
) -> float:
    """Do arithmetic. Give operation, a and b, or an expression."""
    operands = numbers or [value for value in (a, b) if value is not None]
    try:
        if expression:
            if len(expression) > MAX_EXPRESSION_CHARS:
                raise ValueError(f"an expression has at most {MAX_EXPRESSION_CHARS} characters")
            return _evaluate(ast.parse(expression.translate(SIGNS).strip(), mode="eval").body)
        if operation is None or len(operands) < 2:
            raise ValueError("give operation, a and b, or an expression")
        apply = OPERATORS[OPERATIONS[operation]]
        return functools.reduce(lambda x, y: _bounded(apply(x, y)), operands)
    except OverflowError:
        raise ToolError("invalid_arguments", "The result is too large.") from None
    except (ArithmeticError, ValueError, TypeError, SyntaxError, RecursionError) as error:
        raise ToolError("invalid_arguments", str(error)) from None


def _evaluate(node: ast.expr) -> float:
    match node:
        case ast.Constant(value) if type(value) in (int, float):
            return _bounded(value)
        case ast.Name(name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
            function, operands = OPERATORS[type(sign)], [operand]
        case ast.BinOp(left, sign, right) if type(sign) in OPERATORS:
            function, operands = OPERATORS[type(sign)], [left, right]
        case ast.Call(ast.Name(name), operands, []) if name in FUNCTIONS:
            function = FUNCTIONS[name]
        case _:
            allowed = ", ".join([*FUNCTIONS, *CONSTANTS])
            raise ValueError(f"{ast.unparse(node)} is not arithmetic. Use + - * / % ^, {allowed}")
    return _bounded(function(*map(_evaluate, operands)))


def _bounded(value: Any) -> float:
    if not isinstance(value, int | float):
        raise ValueError("the result is not a real number")
    if not abs(value) < 10**MAX_DIGITS:
        raise OverflowError
    return value


def statistics(
    numbers: Annotated[list[Number], Field(min_length=1), _spelt("numbers", "data")],
) -> dict[str, float]:
    """Mean, median, mode, deviation, minimum, maximum and range."""
    return {
        "mean": stats.mean(numbers),
        "median": stats.median(numbers),
        "mode": stats.mode(numbers),
        "deviation": stats.pstdev(numbers),
        "minimum": min(numbers),
        "maximum": max(numbers),
        "range": max(numbers) - min(numbers),
    }


def random_number(
    min: Number = 1,
    max: Number = 100,
    integer: bool = True,
    include_min: Annotated[bool, _spelt("include_min", "includeMin")] = True,
    include_max: Annotated[bool, _spelt("include_max", "includeMax")] = True,
) -> float:
    """Pick a random number."""
    if integer:
        first = math.ceil(min) if include_min else math.floor(min) + 1
        last = math.floor(max) if include_max else math.ceil(max) - 1
        if first <= last:
            return random.randint(first, last)
    else:
        low = min if include_min else math.nextafter(min, math.inf)
        high = max if include_max else math.nextafter(max, -math.inf)
        if low <= high:
            share = random.random()
            # Rounding can carry the sum past a bound.
            return sorted([low, low * (1 - share) + high * share, high])[1]
    kind = "integer" if integer else "number"
    raise ToolError("invalid_arguments", f"No {kind} lies between min={min} and max={max}.")
