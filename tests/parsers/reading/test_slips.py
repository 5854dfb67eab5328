"""Doubled, stray, garbled and missing markup, in every family that has such markup."""

import ast
import json
import re

import pytest
from hypothesis import given as drawn
from hypothesis import settings
from hypothesis import strategies as st

from tests.parsers.families import BUILT_IN
from tests.parsers.grammar.kit import Grammar, arguments
from tests.parsers.helpers import events_of, summary
from toolwire.parsers import Call, fold, write_calls
from toolwire.parsers.formats.patterns import Markup, solid, write_pattern

STRING = {"type": "string"}
SCHEMA = arguments(["city", "days"], city=STRING, days={"type": "integer"}, note=STRING, more={})
TOOLS = [{"name": "plan", "parameters": SCHEMA}, {"name": "ping", "parameters": arguments()}]
GIVEN = {"city": "Oslo", "days": 3, "note": "by sea"}
TAGGED = [name for name, format in BUILT_IN.items() if format.dialects[0].parameters]
OF_QWEN = "<tool_call>\n<function=plan>\n{}</function>\n</tool_call>".format
tag_families = pytest.mark.parametrize("name", TAGGED)


def read(name, text, cut=False):
    whole, by_letter = (events_of(BUILT_IN[name], p, TOOLS, cut=cut) for p in ([text], text))
    assert whole == by_letter, text
    return summary(fold(whole))


def plans(*given):
    calls = [{"name": "plan", "arguments": one} for one in given]
    return {"content": None, "reasoning": None, "tool_calls": calls}


def written(name, *given):
    return write_calls(BUILT_IN[name], [Call("plan", json.dumps(one)) for one in given])


def with_closer(name, text, key, change):
    """The text with another closer on the first value of this key."""
    form = BUILT_IN[name].dialects[0].parameters[0]
    closer, at = form.closer.written.replace("{key}", key), text.index(key)
    changed = change(closer)
    return text[:at] + text[at:].replace(closer + form.spacing * (not changed), changed, 1)


def in_word(change):
    words = "parameter|param|value|argument|city|days|note|invoke|function|call"
    return lambda tag: re.sub(rf"(?s)(.*)({words})", lambda m: m[1] + change(m[2]), tag, count=1)


GARBLINGS = [
    in_word(lambda word: word + "1"),
    in_word(lambda word: word[:-1]),
    in_word(lambda word: word[0] + word[2:]),
    in_word(str.upper),
    lambda tag: tag[:-1] + "/>",
    lambda tag: tag[:-1] + " >",
    lambda tag: tag + ">",
]


@tag_families
@pytest.mark.parametrize("key", GIVEN)
def test_a_garbled_closer_ends_its_value(name, key):
    for garble in GARBLINGS:
        text = with_closer(name, written(name, GIVEN, GIVEN), key, garble)
        assert read(name, text) == plans(GIVEN, GIVEN), text


@tag_families
def test_a_model_that_garbles_or_leaves_out_closers_may_stop_under_the_grammar(name):
    grammar = Grammar(name, {"plan": SCHEMA})
    is_steered = BUILT_IN[name].dialects[0].parameters[0].any_closer
    for change in [lambda tag: "", *([] if is_steered else GARBLINGS[::2])]:
        for keys in ["city"], ["note"], ["city", "note"]:
            text = written(name, GIVEN)
            for key in reversed(keys):
                text = with_closer(name, text, key, change)
            assert grammar.accepts(text), text
            assert read(name, text) == plans(GIVEN), text
    assert not grammar.accepts(with_closer(name, written(name, GIVEN), "days", lambda tag: ""))


@tag_families
def test_no_tag_is_part_of_a_number(name):
    for change in lambda tag: tag * 2, lambda tag: "":
        text = with_closer(name, written(name, GIVEN), "days", change)
        assert read(name, text) == plans(GIVEN), text


@tag_families
def test_the_tags_around_a_call_may_be_doubled_and_its_closers_garbled(name):
    dialect, text = BUILT_IN[name].dialects[0], written(name, GIVEN)
    closers = [part.written for part in solid((*dialect.tail, *dialect.end))]
    openers = [p.written for p in solid(dialect.lead) if isinstance(p, Markup) and p.is_tag]
    for tag in {*closers, *(tag for tag in openers if re.fullmatch("<[^<>]+>", tag))}:
        for gap in "", "\n":
            assert read(name, text.replace(tag, tag + gap + tag)) == plans(GIVEN), tag
    for tag in (tag for tag in closers if "</" in tag):
        for garble in GARBLINGS[::4]:
            assert read(name, text.replace(tag, garble(tag))) == plans(GIVEN), garble(tag)


