"""Questions of the Berkeley Function Calling Leaderboard (BFCL), as OpenAI requests hold them.

The data is the work of the BFCL team at UC Berkeley, under the Apache 2.0 licence.
"""

import hashlib
import itertools
import json
import zipfile
from dataclasses import dataclass
from typing import Any

from tests.kit.downloads import wheel

Json = dict[str, Any]

BFCL_VERSION = "2026.3.23"
CATEGORIES = ("simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance")
JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


@dataclass(frozen=True)
class Question:
    id: str
    category: str
    messages: list[Json]
    functions: dict[str, Json]
    # The calls wanted, each a name and the accepted values per argument. Empty: no call is right.
    expected: list[tuple[str, Json]]


def load() -> list[Question]:
    questions = []
    with zipfile.ZipFile(wheel("bfcl-eval", BFCL_VERSION)) as archive:

        def rows(path: str) -> list[Json]:
            return [json.loads(row) for row in archive.read(f"bfcl_eval/data/{path}").splitlines()]

        for category in CATEGORIES:
            name = f"BFCL_v4_{category}.json"
            asked = rows(name)
            if category == "irrelevance":
                answers = {row["id"]: [] for row in asked}
            else:
                answers = {
                    row["id"]: row["ground_truth"] for row in rows(f"possible_answer/{name}")
                }
            questions += [convert(row, category, answers[row["id"]]) for row in asked]
    return questions


def convert(row: Json, category: str, answer: list[Json]) -> Question:
    (messages,) = row["question"]
    functions = {}
    for function in row["function"]:
        name = openai_name(function["name"])
        functions[name] = function | {"name": name, "parameters": schema(function["parameters"])}
    expected = [(openai_name(name), values) for call in answer for name, values in call.items()]
    return Question(row["id"], category, messages, functions, expected)


def openai_name(name: str) -> str:
    """OpenAI allows no dot in a tool's name, so BFCL sends an underscore there too."""
    return name.replace(".", "_")


def schema(described: Json) -> Json:
    """JSON Schema from BFCL's dialect, which has Python's type names and an `optional` keyword."""
    converted = {key: value for key, value in described.items() if key != "optional"}
    if described["type"] == "any":
        del converted["type"]
    else:
        converted["type"] = JSON_TYPES.get(described["type"], described["type"])
    if "items" in described:
        converted["items"] = schema(described["items"])
    if "properties" in described:
        converted["properties"] = {key: schema(sub) for key, sub in described["properties"].items()}
    return converted


def sample(questions: list[Question], count: int, seed: int) -> list[Question]:
    """Draw from each category in turn. A larger sample begins with the smaller one."""
    if count > len(questions):
        raise ValueError(f"cannot draw {count} of {len(questions)} questions")
    # A hash, because `random` may shuffle differently in another Python version.
    shuffled = sorted(questions, key=lambda q: hashlib.sha256(f"{seed}:{q.id}".encode()).digest())
    piles = [[q for q in shuffled if q.category == category] for category in CATEGORIES]
    return [q for turn in itertools.zip_longest(*piles) for q in turn if q][:count]
