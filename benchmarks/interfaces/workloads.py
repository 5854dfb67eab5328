"""Each workload gives the costs of its requests without end. The first only warms the server."""

import itertools
import json
import random
import re
import uuid
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

from benchmarks.interfaces.bodies import CHAT, MESSAGES, RESPONSES, Interface
from benchmarks.interfaces.timing import Cost, timed
from benchmarks.speed import material
from benchmarks.speed.servers import Subject
from tests.kit.client import Json
from tests.kit.pictures import chat_part, screenshot, text_part

_QUICKLY = 16  # Tokens a step, where the reply's length is beside the point.
_screenshot = cache(screenshot)


class Workload(NamedTuple):
    label: str
    costs: Callable[[Subject], Iterator[Cost]]
    samples: int  # For each repeat.
    has_peers: bool = True


def _call(
    subject: Subject, interface: Interface, messages: list[Json], **more: object
) -> tuple[Cost, bytes]:
    """The wait is for the first word of the thought before a call."""
    output = material.model_output(subject.family, "read_file", {"path": "blue"})
    messages[-1]["content"] += subject.server.cue(output, per_step=_QUICKLY)
    body = interface.body(messages, material.tools()) | more
    return timed(subject, interface.path, body, "That", "blue")


def new_history(interface: Interface, files: int, subject: Subject) -> Iterator[Cost]:
    for seed in itertools.count():
        random.seed(seed)  # Every server gets the same code, under headings that are new.
        yield _call(subject, interface, material.history(files))[0]


def turns(interface: Interface, files: int, subject: Subject) -> Iterator[Cost]:
    random.seed(0)
    messages = material.history(files)
    while True:
        yield _call(subject, interface, messages)[0]
        call, result = material.history(1)[1:]
        call["tool_calls"][0]["id"] = result["tool_call_id"] = f"call{len(messages):05}"
        messages += call, result


def stored(earlier_turns: int, subject: Subject) -> Iterator[Cost]:
    """Each request brings only a call's result, and names the response before it."""
    messages, previous = material.history(earlier_turns), {}
    for result in messages[2::2]:
        result["content"] = result["content"][:1000]
    while True:
        cost, stream = _call(subject, RESPONSES, messages, store=True, **previous)
        if previous:
            yield cost
        response = json.loads(re.findall(rb"data: (\{.*)", stream)[-1])["response"]
        previous = {"previous_response_id": response["id"]}
        messages = [material.result(response["output"][-1]["call_id"], material.source_file(1000))]


def typed(keys: int, is_new: bool, subject: Subject, **bounds: str) -> Iterator[Cost]:
    """The wait is for the answer's last value. `bounds` are further keywords for its strings."""
    kinds = [({"type": "string", **bounds}, "plain"), ({"type": "integer"}, 7)]
    kinds += [({"enum": ["low", "high"]}, "low"), ({"type": "array", "items": kinds[1][0]}, [1])]
    while True:
        prefix = uuid.uuid4().hex[:4].translate(str.maketrans("0123456789", "ghijklmnop"))
        names = [f"{prefix if is_new else 'known'}_{number}" for number in range(keys - 1)]
        fields = dict(zip(names, itertools.cycle(kinds)))
        written = {name: fields[name][1] for name in names[:3]} | {"verdict": "blue"}
        schema = {
            "type": "object",
            "properties": {name: kind for name, (kind, _) in fields.items()}
            | {"verdict": kinds[0][0]},
            "required": list(written),
            "additionalProperties": False,
        }
        body = CHAT.body([{"role": "user", "content": subject.server.cue(json.dumps(written))}], [])
        body["chat_template_kwargs"] = {"enable_thinking": False}
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema},
        }
        yield timed(subject, CHAT.path, body, "blue", "[DONE]")[0]


def screenshots(earlier: int, new: int, subject: Subject) -> Iterator[Cost]:
    seeds = itertools.count(1000 * (earlier + new))
    cue = text_part(subject.server.cue("That page is blue.", per_step=_QUICKLY))

    def shown(count: int) -> Json:
        parts = [chat_part(_screenshot(seed=next(seeds))) for _ in range(count)]
        return {"role": "user", "content": [*parts, cue]}

    done = {"role": "assistant", "content": "Done."}
    history = [message for _ in range(earlier) for message in (shown(1), done)]
    while True:
        yield timed(subject, CHAT.path, CHAT.body([*history, shown(new)], []), "That", "blue")[0]


def _of(name: str, interface: Interface) -> list[Workload]:
    return [
        Workload(f"{name}: a short request", partial(new_history, interface, 0), 5),
        Workload(f"{name}: a turn on 100k tokens", partial(turns, interface, 100), 3),
        Workload(f"{name}: 100k tokens never seen", partial(new_history, interface, 100), 2),
    ]


TEXT = [
    *_of("Chat Completions", CHAT),
    *_of("Responses", RESPONSES),
    *_of("Messages", MESSAGES),
    Workload("Stored: a turn of a new conversation", partial(stored, 0), 3),
    Workload("Stored: a turn after 200", partial(stored, 200), 3),
    Workload("Typed answer: a known schema", partial(typed, 4, False), 1),
    Workload("Typed answer: a new schema of 4 keys", partial(typed, 4, True), 1),
    Workload("Typed answer: a new schema of 100 keys", partial(typed, 100, True), 1),
    Workload("Typed answer: a known pattern", partial(typed, 4, False, pattern="^[a-z]+$"), 1),
    # Its check runs in a process of its own, whose CPU time is not counted.
    Workload(
        "Typed answer: a pattern with a lookahead",
        partial(typed, 4, False, pattern="^(?!x)[a-z]+$"),
        1,
        has_peers=False,
    ),
]
IMAGES = [
    Workload("Images: one new screenshot", partial(screenshots, 0, 1), 2),
    Workload("Images: 20 earlier screenshots", partial(screenshots, 20, 0), 2),
    Workload("Images: 20 earlier and one new", partial(screenshots, 20, 1), 2),
]