@tag_families
def test_a_stray_closer_after_the_name_is_dropped(name):
    form = BUILT_IN[name].dialects[0].parameters[0]
    first = write_pattern(form.head, {"key": "city"}).partition("city")[0] + "city"
    stray = form.closer.written.replace("{key}", "city")
    assert read(name, written(name, GIVEN).replace(first, stray + first)) == plans(GIVEN)


@tag_families
def test_text_that_only_resembles_a_slip_stays_in_its_value(name):
    dialect = BUILT_IN[name].dialects[0]
    closer = dialect.parameters[0].closer.written
    heads = [
        write_pattern(dialect.parameters[0].head, {"key": key, "string": "true", "type": "string"})
        for key in GIVEN
    ]
    values = ["</div>", "<city>x</city>", "a </parameters>\n</function> b", "</param> </value>"]
    if "{key}" not in closer:
        values += [closer, GARBLINGS[0](closer), closer + " x", *(f"a {head}1" for head in heads)]
    for value in values:
        given = GIVEN | {"city": value}
        assert read(name, written(name, given)) == plans(given), value


@settings(max_examples=settings().max_examples * 3)
@drawn(st.sampled_from([*TAGGED, "gemma"]), st.randoms(use_true_random=True), st.booleans())
def test_any_damage_to_tags_reads_the_same_in_any_split(name, chance, cut):
    pieces = re.split(r"(<[^<>]*>)", written(name, GIVEN, GIVEN))
    for at in chance.sample(range(1, len(pieces), 2), chance.randint(1, 3)):
        changes = [*GARBLINGS, lambda tag: "", lambda tag: tag * 2, lambda tag: tag[:-1]]
        pieces[at] = chance.choice(changes)(pieces[at]) + chance.choice(["", "", *pieces[1:9:2]])
    text = "".join(pieces)
    read(name, text[: chance.randrange(len(text))] if cut else text, cut)


@tag_families
def test_markup_in_the_strings_of_an_object_is_data(name):
    tools = [{"name": "plan", "parameters": arguments(a={"type": "object"})}]
    given = {"a": {"b": written(name, GIVEN)}}
    text = written(name, {"a": 7}).replace("7", json.dumps(given["a"]))
    assert summary(fold(events_of(BUILT_IN[name], text, tools))) == plans(given)


@pytest.mark.parametrize(
    "body",
    [
        "<parameter=city>\nOslo\n</parameter\n<parameter=days>\n3\n</parameter_function>\n",
        "<parameter=city>\nOslo\n</city>\n<parameter=days>\n3\n</param>\n",
        "<parameter=city>\nOslo\n<parameter>\n<parameter=days>\n3\n</parameter=days>\n",
        "<parameter=city\nOslo\n</parameter>\n<parameter=days=3</parameter>\n",
        '<parameter name="city">\nOslo\n</parameter>\n<param=days>\n3\n</parameter>\n',
        "<function=plan>\n<parameter=city>Oslo</parameter><parameter=days>3</parameter>",
        "<parameter=city>Oslo</parameter></function>\n<parameter=days>3</parameter>",
    ],
)
def test_garblings_of_qwen_xml(body):
    assert read("qwen-xml", OF_QWEN(body)) == plans({"city": "Oslo", "days": 3})


def test_a_call_s_own_tags_may_be_incomplete():
    text = written("qwen-xml", GIVEN)
    for change in [
        *(("plan>", "plan"), ("plan>", "plan />"), ("</function>\n", "")),
        *(("days>", "days/>"), ("days>", "days>\n<parameter=days>")),
    ]:
        assert read("qwen-xml", text.replace(*change)) == plans(GIVEN), change
    empty = '<minimax:tool_call>\n<invoke name="plan"/>\n</minimax:tool_call>'
    assert read("minimax", empty) == plans({})


def test_a_call_s_only_closer_may_be_missing_if_it_is_whole_and_the_model_stops():
    text = written("glm", GIVEN).removesuffix("</tool_call>")
    assert read("glm", text) == plans(GIVEN)
    assert not read("glm", text, cut=True)["tool_calls"]
    assert not read("glm", text.partition("<arg_key>days")[0])["tool_calls"]


