"""The names that a release offered still work. Additions are fine, and defaults may change."""

import inspect
import json

import pytest

from tests.release import surface
from toolwire.parsers import format_names

CHAT = {"messages": [{"role": "user", "content": "Hi."}], "max_tokens": 1}
BODIES = {
    "/chat/completions": CHAT,
    "/completions": {"prompt": "Hi.", "max_tokens": 1},
    "/detokenize": {"tokens": [1]},
    "/messages": CHAT,
    "/messages/count_tokens": {"messages": CHAT["messages"]},
    "/responses": {"input": "Hi.", "max_output_tokens": 16},
    "/tokenize": {"prompt": "Hi."},
}


def test_routes(released, hermes):
    def status(method, route):
        path = route.replace("{name:path}", "any").replace("{operation}", "any")
        if "{response_id}" in path:
            stored = json.load(hermes.send("POST", "/v1/responses", BODIES["/responses"]))
            path = path.replace("{response_id}", stored["id"])
        body = BODIES.get(path.removeprefix("/v1")) if method == "POST" else None
        with hermes.send(method, path, body) as response:
            return response.status

    # The 404, in place of a 405, tells a client to do the operation itself.
    expected = {route: 404 if "{operation}" in route else 200 for route in released["routes"]}
    assert {route: status(*route.split()) for route in expected} == expected


def test_metrics(released, hermes):
    today = surface.metrics(hermes.send("GET", "/metrics").read().decode())
    for name, then in released["metrics"].items():
        now = today[name]
        assert (now["type"], now["labels"].keys()) == (then["type"], then["labels"].keys()), name
        for label, values in then["labels"].items():
            assert set(values) <= set(now["labels"][label]), name


def test_flags(released):
    parsers = surface.commands()
    for command, flags in released["commands"].items():
        today = surface.flags(parsers[command])
        assert flags
        for flag, then in flags.items():
            now, place = today[flag], f"{command} {flag}"
            assert now["takes"] == then["takes"], place
            if now["choices"]:
                assert then["choices"] and set(then["choices"]) <= set(now["choices"]), place
        assert required(today) <= required(flags), command


def required(flags):
    return {flag for flag, facts in flags.items() if facts["required"]}


def test_python_names(released):
    today = surface.python_names()
    assert released["python"].keys() <= today.keys()
    callables = {name: then for name, then in released["python"].items() if then}
    assert len(callables) > 50
    assert [name for name, then in callables.items() if not accepts(today[name], then)] == []


def accepts(now, then):
    """Whether every call that fitted `then` fits `now`, and means the same."""
    if now is None or now.startswith("async") != then.startswith("async"):
        return False
    new, old = (
        inspect.signature(eval(f"lambda {text.removeprefix('async ')[1:-1]}: None")).parameters
        for text in (now, then)
    )
    for place, was in enumerate(old.values()):
        if was.kind in (was.VAR_POSITIONAL, was.VAR_KEYWORD):
            kept = any(item.kind == was.kind for item in new.values())
        else:
            item = new.get(was.name)
            kept = (
                item is not None
                and item.kind in (was.kind, was.POSITIONAL_OR_KEYWORD)
                and (was.kind == was.KEYWORD_ONLY or list(new).index(was.name) == place)
                and (was.default is was.empty or item.default is not item.empty)
            )
        if not kept:
            return False
    return all(
        item.default is not item.empty or item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD)
        for name, item in new.items()
        if name not in old
    )


@pytest.mark.parametrize(
    ("now", "is_accepted"),
    [
        ("(a, b=1, *, c=2, **more)", True),
        ("(a=0, b=1, c=2, d=3, **options)", True),
        ("(b, a, *, c=2, **more)", False),
        ("(a, d=0, b=1, *, c=2, **more)", False),
        ("(a, *, b=1, c=2, **more)", False),
        ("(a, /, b=1, *, c=2, **more)", False),
        ("(a, b=0, *, c=2, **more)", True),
        ("(a, b=1, *, c, **more)", False),
        ("(a, b=1, *, c=2, d, **more)", False),
        ("(a, b=1, *, c=2)", False),
        ("async (a, b=1, *, c=2, **more)", False),
    ],
)
def test_a_changed_signature_is_noticed(now, is_accepted):
    assert accepts(now, "(a, b=1, *, c=2, **more)") == is_accepted


def test_options(released):
    today = surface.options()
    for owner, keywords in released["options"].items():
        assert set(keywords) <= set(today[owner])


def test_format_names(released):
    assert set(released["format names"]) <= set(format_names())
