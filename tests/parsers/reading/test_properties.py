"""What holds for every family and every output."""

import functools
import json
import re
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit.cases import same_json
from tests.parsers.families import VARIED
from tests.parsers.helpers import ends_early, events_of, markers
from toolwire.parsers import (
    Arguments,
    Call,
    CallEnd,
    CallStart,
    Reasoning,
    Text,
    fold,
    parse,
    write_calls,
)
from toolwire.parsers.formats.patterns import write_pattern
from toolwire.parsers.schema.walk import type_of

pytestmark = pytest.mark.parametrize("family", VARIED.values(), ids=list(VARIED))
ROUNDS = settings().max_examples // 4
per_family = settings(max_examples=ROUNDS)

SYNTAX = [*"{}[]()<>,:;=\\\"' \n\t`", "\r\n", "```", "```json\n", "~~~", "\\u", "d83c", "é", "🌊"]
WORDS = ["null", "True", "007", "-1.5e3", '"name"', '"arguments"', '"parameters"', "a", "b"]
NAMES = st.text("abXY019_-.", min_size=1, max_size=6)
KEYS = st.sampled_from(["from", "name", "two words", "größe", "a&b", "$ref", "x[0]"]) | NAMES
SAMPLES = [Call("a", '{"a": "x y", "b": [1, {"c": null}]}'), Call("b", "{}")]
SAMPLE_TOOLS = [{"name": "a", "parameters": {"properties": {"a": {"type": "string"}}}}]


def any_dialect(data, family):
    return preferring(family, data.draw(st.integers(0, len(family.dialects) - 1)))


@functools.cache
def preferring(family, number):
    return family.preferring(family.dialects[number])


def fragments(format):
    return st.sampled_from(markers(format)) | st.sampled_from(SYNTAX + WORDS) | st.text(max_size=3)


@functools.cache
def arguments_by_name(format):
    dialect = format.dialects[0]
    strings = st.lists(fragments(format), max_size=5).map("".join)
    numbers = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
    values = st.recursive(
        strings | numbers | st.booleans() | st.none(),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(strings, inner, max_size=3),
        max_leaves=4,
    )
    arguments = st.dictionaries(KEYS, values, max_size=3).filter(
        lambda drawn: not any(ends_early(dialect, drawn[key], key, drawn) for key in drawn)
    )
    return st.dictionaries(NAMES, arguments, min_size=1, max_size=3)


def draw_calls(data, format):
    """Random calls, and tools that declare their types."""
    calls, tools = [], []
    for name, arguments in data.draw(arguments_by_name(format)).items():
        properties = {key: {"type": declared_type(value)} for key, value in arguments.items()}
        tools.append({"name": name, "parameters": {"properties": properties}})
        calls.append(Call(name, json.dumps(arguments)))
    return calls, tools


def declared_type(value):
    return "number" if isinstance(value, float) else type_of(value)


@functools.cache
def any_text(format):
    """Calls, parts of calls and stray markup, in any order."""
    written = write_calls(format, SAMPLES)
    places = st.integers(0, len(written))
    parts = st.one_of(
        fragments(format),
        st.just(written),
        places.map(lambda end: written[:end]),
        places.map(lambda start: written[start:]),
    )
    return st.lists(parts, max_size=8).map("".join)


def same_calls(got, wanted):
    return same_json(
        *([[c.name, json.loads(c.arguments)] for c in calls] for calls in (got, wanted))
    )


@per_family
@given(data=st.data())
def test_written_calls_are_read_back(family, data):
    format = any_dialect(data, family)
    calls, tools = draw_calls(data, format)
    before = "" if format.dialects[0].at_start else data.draw(st.sampled_from(["", "Before.\n"]))
    after = data.draw(st.sampled_from(["", "\n", "\nAfter."])) * format.dialects[0].is_closed
    reply = parse(before + write_calls(format, calls) + after, format, tools)
    assert same_calls(reply.calls, calls)
    assert (reply.content or "").split() == (before + after).split()


def count_checks(check):
    """Run a check on drawn data, and count the kinds of case that it says it met."""
    met = Counter()

    @per_family
    @given(data=st.data())
    def run(data):
        met.update(check(data))

    run()
    return met


def test_a_cut_keeps_the_whole_calls_and_leaks_no_more_than_an_opener(family):
    assert count_checks(functools.partial(check_a_cut, family))["leak"] >= ROUNDS / 5


def check_a_cut(family, data):
    format = any_dialect(data, family)
    calls, tools = draw_calls(data, format)
    text = write_calls(format, calls)
    end = data.draw(st.integers(0, len(text)))
    reply = parse(text[:end], format, tools, cut=True)
    assert same_calls(reply.calls, calls[: len(reply.calls)])
    written = sum(len(write_calls(format, calls[: n + 1])) < end for n in range(len(calls)))
    # Only what follows it shows that a call without a closer is whole.
    assert len(reply.calls) >= written - (not format.dialects[0].is_closed)
    if format.dialects[0].declared_only and not reply.calls:
        return []  # Until a declared name shows, what has no marker is text.
    lead = write_pattern(format.dialects[0].lead, {"name": calls[0].name})
    leaked = reply.content or ""
    assert lead.startswith(leaked) or any(s.startswith(leaked) for s in format.call_openers)
    return ["leak"]


