"""Schemathesis sends each route what its OpenAPI schema allows, and what it does not."""

import os
from collections import Counter

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.server.helpers import GENERATING, USER, wait_until
from toolwire.server.routes import dialects as routes
from toolwire.server.routes import listing

EXAMPLES = 100 if os.environ.get("HYPOTHESIS_PROFILE") == "thorough" else 8
ROUTES = [
    (method, f"/v1{route.path_format}")
    for router in (routes.router, listing.router)
    for route in router.routes
    if route.include_in_schema
    for method in sorted(route.methods)
]
VALID = dict(GENERATING.values())
GRAMMAR_FIELDS = ("response_format", "structured_outputs", "text", "output_config", "output_format")
GRAMMAR_FIELDS += ("tool_choice", "function_call")


@pytest.fixture(scope="module")
def schema(hermes):
    return schemathesis.openapi.from_url(f"{hermes.url}/openapi.json")


def check(hermes, case):
    """Returns the class of the status."""
    start = len(hermes.log())
    body, response = case.body, case.call(timeout=300)
    if response.status_code >= 500:
        # The scripted model ignores grammars, and the engine then fails its request.
        assert "the engine failed" in response.text
        wait_until(lambda: "grammar rejected" in hermes.log()[start:])
        assert any(field in body for field in GRAMMAR_FIELDS)
    elif response.status_code >= 400:
        assert response.json()["error"]["message"]
    return response.status_code // 100


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_no_request_is_a_server_error(hermes, schema, method, path):
    operation = schema[path][method]
    assert bool(list(operation.body)) == (method == "POST")
    cases = operation.as_strategy(GenerationMode.POSITIVE)
    if method == "POST":
        cases |= operation.as_strategy(GenerationMode.NEGATIVE)

    @settings(
        max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    @given(cases)
    def fuzz(case):
        if isinstance(case.body, dict) and case.body.get("ignore_eos"):
            case.body["ignore_eos"] = False  # The reply would fill the whole context.
        seen[check(hermes, case)] += 1
        if isinstance(case.body, dict) and path in VALID:
            # Few bodies are right in every field, so each field also goes into one that is.
            for name, value in case.body.items():
                body = VALID[path] | {"max_tokens": 8, name: value}
                seen[check(hermes, operation.Case(body=body))] += 1

    seen = Counter()
    fuzz()
    assert seen.total() >= (EXAMPLES if method == "POST" else 1), seen
    if path in VALID:
        assert seen[2] and seen[4], seen
    assert hermes.chat(messages=USER).finish == "stop"
    wait_until(lambda: not hermes.metric("toolwire_open_requests"))
