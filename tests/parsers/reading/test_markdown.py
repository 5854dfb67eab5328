"""Calls in Markdown code are text, and stray marks cost no call."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.parsers.families import VARIED_BUILT_IN
from tests.parsers.helpers import events_of
from toolwire.parsers import Call, CallStart, Parser, fold, format_names, load_format, write_calls

TOOLS = [{"name": "run", "parameters": {"properties": {"command": {"type": "string"}}}}]
COMMONMARK = MarkdownIt("commonmark", {"html": False})
every_family = pytest.mark.parametrize("name", VARIED_BUILT_IN)


def call(name, command):
    format = load_format(name)
    format = format.preferring(next(d for d in format.dialects if not d.at_start))
    return write_calls(format, [Call("run", json.dumps({"command": command}))])


def commands(name, text, **options):
    """The commands that are run. Nothing of any other call may be streamed."""
    whole, split = (events_of(load_format(name), p, TOOLS, **options) for p in ([text], text))
    assert whole == split
    calls = fold(whole).calls
    assert sum(isinstance(event, CallStart) for event in whole) == len(calls)
    return [json.loads(one.arguments)["command"] for one in calls]


# Our rule agrees with CommonMark where every fence closes, inline code stays on its line, and no
# run of marks ends a line of other text. So lines begin and end with a word, and stand apart.
PIECES = st.sampled_from(["`", "`", "``", "```", "~~~", " ", " word ", " CALL ", " CALL "])
LINES = st.lists(PIECES, max_size=8).map(lambda pieces: f"So {''.join(pieces)} it is.")


@st.composite
def fences(draw):
    marks = draw(st.sampled_from(["```", "````", "~~~", "~~~~~"]))
    inner = [marks[:-1], marks + "xml", "~~~" if marks[0] == "`" else "```", "BLOCK", "BLOCK", ""]
    body = draw(st.lists(LINES | st.sampled_from(inner), max_size=4))
    opener = marks + draw(st.sampled_from(["", "xml", " json", 'c++ title="a"']))
    closer = marks + draw(st.sampled_from(["", " ", marks[0]]))
    first, rest = draw(st.sampled_from([("", ""), ("  ", "  "), ("> ", "> "), ("1. ", "   ")]))
    return first + f"\n{rest}".join([opener, *body, closer])


DOCUMENTS = st.lists(LINES | fences() | st.just("BLOCK"), min_size=2, max_size=5).map(
    "\n\nNext:\n\n".join
)


def test_commonmark_agrees_on_which_calls_are_code():
    met, rounds = Counter(), 2 * settings().max_examples

    @settings(max_examples=rounds)
    @given(st.sampled_from(format_names()), DOCUMENTS, st.sampled_from(["", " `", " ``` ~~~"]))
    def check(name, document, marks):
        # CommonMark sees a word in place of each call, as marks within a call do not count.
        numbers = iter(range(1000))
        document = re.sub("CALL|BLOCK", lambda found: f"{found[0]}{next(numbers)}", document)
        tokens = [t for block in COMMONMARK.parse(document) for t in block.children or [block]]
        places = [(t.type, word) for t in tokens for word in re.findall(r"[A-Z]+\d+", t.content)]
        met.update(kind for kind, _ in places)

        def written(found):
            text = call(name, found[0] + marks)
            return text.replace("\n", "") if found[0].startswith("CALL") else text

        wanted = [word + marks for kind, word in places if kind == "text"]
        text = re.sub(r"[A-Z]+\d+", written, document)
        assert commands(name, text) == wanted, text

    check()
    assert min(met["text"], met["fence"]) >= rounds / 3
    assert met["code_inline"] >= rounds / 20


@every_family
@pytest.mark.parametrize(
    "before",
    ["```sh\nls\n", "  ~~~~^~~\n", "~~~\n", "Press ` or `` ", "```\nls```\n", "```\nls\n```"],
)
def test_marks_that_do_not_close_after_a_call_do_not_hide_it(name, before):
    command = "cat <<E\n```\n`date`\n~~~\nE"
    text = f"{before}{call(name, command)}\nIt shows\n  ~~~^~~~~"
    assert commands(name, text) == ([] if before == "~~~\n" else [command])


@every_family
def test_code_within_a_fence_that_never_closes_still_quotes(name):
    quoted = call(name, "no")
    text = f"~~~~\n```\n{quoted}\n```\nOr `{quoted.replace(chr(10), '')}`.\n{call(name, 'yes')}"
    assert commands(name, text) == ["yes"]


@every_family
@pytest.mark.parametrize("quote", ["It begins `{}` and so on.\n", "```\n{}\n```\n"])
def test_half_a_quoted_call_does_not_swallow_the_next(name, quote):
    half = call(name, "HERE").partition("HERE")[0].replace("\n", "")
    assert commands(name, quote.format(half) + call(name, "yes")) == ["yes"]


@every_family
def test_a_call_in_open_code_stays_text_at_the_token_limit(name):
    text = f"```\n{call(name, 'no')}"
    for end in len(text), len(text) - 3:
        reply = fold(events_of(load_format(name), text[:end], TOOLS, cut=True))
        assert (reply.content, reply.calls) == (text[:end].strip(), [])


def test_a_fence_in_reasoning_ends_with_it():
    text = f"Draft:\n```\n{call('hermes', 'no')}\n</think>{call('hermes', 'yes')}\n```\nx\n```"
    assert commands("hermes", text, in_reasoning=True) == ["yes"]


def test_only_a_call_is_held_back_and_only_while_it_is_in_doubt():
    parser = Parser(load_format("phi4"), TOOLS)
    assert fold(parser.feed("```py\nimport functools\nx")).content.endswith("x")
    parser = Parser(load_format("hermes"), TOOLS)
    assert CallStart("run") in parser.feed("A stray ` and " + call("hermes", "ls")[:-20])
