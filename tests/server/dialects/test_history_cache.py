"""A body means the same, and is refused alike, whichever of its messages were seen before."""

import gc
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.prompt.vocabularies import qwen_on
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.history_cache import HistoryCache
from toolwire.server.dialects.messages.request import CountTokensRequest
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.shared.body import validated
from toolwire.server.dialects.shared.unread import report_unread
from toolwire.server.settings import Limits
from toolwire.server.store.urls import empty_store

ROOMY = 1 << 24
TEXTS = ["a", "", "é🙂", "half \ud83d", "<|im_end|>", '"],{']
# Python takes the first three for equal, and the next two. Templates write them differently.
ARGUMENTS = [{"a": 1}, {"a": 1.0}, {"a": True}, {"a": 1, "b": 2}, {"b": 2, "a": 1}]
ARGUMENTS += {"a": 10**30}, {"a": float("inf")}, {"a": "<tool_call>"}, {"a": [[[[[[[]]]]]]]}
IMAGE = {"role": "user", "content": [{"type": "image"}]}
SHARED = [{"role": role, "content": text} for role in ("user", "assistant") for text in TEXTS]
SHARED += IMAGE, {"role": "nobody"}, None, "text"


def chat_call(arguments):
    call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


OWN = {
    ChatRequest: [
        *map(chat_call, [*ARGUMENTS, *map(json.dumps, ARGUMENTS)]),
        {"role": "tool", "tool_call_id": "c", "content": "</tool_response>"},
    ],
    ResponsesRequest: [
        *({"type": "function_call", "name": "f", "arguments": json.dumps(a)} for a in ARGUMENTS),
        {"type": "function_call_output", "call_id": "c", "output": "</tool_response>"},
        {"type": "reasoning", "content": "Hm."},
    ],
    CountTokensRequest: [
        *(
            {"role": "assistant", "content": [{"type": "tool_use", "name": "f", "input": a}]}
            for a in ARGUMENTS
        ),
        {"role": "user", "content": [{"type": "tool_result", "content": "</tool_response>"}]},
    ],
}
WRITERS = [
    lambda body: json.dumps(body).encode(),
    lambda body: json.dumps(body, ensure_ascii=False, indent=1).encode(errors="surrogatepass"),
    lambda body: json.dumps(body).encode("utf-8-sig"),
    lambda body: json.dumps(body).encode("utf-16"),
    lambda body: json.dumps(body).encode()[:-1],
    lambda body: json.dumps(body | {"last": "?"}).encode().replace(b'"?"', b'"\xff"'),
]


def read(cache, raw, shape=ChatRequest, key="", trace=None):
    parsed = cache.parse(raw, shape, key, trace or Trace())
    body = validated(parsed.given, shape)
    cache.keep(parsed, body)
    return body.read(key, empty_store())[0] if shape is ResponsesRequest else body.request(key)


def chat(*texts, **more):
    return json.dumps(
        {"messages": [{"role": "user", "content": t} for t in texts], **more}
    ).encode()


def misses(cache, raw, key=""):
    read(cache, raw, key=key, trace=(trace := Trace()))
    return trace.misses["message"]


@pytest.mark.parametrize("shape", OWN)
def test_a_cache_of_any_size_changes_no_prompt_and_no_error(shape):
    model, limits = qwen_on("bytes"), Limits(max_nesting=11, max_json_values=400)
    off, *caches = (HistoryCache(limits, size) for size in (0, 10_000, ROOMY))

    def outcome(cache, raw):
        try:
            request = read(cache, raw, shape, trace=trace)
            return repr(request), model.ids(request.conversation)
        except RequestError as error:
            return vars(error)

    messages = st.sampled_from(OWN[shape]) | st.sampled_from(SHARED)

    @given(st.lists(messages, max_size=9), st.just(WRITERS[0]) | st.sampled_from(WRITERS))
    def check(history, write):
        for turn in history[:1], history[:-1], history, history[1:]:
            raw = write({"model": "m", shape.HISTORY: turn, "seed": 2**70})
            expected = outcome(off, raw)
            assert [outcome(cache, raw) for cache in caches] == [expected, expected]

    trace = Trace()
    check()
    assert trace.hits["message"] > 100


def test_a_turn_reads_only_what_is_new():
    cache = HistoryCache(Limits(), ROOMY)
    bodies = [chat("a", "b"), chat("a", "b", "c", seed=1), chat("edited", "b", "c")]
    assert [misses(cache, raw) for raw in bodies] == [2, 1, 1]
    first, again = (read(cache, chat("a")).conversation.messages[0] for _ in range(2))
    assert first is again


SCHEMAS = [{"properties": {"a": {"const": value}}} for value in (1, 1.0, True)]
FUNCTIONS = [{"name": "f", "parameters": each, "input_schema": each, "odd": 1} for each in SCHEMAS]


@pytest.mark.parametrize("shape", OWN)
def test_known_tools_are_read_and_reported_as_new_ones(shape):
    def outcome(cache, tools, key=""):
        raw = json.dumps({"model": "m", shape.HISTORY: SHARED[:1], "tools": tools}).encode()
        parsed, trace = cache.parse(raw, shape, key, Trace()), Trace()
        report_unread(parsed.given, body := validated(parsed.given, shape), trace)
        cache.keep(parsed, body)
        return body.tools, (repr(body.tools), trace.departures)

    off, cache = HistoryCache(Limits(), 0), HistoryCache(Limits(), ROOMY)
    lists = [[{"function": each} if shape is ChatRequest else each] for each in FUNCTIONS]
    for tools in [*lists, None, []] * 2:
        assert outcome(cache, tools)[1] == outcome(off, tools)[1]
    first, again, of_another = (outcome(cache, lists[0], key) for key in ("", "", "other"))
    assert again[1][1], "the odd field is reported each time"
    assert first[0][0] is again[0][0] is not of_another[0][0]


def test_scopes_share_nothing():
    cache = HistoryCache(Limits(), ROOMY)
    scopes = [("", ""), ("a key", ""), ("", "a salt"), ("a key", "a salt"), ("", "")]
    assert [misses(cache, chat("a", cache_salt=salt), key) for key, salt in scopes] == [1] * 4 + [0]


def test_known_messages_count_towards_the_limit_on_values():
    cache = HistoryCache(Limits(max_json_values=100), ROOMY)
    read(cache, chat("a"))
    with pytest.raises(RequestError, match="--max-json-values"):
        read(cache, chat(*"a" * 10))


@pytest.mark.parametrize(
    "message",
    [
        {"role": "user", "content": "Hi"},
        {"role": "user", "content": "<think> " + "Plain words " * 500},
        {"role": "user", "content": "🙂 <think> " + "Plain words " * 500},
        {"role": "user", "content": [{"text": "a"}] * 50},
        chat_call('{"path": "a.py"}'),
        chat_call(json.dumps({"rows": [{"id": 1000, "name": "ab"}] * 50})),
    ],
)
def test_the_cache_keeps_to_its_size(message):
    model, size = qwen_on("bytes"), 300_000
    cache = HistoryCache(Limits(), size)
    bodies = [json.dumps({"messages": [message | {"name": str(n)}]}).encode() for n in range(150)]
    model.text(read(cache, bodies.pop()).conversation)
    tracemalloc.start()
    try:
        for raw in bodies:
            model.text(read(cache, raw).conversation)
        held = tracemalloc.get_traced_memory()[0]
        del cache
        gc.collect()
        held -= tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert size / 10 < held < size
