"""Tools as pydantic, zod and MCP servers describe them, each with calls that fit."""

import datetime
import enum
import uuid
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from tests.parsers.grammar.kit import arguments

STRING, INTEGER, BOOLEAN = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


class Unit(enum.StrEnum):
    METRIC = "metric"
    IMPERIAL = "imperial"


class Circle(BaseModel):
    kind: Literal["circle"]
    radius: Annotated[float, Field(gt=0)]


class Group(BaseModel):
    kind: Literal["group"]
    members: list[Annotated["Circle | Group", Field(discriminator="kind")]] = []


class Drawing(BaseModel):
    figure: Circle | Group
    unit: Unit = Unit.METRIC
    origin: tuple[int, int] | None = None
    opacity: Annotated[float, Field(ge=0, le=1)] = 1
    labels: dict[str, int] = {}


class Booking(BaseModel):
    day: datetime.date
    guest: uuid.UUID
    seats: Annotated[int, Field(ge=1, le=12)]
    code: Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3}$")]
    paid: bool = False
    arrival: datetime.datetime | None = None


class Tree(BaseModel):
    size: int
    children: list["Tree"] = []


TOOLS = {
    "draw": Drawing.model_json_schema(),
    "book.table": Booking.model_json_schema(),
    "tree": Tree.model_json_schema(),
    "edit-file": {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "additionalProperties": False,
        **arguments(
            ["path", "edits"],
            path=STRING,
            edits={
                "type": "array",
                "minItems": 1,
                "items": arguments(["old"], old=STRING, new=STRING),
            },
            dryRun={"type": "boolean", "default": False},
        ),
    },
    "edit": arguments(
        ["query"],
        query=STRING,
        page={"type": "integer", "exclusiveMinimum": 0, "maximum": 9007199254740991},
        state={"type": ["string", "null"], "enum": ["open", "in review", None]},
        near={"type": "number", "minimum": -90, "maximum": 90},
        same={"$ref": "#/properties/page"},
        filter={"type": "object"},
        **{"-i": BOOLEAN, "from": INTEGER},
    ),
    "set_counters": {**arguments(["group"], group=STRING), "additionalProperties": INTEGER},
    "now": arguments(),
}

_GUEST = "123e4567-e89b-12d3-a456-426614174000"
_CIRCLE = {"kind": "circle", "radius": 0.5}
CALLS = [
    ("draw", {"opacity": 1e-05, "figure": _CIRCLE, "origin": [-3, 0], "labels": {"a b": 1}}),
    (
        "draw",
        {"figure": {"members": [{"kind": "group"}, _CIRCLE], "kind": "group"}, "origin": None},
    ),
    (
        "book.table",
        {
            "day": "2031-02-28",
            "guest": _GUEST,
            "arrival": "2031-02-28T19:30:00+01:00",
            "seats": 12,
            "code": "AB-120",
            "paid": False,
        },
    ),
    ("tree", {"children": [{"size": 1, "children": [{"size": -2}]}], "size": 0}),
    ("edit-file", {"edits": [{"new": "", "old": "\n  x = 'é'\\\n"}], "dryRun": True, "path": "a"}),
    ("edit", {"-i": True, "query": "42", "state": None, "near": -89.99, "same": 7, "from": 3}),
    ("edit", {"filter": {"": [1, {"a:b": None}], "1": "x"}, "query": "", "state": "in review"}),
    ("set_counters", {"g": 1, "group": "g", "groups": 2, "my key": 3, "xml:id": 4}),
    ("now", {}),
]