def test_no_text_is_lost_in_a_tag_that_never_closes():
    text = written("glm", GIVEN)
    assert not read("glm", text.replace("<arg_value>Oslo", "<arg_valueOslo"))["tool_calls"]
    assert read("glm", text + "</tool_call is it.")["content"] == "</tool_call is it."


@pytest.mark.parametrize("name", ["qwen-xml", "minimax-m3"])
def test_a_key_may_be_as_long_as_a_grammar_lets_it(name):
    given = GIVEN | {"k" * 2000: 1}
    assert read(name, written(name, given)) == plans(given)


def test_an_undeclared_key_cannot_spell_the_end_of_a_call():
    grammar = Grammar("minimax-m3", {"plan": {"type": "object"}})
    text = written("minimax-m3", {"a": 1})
    assert grammar.accepts(text.replace("</a>", "</b>"))
    assert not grammar.accepts(text.replace("<a>", "<tool_call>").replace("</a>", "</tool_call>"))


def test_an_element_of_a_value_is_no_garbled_closer():
    text = OF_QWEN("<parameter=city>\n<city>Oslo</city>\n")
    assert read("qwen-xml", text) == plans({"city": "<city>Oslo</city>"})


@pytest.mark.parametrize("name", ["glm", "hy3", "hy4", "iquest"])
@pytest.mark.parametrize("key", GIVEN)
@pytest.mark.parametrize(
    "head",
    [
        "KEY</arg_key><arg_value>",
        "<arg_key>KEY<arg_value>",
        "<arg_key><arg_key>KEY</arg_key></arg_key><arg_value>",
        "<arg_key>KEY</arg_value><arg_value>",
        "<arg_ky>KEY</arg_key><arg_val>",
        "<arg_key>KEY</arg_key><arg_val>",
    ],
)
def test_a_declared_key_needs_little_markup(name, key, head):
    text = re.sub(rf"<arg_key>{key}</arg_key>\s*<arg_value>", head, written(name, GIVEN))
    assert read(name, text.replace("KEY", key)) == plans(GIVEN)


def test_a_name_and_a_key_that_part_in_two_ways_make_no_call():
    tools = [{"name": name, "parameters": arguments(b=STRING, ab=STRING)} for name in ("a", "aa")]
    text = "<tool_call>aab</arg_key><arg_value>x</arg_value></tool_call>"
    assert fold(events_of(BUILT_IN["glm"], text, tools)).content == text


@pytest.mark.parametrize("name", ["glm", "hy3", "hy4", "iquest", "zaya", "minimax", "ernie55"])
def test_a_json_body_is_read_for_a_declared_tool(name):
    format = BUILT_IN[name].preferring(BUILT_IN[name].dialects[-1])
    text = write_calls(format, [Call("plan", json.dumps(GIVEN))])
    assert '{"name": "plan"' in text and read(name, text) == plans(GIVEN)
    assert read(name, text.replace("plan", "other"))["tool_calls"] == []


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("(city:|Oslo|,days:3)", {"city": "Oslo", "days": 3}),
        ("()", {}),
        ("{city:Oslo, Norway|,days:3}", {"city": "Oslo, Norway", "days": 3}),
        ("{days:3,city:3 {fjords}: all|}", {"days": 3, "city": "3 {fjords}: all"}),
        ("{city:true|,more:[a b|,|c|]}", {"city": "true", "more": ["a b", "c"]}),
        ("{city:|,days:3}", None),
        ("{city:Oslo,note:by sea|}", None),
        ("{city:Oslo,other:|,|}", None),
        ("{city:Oslo}", None),
    ],
)
def test_gemma_s_brackets_and_marks(body, given):
    text = "<|tool_call>call:plan" + body.replace("|", '<|"|>') + "<tool_call|>"
    assert read("gemma", text)["tool_calls"] == (plans(given)["tool_calls"] * (given is not None))


@pytest.mark.parametrize("name", ["lfm2", "pythonic", "olmo3"])
@pytest.mark.parametrize("literal", [r"r'\b\d'", r'R"a\"\n"', r"r'''a\\'b'''", r"[r'\x', '\x41']"])
def test_raw_strings_are_read_as_python_reads_them(name, literal):
    text = re.sub("['\"]Oslo['\"]", lambda _: literal, written(name, {"more": "Oslo"}))
    assert read(name, text) == plans({"more": ast.literal_eval(literal)})
