"""Web search, and through it the loop of tools that the server runs."""

import json
import threading
from dataclasses import replace

import pytest

from tests.kit.in_process import serving
from tests.kit.scripted import ScriptedEngine
from tests.kit.searxng import PAGES, running_searxng
from tests.server.dialects.kit import _RESPONSES_EVENT as EVENT
from tests.server.dialects.kit import (
    CATS,
    MESSAGES_GREP,
    RESPONSES_GREP,
    anthropic_client,
    call,
    events_of,
    openai_client,
    post,
)

both_ways = pytest.mark.parametrize("stream", [False, True])
OPENAIS, ANTHROPICS = {"type": "web_search"}, {"type": "web_search_20250305", "name": "web_search"}


def search(*queries):
    return "\n".join(call("web_search", query=query) for query in queries)


@pytest.fixture(scope="module")
def running(stand_in):
    flags = "--max-tool-rounds", 4, "--tool-timeout", 1
    with (
        running_searxng() as web,
        serving(stand_in("hermes"), "--web-search-url", web.url, *flags, max_length=4096) as server,
    ):
        yield server, web


@pytest.fixture
def web(running):
    web = running[1]
    web.queries, web.answer = [], lambda query: (200, PAGES)
    return web


@pytest.fixture
def server(running, web):
    return running[0]


def respond(server, stream, **body):
    responses, body = openai_client(server).responses, {"model": "m", "tools": [OPENAIS]} | body
    if not stream:
        return responses.create(**body)
    with responses.stream(**body) as events:
        return list(events)[-1].response


def message(server, stream, history, **body):
    history = [{"role": "user", "content": history}] if isinstance(history, str) else history
    body = {"model": "m", "max_tokens": 500, "tools": [ANTHROPICS], "messages": history} | body
    if not stream:
        return anthropic_client(server).messages.create(**body)
    with anthropic_client(server).messages.stream(**body) as events:
        return events.get_final_message()


def prompt_of(server, cue):
    return post(server, "/detokenize", {"tokens": server.recorded_prompt(cue)})["prompt"]


def kinds(parts):
    return [part.type for part in parts]


@both_ways
def test_responses_searches_and_answers(server, web, stream):
    cue = server.cue("Looking.\n" + search("tide & time=now"), "At 14:05.", record=True)
    response = respond(server, stream, input=cue)
    assert kinds(response.output) == ["message", "web_search_call", "message"]
    assert (response.status, response.output[2].content[0].text) == ("completed", "At 14:05.")
    assert web.queries == [response.output[1].action.query] == ["tide & time=now"]
    assert [page.title for page in response.output[1].results] == [
        "Tides",
        "Boats for sale",
        "Søndag",
    ]
    assert response.tools[0].type == "web_search"
    assert "Tides\nhttps://www.harbour.example/tides\nHigh at 14:05." in prompt_of(server, cue)
    assert response.usage.input_tokens > len(server.recorded_prompt(cue))


@both_ways
def test_messages_searches_and_answers(server, web, stream):
    forced = {"type": "tool", "name": "web_search"}
    reply = message(server, stream, server.cue(search("tide"), "At 14:05."), tool_choice=forced)
    use, result, text = reply.content
    assert (use.type, use.input, result.tool_use_id) == (
        "server_tool_use",
        {"query": "tide"},
        use.id,
    )
    assert result.content[0].url == PAGES[0]["url"]
    assert (text.text, reply.stop_reason) == ("At 14:05.", "end_turn")
    assert reply.usage.server_tool_use.web_search_requests == 1


