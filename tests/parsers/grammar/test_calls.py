"""Each family's grammar admits its valid calls, and no others."""

import functools
import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit import cases
from tests.parsers import families
from tests.parsers.grammar.kit import FORMATS, Grammar, arguments, markers, thinking
from tests.parsers.grammar.schemas import CALLS, STRING, TOOLS
from tests.parsers.helpers import ends_early
from toolwire.parsers import Call, build_format, write_calls
from toolwire.parsers.grammar.rules import MAX_WHITESPACE

every_format = pytest.mark.parametrize("family", FORMATS)
# The slowest tests come in pairs that share the formats between them.
HALVES = [list(FORMATS) if families.THOROUGH else list(FORMATS)[n::2] for n in (0, 1)]
ROUNDS = settings().max_examples // 5

WELL_FORMED = cases.load("well-formed", "admitted", "admitted-3") + [
    case for case in cases.load("more-families") if case["kind"] not in ("cut", "format-drift")
]
FORCED = {"must_call": True, "reasoning": "none"}
ANYTHING = {"note": arguments(["text"], text=STRING, extra={"type": "object"}, more=STRING)}
ONE_TOOL = {"f": arguments(["n"], n={"type": "integer"})}
INVALID = [
    ("erase", {"path": "a"}),
    ("edit-files", {"path": "a", "edits": [{"old": ""}]}),
    ("edit-file", {"path": "a"}),
    ("edit-file", {"path": "a", "edits": []}),
    ("edit-file", {"path": "a", "edits": [{"new": "b"}]}),
    ("edit", {"query": "q", "page": "first"}),
    ("edit", {"query": "q", "page": 0}),
    ("edit", {"query": "q", "state": "closed"}),
    ("edit", {"query": "q", "qeury": "q"}),
    ("tree", {"size": 1, "children": [{"size": 1.5}]}),
    ("set_counters", {"group": "g", "a": [1]}),
    ("now", {"zone": "UTC"}),
]


def grammar(family, **demands):
    return _grammar(families.FORMATS[family], **demands)


@functools.cache
def _grammar(format, **demands):
    return Grammar(format, TOOLS | ANYTHING, **demands)


def forced(family):
    return grammar(family, **FORCED)


def writable(format):
    """Without tags around it, an undeclared key has to be one word."""
    is_bare = format.dialects[0].has_bare_arguments
    return [call for call in CALLS if not (is_bare and "my key" in call[1])]


def each_dialect(family):
    format = families.FORMATS[family]
    written = [
        d for d in format.dialects if not d.read_only and (d.at_start or not d.declared_only)
    ]
    return [format.preferring(dialect) for dialect in written]


@pytest.mark.parametrize("family", sorted({case["family"] for case in WELL_FORMED}))
def test_a_well_formed_output_is_admitted(family):
    """Cases share a grammar unless they give one name different schemas."""
    groups = []
    for case in (case for case in WELL_FORMED if case["family"] == family):
        functions = [tool["function"] for tool in case["tools"]]
        own = {one["name"]: one.get("parameters", arguments()) for one in functions}
        fitting = (group for group in groups if own | group[0] == group[0] | own)
        if not (group := next(fitting, None)):
            groups.append(group := ({}, []))
        group[0].update(own)
        group[1].append(case)
    for schemas, members in groups:
        one = Grammar(family, schemas)
        assert [case["id"] for case in members if not one.accepts(case["output"])] == []


@pytest.mark.parametrize(
    ("family", "must_call"), [(family, not n) for n, half in enumerate(HALVES) for family in half]
)
def test_valid_calls_are_admitted_in_each_dialect(family, must_call):
    for format in each_dialect(family):
        one = _grammar(format, **FORCED if must_call else {})
        calls = writable(format)
        text = one.write(*calls)
        assert one.accepts(text), next(c for c in calls if not one.accepts_call(*c))
        assert one.valid_calls(text) == calls


