import pytest
import regress
from hypothesis import given
from hypothesis import strategies as st

from toolwire.parsers.schema.checker import matcher
from toolwire.parsers.schema.ecma import quick_match

ZOD_EMAIL = (
    r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]"
    r"@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("^a$", "a", "a\n"),
        (r"^\d\w$", "1a", "٣é"),
        (r"a\b", "aé", "ab"),
        (r"^\p{L}+$", "été", "1"),
        ("^.$", "😀", "\r"),
        (r"^\s[\S]$", "\ufeffa", " \u2003"),
        (r"^\ud83d\ude00[\u00e0-\u{ff}]$", "😀é", "😀e"),
        (r"^[^\ud800-\udfff]$", "a", ""),
        (r"^[^]a[]?\cJ[\b]$", "\na\n\b", "a\n\b"),
        (r"^[\w-.]\_\@{a}]$", "-_@{a}]", ",_@{a}]"),
        (r"(?i)\A(?P<x>a){,2}\Z", "aA", "aaa"),
        (ZOD_EMAIL, "a.b@example.com", "a..b@example.com"),
        (r"^(?=.*\d)(?=.*[A-Z]).{4,}$", "abC1", "abc1"),
    ],
)
def test_both_engines_read_a_pattern_alike(pattern, good, bad):
    assert (quick_match(pattern, good), quick_match(pattern, bad)) == (True, False)
    backtracking = f"{pattern}(?<!never)"
    assert quick_match(backtracking, good) is None
    assert (matcher(backtracking)(good), matcher(backtracking)(bad)) == (True, False)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [("^[a-z]{99000}$", "a"), (r"^\p{L}{900}$", "a"), ("a" * 1001, "a"), ("[ab]{900}c", "a" * 900)],
    ids=range(4),
)
def test_a_quick_match_declines_what_is_large(pattern, text):
    assert quick_match(pattern, text) is None


ATOMS = [*"abé😀.", r"\d", r"\W", r"\s", r"\S", r"\.", r"\u00e9", r"\p{Lu}", "[^]", "[]"]
ATOMS += [r"[^a\s]", r"[\S\n]", "[a-é]", r"[\d-]", "[[a]", "[a&&b]", r"[\^\]]", r"[^\D]"]
PARTS = st.recursive(
    st.sampled_from([*ATOMS, "^", "$", r"\b", r"\B"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            ["{}{}", "{}|{}", "({})*{}", "(?:{}){{1,2}}{}", "(?={}){}", "^(?!{}){}", "^(?={})({})"]
        ),
        inner,
        inner,
    ),
    max_leaves=6,
)


@given(
    PARTS, st.lists(st.text("abA1é😀.-&[^ \n\r\u2028\ufeff", max_size=4), min_size=8, max_size=8)
)
def test_a_pattern_means_what_it_means_to_an_ecma_engine(pattern, texts):
    theirs, ours = regress.Regex(pattern, "u"), matcher(pattern)
    assert [ours(text) for text in texts] == [theirs.find(text) is not None for text in texts]
