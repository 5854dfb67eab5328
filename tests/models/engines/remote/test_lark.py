"""Our reading of Lark and of regular expressions, against xgrammar's and Python's."""

import itertools
import re

import pytest
import xgrammar
from hypothesis import given
from hypothesis import strategies as st

from tests.server.dialects.responses.kit import PATCH_GRAMMAR
from toolwire.models.engines.grammars import converting
from toolwire.models.engines.remote.grammars.lark import _COMMON
from toolwire.models.engines.remote.grammars.reading import to_ebnf
from toolwire.parsers.grammar.values.embedded import TextGrammar

VOCABULARY = xgrammar.TokenizerInfo([])


def admitted(grammar, texts):
    compiled = xgrammar.GrammarCompiler(VOCABULARY, max_threads=1).compile_grammar(grammar)
    matcher, found = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True), []
    for text in texts:
        matcher.reset()
        found += [text] * (matcher.accept_string(text) and matcher.is_terminated())
    return found


def ours(syntax, source):
    TextGrammar(ebnf := to_ebnf(syntax, source))
    return xgrammar.Grammar.from_ebnf(ebnf)


def words(letters, most):
    return ["".join(w) for n in range(most + 1) for w in itertools.product(letters, repeat=n)]


def nested(atoms, counts):
    return st.recursive(
        st.sampled_from(atoms),
        lambda inner: st.one_of(
            st.builds("({}|{})".format, inner, inner),
            st.builds("({})({})".format, inner, inner),
            st.builds("({}){}".format, inner, st.sampled_from(counts)),
        ),
        max_leaves=6,
    )


@given(
    nested(
        ["a", "B", "", ".", r"\n", "[^a]", r"[\d\s]", r"\W", "(?i:[ab])", "é"],
        ["?", "*", "+", "+?", "{2}", "{1,2}", "{2,}"],
    )
)
def test_a_pattern_admits_what_python_matches(pattern):
    texts = words("aB1\né", 3)
    wanted = [text for text in texts if re.fullmatch(pattern, text, re.DOTALL | re.ASCII)]
    assert admitted(ours("regex", f"^{pattern}$"), texts) == wanted


@given(
    nested(
        ['"a"', '"b"i', '"a".."b"', "/.+/", "/a./s", '["a"]', "T", "my-rule", '"\\n"'],
        ["?", "*", "+", "~2", "~1..2", "{2,}", "{,2}"],
    ),
    st.sampled_from(["", '%ignore " "']),
)
def test_a_grammar_admits_what_xgrammars_reading_does(body, ignore):
    source = f'?start: {body} // Note\nT: "a" "B"+\nmy-rule: "a" my-rule -> x\n  | "B"\n{ignore}'
    texts = words("aB \n", 4)
    assert admitted(ours("lark", source), texts) == admitted(
        xgrammar.Grammar.from_lark(source), texts
    )


@pytest.mark.parametrize("name", _COMMON)
def test_the_common_terminals_are_xgrammars(name):
    source = f"start: X\n%import common.{name} -> X"
    texts = [*words("1.e-F_", 4), *words('"\\a\n', 4), *words(" \t\r\n#", 2), *words("/*a", 5)]
    assert admitted(ours("lark", source), texts) == admitted(
        xgrammar.Grammar.from_lark(source), texts
    )


@pytest.mark.parametrize("pattern", [r"\Aa", r"a\z", "[[:alpha:]]", "[a-z&&[^b]]"])
@pytest.mark.parametrize(("syntax", "form"), [("regex", "{}"), ("lark", "start: /{}/")])
def test_what_xgrammar_would_take_for_letters_is_refused(pattern, syntax, form):
    with pytest.raises(ValueError, match="is not supported in a pattern"):
        converting.to_ebnf(syntax, form.format(pattern))
    assert converting.to_ebnf(syntax, form.format(r"\\z[&[:]\d"))


def test_a_patch_is_held_to_its_grammar():
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n+x\n*** End Patch"
    assert admitted(ours("lark", PATCH_GRAMMAR), [patch, patch.replace("+", "")]) == [patch]


@pytest.mark.parametrize(
    ("syntax", "source", "cause"),
    [
        ("lark", "start: missing", "'missing' is not defined"),
        ("lark", 'start: ("a"', "out of place"),
        ("lark", 'start: "a"\nstart: "b"', "defined twice"),
        ("lark", 'start: %json {"type": "object"}', "'%json' is out of place in plain Lark"),
        ("lark", "%import os.path", "'os'"),
        ("lark", "start: " + "(" * 5000, "nests too deeply"),
        ("regex", r"(a)\1", "refers back"),
        ("regex", "a^b", "anchor"),
        ("regex", "[[:alpha:]]", "combines classes"),
        ("regex", "(a", "missing )"),
    ],
    ids=range(10),
)
def test_what_cannot_be_a_tools_grammar_is_named(syntax, source, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        ours(syntax, source)