@every_format
def test_whatever_the_writer_makes_of_a_valid_call_is_admitted(family):
    one = grammar(family)
    characters = st.characters(min_codepoint=1, codec="utf-8")
    pieces = st.sampled_from([*markers(one.format), "```", "\n", " ", "\\", '"', "'", "<", "}"])
    texts = st.lists(pieces | characters, max_size=6).map("".join)
    scalars = texts | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    values = st.recursive(
        scalars | st.booleans() | st.none(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
        max_leaves=5,
    )
    optional = {"more": texts, "extra": st.dictionaries(texts, values, max_size=3)}
    checked = []

    @settings(max_examples=ROUNDS)
    @given(st.fixed_dictionaries({"text": texts}, optional=optional), st.integers(0, 5))
    def check(drawn, seed):
        call = "note", dict(random.Random(seed).sample(list(drawn.items()), len(drawn)))
        if not any(ends_early(one.format.dialects[0], drawn[key], key, drawn) for key in drawn):
            checked.append(call)
            assert one.valid_calls(one.write(call)) == [call]
            assert one.accepts(one.write(call))

    check()
    forms = one.format.dialects[0].parameters
    has_few_markers = any(form.any_closer or not form.closer.spellings for form in forms)
    assert len(checked) >= ROUNDS * (0.25 if has_few_markers else 0.75)


@every_format
def test_an_invalid_call_is_never_delivered(family):
    for one, call in itertools.product([grammar(family), forced(family)], INVALID):
        text = one.write(call)
        if one.format.dialects[0].has_bare_arguments and one.accepts(text):
            one.valid_calls(text)  # An undeclared key after a string is part of that string.
            continue
        assert not one.accepts(text) or not (one.parse(text).calls or one.demands.must_call), call


@pytest.mark.parametrize("family", HALVES[0])
def test_random_walks_under_a_forced_choice_are_valid_calls(family):
    one = forced(family)
    outputs = [text for seed in range(ROUNDS) if (text := one.walk(seed))]
    assert len(outputs) >= ROUNDS / (3 if family in families.BUILT_IN else 6)
    for text in outputs:
        assert one.valid_calls(text), text
        assert one.parse(text).content is None, text


@pytest.mark.parametrize("family", HALVES[1])
def test_a_model_that_strays_from_a_call_still_ends_with_valid_ones(family):
    one, chance, delivered = grammar(family), random.Random(family), 0
    calls = writable(one.format)
    for seed in range(ROUNDS):
        before = chance.choice(["", "Let me look.\n", thinking(one.format, "Hm."), "```\nx\n```\n"])
        text = one.write(chance.choice(calls), chance.choice(calls + INVALID))
        walked = one.walk(seed, before + text[: chance.randrange(len(text))])
        delivered += len(one.valid_calls(walked or ""))
    assert delivered >= ROUNDS / 4


@every_format
def test_text_that_only_mentions_markup_is_free(family):
    one = grammar(family)
    example = f"Like this:\n```xml\n{one.write(INVALID[2])}\n```\nThat is all."
    mentions = [
        f"It writes {marker}{after}"
        for marker in markers(one.format)
        for after in ["", " and then stops.", "` first.", ".\n\nNext,"]
    ]
    for text in [example, *mentions, '{"answer": 42}', "[1, 2]", "", " " * 200 + "x"]:
        for output in text, thinking(one.format, text) + "Done.":
            assert not one.parse(output).calls
            assert one.accepts(output), output


@every_format
def test_calls_are_free_in_code_and_held_after_it(family):
    one = grammar(family)
    format = one.format.preferring(next(d for d in one.format.dialects if not d.at_start))
    wrong, right = (write_calls(format, [Call("tree", a)]) for a in ("{}", '{"size": 1}'))
    line = wrong.replace("\n", "")
    # A grammar cannot tell whether such a call stands in reasoning, and so ends the fence.
    ends_reasoning = any(block.close[0].written in wrong for block in format.reasoning)
    quotes = [f"```\n{wrong}\n```\n", f"> ~~~xml\n> {line}\n> ~~~\n", f"```sh\n{wrong}\nls```\n"]
    quotes += [f"````md\n```\nx\n```\n{wrong}\n````\n", f"```\n```xml\n{wrong}\n```\n"]
    quotes += ["A stray ` mark.\n", "  ~~~~^~~\n", "Run `ls`.", "```sh\nls\n```"]
    if "`" not in line:
        quotes += [f"Send `{line}`, then: ", f"Send ``a ` {line}``.\n", f"So ```{line}```.\n"]
    for quote in quotes:
        assert one.accepts(quote + right), quote
        assert one.calls(quote + right) == [("tree", {"size": 1})], quote
        assert ends_reasoning or not one.accepts(quote + wrong), quote
    for unclosed in "```py\nx\n", "Press ` now ", "~~~\n", "`", "```":
        assert one.accepts(unclosed)
        assert one.accepts(unclosed + right)


@pytest.mark.parametrize("family", ["qwen-xml", "seed-oss"])
def test_json_between_the_markers_of_a_tag_family_is_steered_away(family):
    one = grammar(family)
    opener = one.format.dialects[0].openers[0]
    assert not one.accepts(opener + '\n{"name": "tree", "arguments": {}}')


def test_a_value_ends_for_the_grammar_where_it_ends_for_the_parser():
    one = Grammar("minimax", {"f": arguments(["a", "b"], a=STRING, b=STRING)})
    assert one.accepts_call("f", {"a": "</parameter><<b>", "b": ""})
    assert not one.accepts_call("f", {"a": "</parameter><</parameter></invoke>", "b": ""})


@pytest.mark.parametrize("family", families.FORMATS)
def test_every_format_can_force_a_call(family):
    one = Grammar(family, ONE_TOOL, must_call=True)
    assert one.accepts_call("f", {"n": 1})
    assert not any(one.accepts_call(*call) for call in [("f", {}), ("g", {"n": 1})])


def test_a_code_fence_can_be_the_marker():
    format = build_format({"version": 1, "name": "fenced", "call": "```tool\n{object}\n```"})
    one = Grammar(format, TOOLS)
    assert one.accepts("```sh\nls\n```\n" + one.write(CALLS[3]))
    assert not one.accepts(one.write(INVALID[0]))


@every_format
def test_text_may_stand_around_calls(family):
    one = grammar(family)
    before = thinking(one.format, "Hm.") + ("" if one.format.dialects[0].at_start else "First:\n")
    text = before + one.write(CALLS[0]) + "\nThen we will see." * one.format.dialects[0].is_closed
    assert one.accepts(text)
    assert one.valid_calls(text) == CALLS[:1]


@every_format
def test_one_call_only(family):
    for must_call in False, True:
        one, call = Grammar(family, ONE_TOOL, several=False, must_call=must_call), ("f", {"n": 1})
        assert one.accepts_call(*call)
        for text in one.write(call, call), one.write(call) * 2:
            assert len(one.valid_calls(one.walk(0, text) or "")) == 1


def test_an_empty_list_of_calls_cannot_pad_a_forced_call():
    one = grammar("smollm2", several=False, must_call=True)
    assert one.accepts(one.write(CALLS[3]))
    assert not one.accepts(one.write(CALLS[3]) + "<tool_call>[]</tool_call>")


@every_format
def test_whitespace_in_a_call_is_bounded(family):
    one = forced(family)
    text = one.write(("tree", {"size": 1, "children": [{"size": 2}]}))
    for at in range(len(text) + 1):
        if at < len(text) and text[at - 1 : at + 1].isalpha() and not families.THOROUGH:
            continue  # Inside a word.
        for padding in "\n" * 7, " " * (2 * MAX_WHITESPACE + 1):
            assert not one.accepts(text[:at] + padding + text[at:]), at


def test_no_marker_joins_a_name():
    one = Grammar("harmony", {"tree": {"type": "object"}}, must_call=True)
    call = "<|channel|>commentary to=functions.tree{}<|message|>{{}}".format
    for header in "", " json", " code", "<|constrain|>json", " <|constrain|>json":
        assert one.accepts(call(header)) and one.calls(call(header)) == [("tree", {})]
    assert not one.accepts(call("json")) and not one.accepts(call("code"))


def test_a_counter_in_the_object_is_a_json_number():
    one = Grammar("sorted", {"f": {"type": "object"}}, must_call=True)
    call = '<act>{{"input": {{}}, "kind": "tool", "n": {}, "tool": "f"}}</act id=a>'.format
    assert [one.accepts(call(n)) for n in ("0", "10", "01")] == [True, True, False]


@pytest.mark.parametrize(
    ("kind", "text", "value"), [("array", "[1]", [1]), ("string", "a]]> b", "a]]> b")]
)
def test_cdata_may_stand_on_a_line_of_its_own(kind, text, value):
    one = Grammar("minicpm5", {"f": {"type": "object", "properties": {"x": {"type": kind}}}})
    call = f'<function name="f"><param name="x">\n  <![CDATA[{text}]]>\n</param></function>'
    assert one.calls(call) == [("f", {"x": value})]
