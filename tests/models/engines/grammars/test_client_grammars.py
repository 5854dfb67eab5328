"""xgrammar compiles and runs a client's grammar apart from the engine, within bounds."""

import json
import sys
import threading

import pytest
import xgrammar

from toolwire.models.engines.grammars.client_grammars import ClientGrammars
from toolwire.parsers.masks.work import GrammarError, allows, finish

TOKENS = [*map(chr, range(32, 127)), "<stop>"]
STOP = TOKENS.index("<stop>")


@pytest.fixture(scope="module")
def grammars():
    vocabulary = xgrammar.TokenizerInfo(TOKENS, stop_token_ids=[STOP])
    return ClientGrammars(vocabulary, limit=20_000, working_bytes=200 << 20)


def regex(pattern):
    return json.dumps({"type": "structural_tag", "format": {"type": "regex", "pattern": pattern}})


def ids(text):
    return [*map(TOKENS.index, text)]


def accepts(grammars, tag, text, key=""):
    return all(map(grammars.matcher(tag, [], key).result().accept_token, [*ids(text), STOP]))


def test_a_keys_old_grammars_make_way_and_anothers_stay(grammars):
    assert not accepts(grammars, regex("yes"), "no", "quiet")
    assert all(accepts(grammars, regex(f"a{n}"), f"a{n}", "busy") for n in range(50))
    asked = ("quiet", "yes"), ("busy", "a49"), ("busy", "a0"), ("busy", "yes")
    assert [(key, regex(text)) in grammars._kept for key, text in asked] == [1, 1, 0, 0]


def test_the_older_form_of_a_tag_is_taken(grammars):
    structure = {"begin": "<a>", "schema": {"type": "integer"}, "end": "</a>"}
    tag = json.dumps({"type": "structural_tag", "structures": [structure], "triggers": ["<a>"]})
    assert accepts(grammars, tag, "See <a>1</a>") and not accepts(grammars, tag, "<a>x</a>")


def test_drafts_have_their_masks_and_leave_no_trace(grammars):
    matcher = grammars.matcher(regex("a(bc|d)"), [], "").result()

    def allowed(drafts):
        masks = finish(matcher.masks(drafts))
        return ["".join(t for n, t in enumerate(TOKENS) if allows(mask, n)) for mask in masks]

    assert allowed([*ids("abc"), STOP, 0]) == ["a", "bd", "c", "<stop>"]
    assert [*map(matcher.accept_token, ids("xad"))] == [False, True, True]
    assert allowed([-1]) == ["<stop>"]
    assert matcher.accept_token(STOP) and matcher.is_terminated()


def test_a_grammar_that_cannot_be_compiled_is_an_error_that_says_why(grammars):
    with pytest.raises(GrammarError, match="parenthes"):
        grammars.matcher(regex("(a"), [], "").result()


HUGE = regex("|".join(f"{n}[a-z]{{0,99}}{n}" for n in range(50_000)))


def test_a_compile_ends_with_its_request_and_delays_no_other_key(grammars):
    left = threading.Event()
    assert accepts(grammars, regex("known"), "known", "quiet")
    slow = grammars.matcher(HUGE, [], "busy", left.is_set)
    assert accepts(grammars, regex("known"), "known", "quiet") and not slow.done()
    left.set()
    assert isinstance(slow.exception(), GrammarError)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux bounds a process's data")
def test_a_huge_grammar_fails_alone(grammars):
    with pytest.raises(GrammarError, match="in 200 MiB"):
        grammars.matcher(HUGE, [], "").result()


def test_a_matcher_begins_after_what_was_written_before(grammars):
    for rest, fits in ("c", True), ("abc", False):
        matcher = grammars.matcher(regex("abc"), [], "", written=ids("ab")).result()
        assert allows(finish(matcher.masks())[0], ids(rest)[0]) == fits
