import json

import pytest

from tests.parsers.families import VARIED_BUILT_IN
from toolwire.parsers import Call, Parser, Reply, fold, load_format, write_calls
from toolwire.parsers.formats.patterns import write_pattern

CALL = Call("dim_lamp", '{"room": "attic"}')


def read(text, format, **options):
    parser = Parser(format, **options)
    return fold([event for letter in text for event in parser.feed(letter)] + parser.finish())


@pytest.fixture(params=VARIED_BUILT_IN)
def format(request):
    return load_format(request.param)


def test_markers_in_a_json_answer_stay_text(format):
    blocks = [*format.reasoning, *filter(None, [format.answer])]
    patterns = [*format.ignore, *(side for block in blocks for side in (block.open, block.close))]
    markup = [write_calls(format, [Call("dim_lamp", "{}")]), *map(write_pattern, patterns)]
    answer = json.dumps({'a"\\': markup}, ensure_ascii=False)
    assert read(answer, format, calls_after_text=False) == Reply(answer)


def test_a_call_may_stand_in_place_of_a_json_answer(format):
    block = format.reasoning[0]
    thought = f'{write_pattern(block.open)}One " quote.{write_pattern(block.close)}'
    reply = read(thought + write_calls(format, [CALL, CALL]), format, calls_after_text=False)
    assert (reply.content, reply.reasoning, len(reply.calls)) == (None, 'One " quote.', 2)


def test_no_call_follows_a_json_answer():
    format = load_format("hermes")
    text = "{} " + write_calls(format, [CALL])
    assert read(text, format, calls_after_text=False) == Reply(text)


@pytest.mark.parametrize(
    ("name", "wrapped"),
    [
        ("harmony", "<|channel|>final<|message|>%s<|end|>"),
        ("granite", "<response>%s</response>"),
        ("kimi-k3", "<|open|>response<|sep|>%s<|close|>response<|sep|><|close|>message<|sep|>"),
    ],
)
def test_the_wrapper_of_a_json_answer_is_dropped(name, wrapped):
    answer = json.dumps({"wrapper": wrapped})
    assert read(wrapped % answer, load_format(name), calls_after_text=False) == Reply(answer)


def test_without_calls_their_markup_is_text():
    format = load_format("qwen-xml")
    text = write_calls(format, [CALL])
    assert read(f"<think>Hm.</think>{text}", format, calls=False) == Reply(text, "Hm.")


@pytest.mark.parametrize("answer", [" a\n", "  ", '\t5" ', "` "])
def test_exact_text_keeps_its_outer_whitespace(format, answer):
    block = format.reasoning[0]
    thought = f"\n{write_pattern(block.open)} Hm. {write_pattern(block.close)}\n\n"
    assert read(answer, format, exact_text=True) == Reply(answer)
    assert read(thought + answer, format, exact_text=True) == Reply(answer, "Hm.")


def test_the_space_around_calls_is_no_exact_text(format):
    reply = read(f"\n{write_calls(format, [CALL])}\n", format, exact_text=True)
    assert (reply.content, len(reply.calls)) == (None, 1)


@pytest.mark.parametrize(
    ("name", "own", "others"),
    [
        ("hermes", {"<tool_call>", "</tool_call>", "<think>", "</think>"}, {"\n", "}"}),
        ("granite", {"<|tool_call|>", "</response>", "Here is my response:"}, {"[", "]", ","}),
        ("harmony", {"<|channel|>", "<|constrain|>", "<|end|>", "<|return|>"}, {"json", ""}),
        ("minimax", {"</parameter>", "</invoke>"}, {'">', ">"}),
    ],
)
def test_a_format_lists_its_markers(name, own, others):
    assert own <= load_format(name).markers
    assert not others & load_format(name).markers
