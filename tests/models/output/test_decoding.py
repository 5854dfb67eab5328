import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolwire.models.encoding.raw_prompts import Unparsed
from toolwire.models.output.decoding import Decoder
from toolwire.models.request.request import Sampling
from toolwire.parsers import Call, Parser, fold, format_names, load_format, write_calls

LETTERS = st.text("ab é🐈", max_size=30)
STOPS = st.lists(st.text("ab é🐈", min_size=1, max_size=4), max_size=3)


def decoded(text, data, parser, stops, **options):
    """The reply and the stop string, from any tokens in any steps."""
    raw = text.encode()
    cuts = [0, *sorted(data.draw(st.sets(st.integers(0, len(raw))))), len(raw)]
    tokens = dict(enumerate(raw[start:end] for start, end in itertools.pairwise(cuts)))
    decoder = Decoder(tokens, parser, Sampling(stop=stops), **options)
    events, step = [], data.draw(st.integers(1, 5))
    for start in range(0, len(tokens), step):
        if not decoder.stop_string:
            events += decoder.feed(list(tokens)[start : start + step])
    return fold(events + decoder.finish(cut=False)), decoder.stop_string


def before_the_first(stops, text):
    found = [(text.find(stop) + len(stop), text.find(stop)) for stop in stops if stop in text]
    return text[: min(found)[1]] if found else text


@given(LETTERS, STOPS, st.data())
def test_plain_text_ends_before_the_first_stop(text, stops, data):
    reply, stop = decoded(text, data, Unparsed(), stops)
    assert (reply.content or "") == before_the_first(stops, text)
    assert bool(stop) == any(stop in text for stop in stops)


@given(LETTERS, LETTERS, STOPS, st.data())
def test_a_stop_counts_in_content_and_not_in_reasoning(thought, text, stops, data):
    parser, output = Parser(load_format("hermes")), f"<think>{thought}</think>\n\n{text}"
    reply, _ = decoded(output, data, parser, stops, content_stops=stops, trims=True)
    assert (reply.reasoning or "") == thought.strip()
    assert (reply.content or "") == before_the_first(stops, text.strip()).rstrip()


@pytest.mark.parametrize("name", format_names())
@settings(max_examples=3)
@given(data=st.data())
def test_a_call_runs_on_past_a_stop_in_every_family(name, data):
    format, stops = load_format(name), ["Observation:", "\n"]
    output = write_calls(format, [Call("note", '{"text": "Observation: calm"}', "abcdefgh1")])
    reply, stop = decoded(output, data, Parser(format), stops, content_stops=stops, trims=True)
    assert ([json.loads(call.arguments) for call in reply.calls], stop) == (
        [{"text": "Observation: calm"}],
        None,
    )
