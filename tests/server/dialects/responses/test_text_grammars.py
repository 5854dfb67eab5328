"""A custom tool's grammar holds for its text, however a family escapes that text."""

import functools
import json
import re

import pytest
import xgrammar
from hypothesis import given
from hypothesis import strategies as st

from tests.kit.engines import also_on_vllm
from tests.parsers.grammar.kit import FORMATS, NOTATIONS, Grammar, arguments
from tests.server.dialects.kit import call, post, respond
from tests.server.dialects.responses.kit import PATCH, PATCH_GRAMMAR, custom
from toolwire.parsers.grammar.values.embedded import KEYWORD, TextGrammar

PATTERNS = [
    r'a["\\]{1,3}b?',
    r"[^\n\]]*\n[\t-]+",
    r"(ä|😀|')+\x01?",
    r"[\s\S]?\^\d{2,}",
    r"[^a-b\x01]+a",
    r"(a?b*)*1{0,20}",
]


def enforcing(family, grammar):
    text = {"type": "string", KEYWORD: TextGrammar(str(grammar))}
    schema = arguments(["input"], input=text) | {"additionalProperties": False}
    return Grammar(family, {"edit": schema}, must_call=True)


@functools.cache
def for_pattern(family, pattern):
    return enforcing(family, xgrammar.Grammar.from_regex(pattern))


@pytest.mark.parametrize("family", FORMATS)
def test_a_patch_is_enforced_in_every_family(family):
    grammar = enforcing(family, xgrammar.Grammar.from_lark(PATCH_GRAMMAR))
    assert grammar.accepts_call("edit", {"input": PATCH})
    assert grammar.accepts_call("edit", {"input": PATCH.rstrip()})
    assert not grammar.accepts_call("edit", {"input": PATCH.replace("\n-x", "\nx")})
    assert not grammar.accepts_call("edit", {"input": PATCH.removesuffix("*** End Patch\n")})


@pytest.mark.parametrize("family", NOTATIONS)
@given(st.data())
def test_a_text_is_admitted_exactly_if_it_matches(family, data):
    pattern, alphabet = data.draw(st.sampled_from(PATTERNS)), "ab\"'\\\n\t-]^1ä😀\x01"
    matching = st.from_regex(pattern, fullmatch=True, alphabet=alphabet)
    text = data.draw(matching | st.text(alphabet, max_size=4))
    admitted = for_pattern(family, pattern).accepts_call("edit", {"input": text})
    assert admitted == bool(re.fullmatch(pattern, text))


def test_json_may_escape_what_is_not_ascii():
    written = json.dumps({"name": "edit", "arguments": {"input": PATCH}})
    grammar = enforcing("hermes", xgrammar.Grammar.from_lark(PATCH_GRAMMAR))
    assert grammar.accepts(f"<tool_call>\n{written}\n</tool_call>")


@pytest.mark.parametrize(
    ("tool", "allowed"),
    [
        (custom(PATCH_GRAMMAR), PATCH),
        (custom(r"\d+ \w+", "regex"), "12 cats"),
        (custom('start: "(" start* ")"\n%ignore " "'), "( () )"),
    ],
)
@also_on_vllm
def test_the_server_enforces_a_grammar(hermes, tool, allowed):
    response = respond(
        hermes, True, input=hermes.cue(call("apply_patch", input=allowed)), tools=[tool]
    )
    assert response["output"][0]["input"] == allowed
    body = {"input": hermes.cue(call("apply_patch", input="Anything.")), "tools": [tool]}
    assert hermes.send("POST", "/v1/responses", body).status >= 400


@pytest.mark.parametrize(
    "definition", ["start: undefined", 'start: a "x"\na[lazy]: /.*end/', "\ud800"]
)
def test_a_grammar_that_cannot_be_enforced_is_refused(hermes, definition):
    body = {"input": "Hi.", "tools": [custom(definition)]}
    message = post(hermes, "/v1/responses", body, 400)["error"]["message"]
    assert message.startswith("the grammar of the tool 'apply_patch' cannot be enforced: ")