def test_a_stream_has_valid_events_in_order(server):
    body = {"input": server.cue(search("a", "b"), "Done."), "tools": [OPENAIS]}
    events = events_of(
        server, "/v1/responses", body | {"tool_choice": {"type": "web_search_preview"}}
    )
    for event in events:
        EVENT.validate_python(event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert done == events[-1]["response"]["output"]


@pytest.mark.parametrize("way", ["resent", "as Codex", "stored", "messages"])
def test_the_next_turn_begins_with_the_last_rounds_prompt(server, web, way):
    web.answer = lambda query: (500, []) if query == "c" else (200, PAGES)
    turns = search("a", "b"), search("c"), "More.\n" + search("d"), "Done."
    cue, after = server.cue(*turns, record=True), server.cue("Yes.", record=True)
    asked, again = {"role": "user", "content": cue}, {"role": "user", "content": after}
    if way == "messages":
        said = {"role": "assistant", "content": message(server, True, [asked]).content}
        message(server, False, [asked, said, again])
    elif way == "as Codex":
        stateless = {"store": False, "include": ["reasoning.encrypted_content"]}
        output = respond(server, True, input=[asked], **stateless).output
        kept = [
            item.model_dump(exclude={"results"}, exclude_none=True, warnings=False)
            for item in output
        ]
        respond(server, False, input=[asked, *kept, again], **stateless)
    elif way == "stored":
        first = respond(server, False, input=[asked])
        respond(server, False, input=[again], previous_response_id=first.id)
    else:
        respond(server, False, input=[asked, *respond(server, False, input=[asked]).output, again])
    assert prompt_of(server, after).startswith(prompt_of(server, cue) + "Done.")
    assert sorted(web.queries) == ["a", "b", "c", "d"]


def test_the_calls_of_one_round_run_together(server, web):
    together = threading.Barrier(3, timeout=5)
    web.answer = lambda query: (together.wait(), (200, PAGES))[1]
    response = respond(server, False, input=server.cue(search("a", "b", "c"), "Done."))
    assert [item.status for item in response.output] == ["completed"] * 4


@both_ways
def test_a_clients_call_ends_the_turn_after_the_servers_have_run(server, stream):
    written = f"{search('a')}\n{call(**CATS)}"
    response = respond(server, stream, input=server.cue(written), tools=[OPENAIS, RESPONSES_GREP])
    assert kinds(response.output) == ["web_search_call", "function_call"]
    reply = message(server, stream, server.cue(written), tools=[ANTHROPICS, MESSAGES_GREP])
    assert kinds(reply.content) == ["server_tool_use", "tool_use", "web_search_tool_result"]
    assert reply.stop_reason == "tool_use"


class Unbound(ScriptedEngine):
    """As a remote server that enforces no grammar."""

    async def generate(self, task):
        async for step in super().generate(replace(task, grammar=None)):
            step.is_free = True
            yield step


def test_a_streams_broken_search_is_written_again(stand_in, web):
    with serving(stand_in("hermes"), "--web-search-url", web.url, scripted=Unbound) as server:
        broken = f"Looking.\n{search('sea')}\n{call('web_search', words='tides')}"
        cue = server.cue(broken, search("sea", "tides"), "Done.")
        response = respond(server, True, input=cue)
    assert (response.output_text, sorted(web.queries)) == ("Looking.Done.", ["sea", "tides"])


def test_rounds_are_bounded_and_a_paused_turn_goes_on(server, web):
    response = respond(server, False, input=server.cue(search("again")))
    assert (response.status, len(response.output)) == ("incomplete", 4)
    asked = {"role": "user", "content": server.cue(*[search("again")] * 4, "Done.")}
    paused = message(server, False, [asked])
    assert paused.stop_reason == "pause_turn"
    rest = message(server, False, [asked, {"role": "assistant", "content": paused.content}])
    assert (rest.content[0].text, len(web.queries)) == ("Done.", 8)


def test_calls_beyond_the_requests_limit_are_not_run(server, web):
    cue = server.cue(search("a", "b"), "Done.", record=True)
    response = respond(server, False, input=cue, max_tool_calls=1)
    assert (kinds(response.output), web.queries) == (["web_search_call", "message"], ["a"])
    assert "No more such calls" in prompt_of(server, cue)
    limited = [ANTHROPICS | {"max_uses": 1}]
    reply = message(server, False, server.cue(search("c"), search("d"), "Done."), tools=limited)
    assert (reply.content[3].content.error_code, web.queries) == ("max_uses_exceeded", ["a", "c"])


def test_the_output_limit_holds_for_all_rounds_together(server):
    response = respond(server, False, input=server.cue(search("a")), max_output_tokens=50)
    assert (response.status, response.usage.output_tokens) == ("incomplete", 50)
    assert {item.status for item in response.output} == {"completed"}


def test_a_full_context_ends_the_turn_and_keeps_its_calls(server, web):
    pages = [{"url": f"https://a.example/{n}", "content": "1" * 500} for n in range(8)]
    web.answer = lambda query: (200, pages)
    reply = message(server, False, server.cue(search("a", "b")))
    assert (reply.stop_reason, len(reply.content)) == ("model_context_window_exceeded", 4)


@pytest.mark.parametrize(
    ("status", "code"), [(403, "unavailable"), (429, "too_many_requests"), (None, "unavailable")]
)
def test_the_model_is_told_of_a_failure(server, web, status, code):
    over = threading.Event()
    web.answer = lambda query: (status or (over.wait(9) and 200), [])
    cue = server.cue(search("secret words"), "Sorry.", record=True)
    reply = message(server, False, cue)
    over.set()
    assert (reply.content[1].content.error_code, reply.content[2].text) == (code, "Sorry.")
    assert "Error: " in prompt_of(server, cue)
    assert "secret" not in server.log()


@pytest.mark.parametrize(
    ("filters", "titles"),
    [
        ({"allowed_domains": ["harbour.example"]}, ["Tides"]),
        ({"allowed_domains": ["https://NEWS.example/sea"]}, ["Søndag"]),
        ({"allowed_domains": ["news.example/se"]}, []),
        ({"blocked_domains": ["harbour.example", "news.example"]}, ["Boats for sale"]),
    ],
)
def test_domains_are_filtered(server, filters, titles):
    reply = message(server, False, server.cue(search("a"), "Ok."), tools=[ANTHROPICS | filters])
    assert [page.title for page in reply.content[1].content] == titles
    tools = [OPENAIS | {"filters": filters}]
    response = respond(server, False, input=server.cue(search("a"), "Ok."), tools=tools)
    assert [page.title for page in response.output[0].results] == titles


def test_a_query_gives_searxng_no_commands(server, web):
    respond(server, False, input=server.cue(search("css !important :root a<3"), "Ok."))
    assert web.queries == ['css "!important" ":root" a<3']


def test_a_count_has_the_tool(server):
    cue = server.cue("Hi.", record=True)
    body = {"messages": [{"role": "user", "content": cue}], "tools": [ANTHROPICS]}
    post(server, "/v1/messages", body | {"max_tokens": 9})
    counted = post(server, "/v1/messages/count_tokens", body)
    assert counted["input_tokens"] == len(server.recorded_prompt(cue))


def test_a_clients_tool_of_the_same_name_is_refused(server):
    tools = [OPENAIS, RESPONSES_GREP | {"name": "web_search"}]
    refusal = post(server, "/v1/responses", {"input": "Hi.", "tools": tools}, 400)
    assert "are both 'web_search'" in json.dumps(refusal)
