"""xgrammar's compiled grammars are kept, within a bound."""

import json

import xgrammar

from toolwire.models.engines import client_grammars
from toolwire.models.engines.client_grammars import ClientGrammars

VOCABULARY = xgrammar.TokenizerInfo([*map(chr, range(32, 127)), "<stop>"], stop_token_ids=[95])


def regex(pattern):
    return json.dumps({"type": "structural_tag", "format": {"type": "regex", "pattern": pattern}})


def test_old_grammars_make_way_and_a_known_one_outlives_its_compiler(monkeypatch):
    monkeypatch.setattr(client_grammars, "CACHE_BYTES", 20_000)
    monkeypatch.setattr(client_grammars, "_CHARACTERS_PER_COMPILER", 100)
    grammars = ClientGrammars(VOCABULARY)
    for number in range(100):
        assert grammars.matcher(regex(f"a{number}"), []).accept_string(f"a{number}")
        assert not grammars.matcher(regex("yes"), []).accept_string("no")
    assert [regex(each) in grammars for each in ("yes", "a99", "a0")] == [True, True, False]


def test_the_older_form_of_a_tag_is_taken():
    structure = {"begin": "<a>", "schema": {"type": "integer"}, "end": "</a>"}
    tag = json.dumps({"type": "structural_tag", "structures": [structure], "triggers": ["<a>"]})
    matcher = ClientGrammars(VOCABULARY).matcher(tag, [])
    assert (matcher.accept_string("See <a>1</a>"), matcher.accept_string("<a>x")) == (True, False)