@per_family
@given(data=st.data(), in_reasoning=st.booleans(), cut=st.booleans(), json_answer=st.booleans())
def test_any_split_gives_the_same_events(family, data, in_reasoning, cut, json_answer):
    format = any_dialect(data, family)
    text = data.draw(any_text(format))
    places = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=6)))
    pieces = [text[start:end] for start, end in zip([0, *places], [*places, None], strict=True)]
    whole, split, by_letter = (
        events_of(format, pieces, SAMPLE_TOOLS, in_reasoning, cut, calls_after_text=not json_answer)
        for pieces in ([text], pieces, text)
    )
    assert whole == split == by_letter


@per_family
@given(data=st.data(), in_reasoning=st.booleans())
def test_only_markup_and_whitespace_are_ever_dropped(family, data, in_reasoning):
    format = any_dialect(data, family)
    text = data.draw(any_text(format))
    kept = [
        event.raw if isinstance(event, CallEnd) else event.text
        for event in events_of(format, [text], SAMPLE_TOOLS, in_reasoning)
        if isinstance(event, Text | Reasoning) or getattr(event, "status", None) == "whole"
    ]
    around_calls = [part for d in format.dialects for part in (d.separator, d.tail, d.end)]
    blocks = [*format.reasoning, *filter(None, [format.answer])]
    patterns = [*around_calls, *format.ignore, *(p for b in blocks for p in (b.open, b.close))]
    closers = [(form.closer,) for d in format.dialects for form in d.parameters]
    text, kept = "".join(text.split()), "".join("".join(kept).split())
    assert is_interleaved(text, kept, patterns + closers, has_tags=bool(closers))


CLOSING_TAG = re.compile(r"(?:\]<\]minimax\[>\[)?</[^<>]*>*|<\|close\|>\w*(?:<[^<>]*>*)?")


def is_interleaved(text, kept, patterns, has_tags):
    """Whether `text` is `kept` with markup put in, whitespace aside. Tags may be garbled."""
    options = []
    for pattern in patterns:
        spelled = ["|".join(map(squeezed, p.spellings)) for p in pattern if hasattr(p, "spellings")]
        has_header = any(hasattr(part, "name") for part in pattern)
        options += [".*?".join(spelled)] if has_header else spelled
    markup = [re.compile(option) for option in set(options)]
    reached = [{0}] + [set() for _ in text]  # For each place in `text`, the places in `kept`.
    for at, letter in enumerate(text):
        reached[at + 1] |= {n + 1 for n in reached[at] if kept[n : n + 1] == letter}
        for found in filter(None, (option.match(text, at) for option in markup)):
            reached[found.end()] |= reached[at]
        if has_tags and (tag := CLOSING_TAG.match(text, at)):
            for end in range(at + 5, tag.end() + 1):
                reached[end] |= reached[at]
    return len(kept) in reached[-1]


def squeezed(marker):
    return re.escape("".join(marker.split()))


def test_arguments_are_a_json_prefix_that_closes_only_in_a_whole_call(family):
    met = count_checks(functools.partial(check_arguments, family))
    dialect = family.dialects[0]
    waits_for_name = dialect.name_is_last or (
        dialect.envelope.members[0][1] == "{arguments}" and dialect.envelope.name_key
    )
    assert min(met["whole"], ROUNDS if waits_for_name else met["unfinished"]) >= ROUNDS / 3


def check_arguments(family, data):
    format = any_dialect(data, family)
    text, written = data.draw(any_text(format)), write_calls(format, SAMPLES)
    # Few drawn texts hold a call, so each also follows a whole one and the start of one.
    for before in "", written, *[written.partition("x y")[0]] * 2:
        arguments = None
        for event in events_of(format, before + text, SAMPLE_TOOLS, cut=data.draw(st.booleans())):
            assert (arguments is not None) == isinstance(event, Arguments | CallEnd)
            if isinstance(event, CallStart):
                arguments = ""
            elif isinstance(event, Arguments):
                arguments = event.text
            elif isinstance(event, CallEnd):
                if event.status == "whole":
                    assert isinstance(json.loads(arguments), dict)
                    yield "whole"
                elif arguments:
                    with pytest.raises(json.JSONDecodeError) as fault:
                        json.loads(arguments)
                    assert fault.value.pos == len(arguments) or "Unterminated" in fault.value.msg
                    yield "unfinished"
                arguments = None
        assert arguments is None


@pytest.mark.parametrize("depth", [100, 101, 5000])
def test_nesting_past_the_limit_is_refused_cleanly(family, depth):
    nested = "[" * (depth - 1) + "]" * (depth - 1)
    text = write_calls(family, [Call("a", '{"deep": [7]}')]).replace("[7]", nested)
    if nested not in text:
        pytest.skip("its lists are elements, whose limit test_syntaxes.py checks")
    reply = fold(events_of(family, re.findall("(?s).{1,9}", text), SAMPLE_TOOLS))
    calls = [replace(call, raw="", id=None) for call in reply.calls]
    if depth == 100:
        assert calls == [Call("a", f'{{"deep": {nested}}}')]
    elif family.dialects[0].values == "tags" and family.dialects[0].strings != "json":
        assert calls == [Call("a", f'{{"deep": "{nested}"}}')]
    else:
        dropped = tuple(map(write_pattern, family.ignore))
        assert calls == []
        assert reply.content in (text, *map(text.removesuffix, dropped))
