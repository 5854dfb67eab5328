"""MCP servers in Responses and Messages, through the official SDKs."""

import anthropic
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import Response

from tests.kit.in_process import serving
from tests.server.dialects.kit import CATS, MESSAGES_GREP, RESPONSES_GREP, call
from tests.server.turns.mcp.kit import (
    ODD,
    client,
    kinds,
    message,
    messages_body,
    messages_of,
    odd,
    order,
    prompt_of,
    resent,
    respond,
    stock,
    tool,
    user,
)
from toolwire.models.request.tool_changes import _NAME
from toolwire.server.hosted.mcp import model_name

both_ways = pytest.mark.parametrize("stream", [False, True])
ROUNDS = f"Looking.\n{stock()}\n{order('moon')}", stock("jam"), stock("oil"), "Done.", "Bye."


def offered(server, cue):
    prompt = prompt_of(server, cue)
    return [name for name in ("shop__stock", "shop__order", ODD) if f'"name": "{name}"' in prompt]


def emptied(response):
    """As Pydantic AI sends them."""
    empty = {"mcp_list_tools": {"tools": []}, "mcp_call": {"output": None, "error": None}}
    return [item | empty.get(item["type"], {}) for item in resent(response)]


@both_ways
def test_responses_lists_calls_and_answers(server, shop, stream):
    cue = server.cue(stock(), "There are 4173.", record=True)
    response = respond(server, tool(shop, server_description="A corner shop."), cue, stream)
    listing, made, _ = response.output
    assert (listing.type, listing.server_label, listing.error) == ("mcp_list_tools", "shop", None)
    assert [each.name for each in listing.tools] == ["stock", "order", "odd name?"]
    assert listing.tools[0].annotations == {"readOnlyHint": True}
    assert listing.tools[0].input_schema["required"] == ["item"]
    assert (made.type, made.server_label, made.name) == ("mcp_call", "shop", "stock")
    assert (made.arguments, made.output) == ('{"item": "tea"}', "tea: 4173 in stock")
    assert (made.status, made.error, shop.calls) == ("completed", None, [("stock", "tea")])
    assert response.output_text == "There are 4173."
    prompt = prompt_of(server, cue)
    assert "tea: 4173 in stock" in prompt
    assert prompt.count("A corner shop.") == 1


def test_the_events_of_responses(server, shop):
    body = {"model": "m", "input": server.cue(f"{stock()}\n{order('moon')}", "No.")}
    with client(server).responses.stream(**body, tools=[tool(shop)]) as stream:
        events = [event for event in stream if ".mcp_" in event.type]
    begun = ["mcp_call.in_progress", "mcp_call_arguments.delta", "mcp_call_arguments.done"]
    assert [(event.output_index, event.type.removeprefix("response.")) for event in events] == [
        (0, "mcp_list_tools.in_progress"),
        (0, "mcp_list_tools.completed"),
        *((index, name) for index in (1, 2) for name in begun),
        (1, "mcp_call.completed"),
        (2, "mcp_call.failed"),
    ]
    assert events[3].delta == events[4].arguments == '{"item": "tea"}'


@pytest.mark.parametrize("way", ["resent", "stored", "references", "emptied", "conversation"])
def test_the_next_response_goes_on_from_the_same_prompt(server, shop, way):
    cue = server.cue(*ROUNDS, record=True)
    more = {"conversation": client(server).conversations.create().id} if way[0] == "c" else {}
    first = respond(server, tool(shop), cue, **more)
    before, history = prompt_of(server, cue), [user("Thanks.")]
    assert "Error executing tool order: not for sale" in before
    if way == "stored":
        more = {"previous_response_id": first.id}
    elif way != "conversation":
        references = [{"type": "item_reference", "id": item.id} for item in first.output]
        items = {"resent": resent(first), "references": references, "emptied": emptied(first)}
        history = [user(cue), *items[way], *history]
    cached = len(server.recorded_prompt(cue)) // 64 * 64
    second = respond(server, tool(shop), history, **more)
    assert prompt_of(server, cue).startswith(before + "Done.")
    assert second.usage.input_tokens_details.cached_tokens >= cached
    assert (kinds(second.output), shop.count("tools/list"), len(shop.calls)) == (["message"], 1, 4)


def test_emptied_items_that_were_not_stored_cost_no_tool(server, shop):
    cue = server.cue(stock(), "Done.", record=True)
    first = respond(server, tool(shop), cue, store=False)
    respond(server, tool(shop), [user(cue), *emptied(first), user("More.")])
    assert "Its result is not known." in prompt_of(server, cue)
    assert (len(offered(server, cue)), len(shop.calls)) == (3, 1)


def test_an_earlier_listing_serves_only_the_same_filter(server, shop):
    cue = server.cue("Hi.", record=True)
    first = respond(server, tool(shop, allowed_tools=["stock"]), cue)
    assert [each.name for each in first.output[0].tools] == ["stock"]
    second = respond(server, tool(shop), "More.", previous_response_id=first.id)
    assert (second.output[0].type, len(offered(server, cue))) == ("mcp_list_tools", 3)


@pytest.mark.parametrize(
    ("allowed", "names"),
    [
        (["order", "gone"], ["shop__order"]),
        ({"tool_names": ["stock", "order"]}, ["shop__stock", "shop__order"]),
        ({"read_only": True}, ["shop__stock"]),
        ({"read_only": False, "tool_names": ["stock", "order"]}, ["shop__order"]),
        ([], []),
    ],
)
def test_allowed_tools(server, shop, allowed, names):
    cue = server.cue("Hi.", record=True)
    tools = [tool(shop, allowed_tools=allowed)]
    reply = client(server).responses.with_raw_response.create(model="m", input=cue, tools=tools)
    assert offered(server, cue) == names
    assert ("mcp_tool_name" in str(reply.headers)) == ("gone" in allowed)


@pytest.mark.parametrize(
    ("choice", "is_met"),
    [
        ({"type": "mcp", "server_label": "shop"}, True),
        ({"type": "mcp", "server_label": "shop", "name": "stock"}, True),
        ({"type": "mcp", "server_label": "shop", "name": "order"}, False),
        ({"type": "mcp", "server_label": "other"}, False),
        (
            {"type": "allowed_tools", "mode": "required"}
            | {"tools": [{"type": "mcp", "server_label": "shop"}]},
            True,
        ),
    ],
)
def test_tool_choice_holds_the_first_round(server, shop, choice, is_met):
    tools, cue = [tool(shop), tool(shop, server_label="other")], server.cue(stock(), "Done.")
    if is_met:
        response = respond(server, tools, cue, tool_choice=choice)
        assert (response.output_text, response.tool_choice.to_dict()) == ("Done.", choice)
    else:
        with pytest.raises(openai.InternalServerError, match="grammar rejected"):
            respond(server, tools, cue, tool_choice=choice)


def test_a_clients_call_beside_the_servers_and_max_tool_calls(server, shop):
    cue = server.cue(f"{stock()}\n{stock('jam')}\n{call(**CATS)}")
    response = respond(server, [tool(shop), RESPONSES_GREP], cue, max_tool_calls=1)
    assert kinds(response.output) == ["mcp_list_tools", "mcp_call", "function_call"]
    assert shop.calls == [("stock", "tea")]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"connector_id": "connector_gmail", "server_url": None}, "connector_id needs OpenAI's"),
        ({"tunnel_id": "tunnel_1", "server_url": None}, "tunnel_id needs OpenAI's"),
        ({"server_url": None}, "server_url: Field required"),
        ({"server_label": ""}, "server_label: Field required"),
        ({"server_label": "other"}, "a name of its own"),
        ({"server_url": "file:///mcp"}, "http or https URL"),
        ({"require_approval": "sometimes"}, "require_approval"),
        ({"headers": {"Host": "other"}}, "host cannot be set"),
        ({"headers": {"Authorization": "a"}, "authorization": "b"}, "not both"),
    ],
)
def test_a_wrong_tool_is_refused_by_name(server, shop, fields, words):
    with pytest.raises(openai.BadRequestError, match=words):
        respond(server, [tool(shop, server_label="other"), tool(shop, **fields)], "Hi.")
    assert not shop.heard


def test_a_clash_and_an_unknown_choice_are_refused(server, shop):
    with pytest.raises(
        openai.BadRequestError, match="two different tools are called 'shop__stock'"
    ):
        respond(server, [tool(shop), RESPONSES_GREP | {"name": "shop__stock"}], "Hi.")
    with pytest.raises(openai.BadRequestError, match="tool_choice names 'mall__"):
        respond(server, tool(shop), "Hi.", tool_choice={"type": "mcp", "server_label": "mall"})


@given(st.text(min_size=1), st.text(max_size=400), st.text(max_size=400))
def test_any_name_becomes_a_usable_one_of_its_own(label, one, other):
    assert _NAME.fullmatch(model_name(label, one))
    assert (model_name(label, one) == model_name(label, other)) == (one == other)


@both_ways
def test_a_failed_listing_is_reported_to_client_and_model(server, shop, mocks, stream):
    mocks[1].answer = lambda heard: Response(status_code=503)
    cue, tools = server.cue(stock(), "Done.", record=True), [tool(shop)]
    tools.append(tool(mocks[1], server_label="mall"))
    response = respond(server, tools, cue, stream)
    assert [item.error for item in response.output[:3]] == [
        None,
        "it answered HTTP 503 Service Unavailable",
        None,
    ]
    assert "The tools of mall cannot be used now: it answered HTTP 503" in prompt_of(server, cue)
    with pytest.raises(openai.BadRequestError, match="'mall' did not list its tools"):
        respond(server, tools, cue, stream, tool_choice={"type": "mcp", "server_label": "mall"})
    with pytest.raises(anthropic.BadRequestError, match=r"did not list its tools.*503"):
        message(server, mocks[1], cue, stream=stream)


@both_ways
def test_messages_goes_on_from_the_same_prompt(server, shop, stream):
    cue = server.cue(*ROUNDS, record=True)
    first = message(server, shop, cue, stream=stream)
    use, result = "mcp_tool_use", "mcp_tool_result"
    rounds = [use, use, result, result, use, result, use, result]
    assert kinds(first.content) == ["mcp_tool_listing", "text", *rounds, "text"]
    listing, _, asked, failing, answer, failure, *_ = first.content
    assert [each.name for each in listing.tools] == ["stock", "order", "odd name?"]
    assert (asked.server_name, asked.name, asked.input) == ("shop", "stock", {"item": "tea"})
    assert (answer.tool_use_id, answer.is_error) == (asked.id, False)
    assert answer.content[0].text == "tea: 4173 in stock"
    assert (failure.tool_use_id, failure.is_error) == (failing.id, True)
    assert (asked.id[:9], first.stop_reason) == ("mcptoolu_", "end_turn")
    before, cached = prompt_of(server, cue), len(server.recorded_prompt(cue)) // 64 * 64
    history = [user(cue), {"role": "assistant", "content": first.content}, user("Thanks.")]
    second = message(server, shop, history, stream=stream)
    assert prompt_of(server, cue).startswith(before + "Done.")
    assert second.usage.cache_read_input_tokens >= cached
    assert (kinds(second.content), shop.count("tools/list"), len(shop.calls)) == (["text"], 1, 4)


def test_a_paused_turn_goes_on_and_a_clients_call_ends_it(server, shop):
    cue = server.cue(*[stock()] * 4, f"{order()}\n{call(**CATS)}")
    first = message(server, shop, cue, betas=["mcp-client-2025-11-20"])
    assert (first.stop_reason, first.content[0].type) == ("pause_turn", "mcp_tool_use")
    history = [user(cue), {"role": "assistant", "content": first.content}]
    second = message(server, shop, history, tools=[MESSAGES_GREP], betas=["mcp-client-2025-04-04"])
    assert kinds(second.content) == ["mcp_tool_use", "tool_use", "mcp_tool_result"]
    assert (second.stop_reason, len(shop.calls)) == ("tool_use", 5)


def test_a_toolsets_configs_and_pinned_listing(server, shop):
    cue = server.cue("Hi.", record=True)
    configs = {"default_config": {"enabled": False}, "configs": {"order": {"enabled": True}}}
    message(server, shop, cue, configs)
    assert offered(server, cue) == ["shop__order"]
    old = {"name": "shop", "url": shop.url, "tool_configuration": {"allowed_tools": ["stock"]}}
    message(server, shop, cue, mcp_servers=[old], tools=[])
    assert offered(server, cue) == ["shop__stock"]
    shop.reset()
    schema = {"properties": {"item": {"type": "string"}}}
    pinned = {"tools": [{"name": "order", "description": "Pinned.", "input_schema": schema}]}
    cue = server.cue(order(), "Done.", record=True)
    reply = message(server, shop, cue, pinned, tool_choice={"type": "tool", "name": "order"})
    assert kinds(reply.content) == ["mcp_tool_use", "mcp_tool_result", "text"]
    assert "Pinned." in prompt_of(server, cue)
    assert (shop.count("tools/list"), shop.calls) == (0, [("order", "tea")])
    with pytest.raises(anthropic.BadRequestError, match="not among the mcp_servers"):
        message(server, shop, cue, {"mcp_server_name": "mall"})


def test_a_toolset_that_a_message_adds_is_shown_there(server, shop):
    cue = server.cue(stock(), "Done.", record=True)
    toolset = {"type": "mcp_toolset", "mcp_server_name": "shop"}
    addition = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": toolset}}
    history = [user("First words."), {"role": "system", "content": [addition]}, user(cue)]
    reply = message(server, shop, history, tools=[MESSAGES_GREP])
    prompt = prompt_of(server, cue)
    assert prompt.index("First words.") < prompt.index("shop__stock")
    assert (reply.stop_reason, shop.calls) == ("end_turn", [("stock", "tea")])


def test_counting_tokens_takes_in_the_servers_tools(server, shop):
    cue = server.cue("Hi.", record=True)
    counted = messages_of(server).count_tokens(**messages_body(shop, cue))
    message(server, shop, cue)
    assert counted.input_tokens == len(server.recorded_prompt(cue))


def test_responses_counts_them_too_and_calls_in_the_background(server, shop):
    cue, responses = server.cue(stock(), "Done.", record=True), client(server).responses
    body = {"model": "m", "input": cue, "tools": [tool(shop)]}
    *_, last = responses.create(**body, background=True, stream=True)
    assert kinds(responses.retrieve(last.response.id).output)[:2] == ["mcp_list_tools", "mcp_call"]
    first_round = last.response.usage.input_tokens - len(server.recorded_prompt(cue))
    assert responses.input_tokens.count(**body).input_tokens == first_round


def test_a_compacted_conversation_keeps_its_listing_and_takes_approvals(server, shop):
    cue, own = server.cue(stock(), "Done.", "A summary."), tool(shop, require_approval="always")
    first = respond(server, tool(shop), cue)
    short = client(server).responses.compact(model="m", previous_response_id=first.id)
    history = [*resent(short), user(server.cue(order(), "Bye."))]
    (asked,) = resent(respond(server, own, history))
    answer = {"type": "mcp_approval_response", "approval_request_id": asked["id"], "approve": True}
    assert respond(server, own, [*history, asked, answer]).output[0].output == "ordered tea"


def test_a_summary_that_is_asked_for_comes_alone(server, shop):
    cue = server.cue("A summary.")
    response = respond(server, tool(shop), [user(cue), {"type": "compaction_trigger"}])
    reply = message(server, shop, cue, compaction={"type": "summarize"})
    assert kinds(response.output) == kinds(reply.content) == ["compaction"]


def test_deferred_tools_are_found_and_called(server, shop):
    turns = call("tool_search", query="stock"), stock(), "Done.", order(), "Bye."
    cue, tools = server.cue(*turns, record=True), [tool(shop, defer_loading=True)]
    first = respond(server, [*tools, {"type": "tool_search"}], cue)
    before = prompt_of(server, cue)
    assert (first.output_text, offered(server, cue)) == ("Done.", ["shop__stock"])
    cue2 = server.cue(stock("jam"), "Bye.", record=True)
    respond(server, [*tools, {"type": "tool_search"}], [user(cue), *resent(first), user(cue2)])
    assert prompt_of(server, cue2).startswith(before)
    assert shop.calls == [("stock", "tea"), ("stock", "jam")]
    search = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
    toolset = messages_body(shop, "", {"default_config": {"defer_loading": True}})["tools"]
    cue = server.cue(call(search["name"], query="order"), order(), "Done.", record=True)
    assert message(server, shop, cue, tools=[*toolset, search]).content[-1].text == "Done."
    assert offered(server, cue) == ["shop__order"]


def test_embedded_files_are_read(stand_in, shop):
    with serving(stand_in("hermes"), "--allowed-mcp-hosts", shop.host) as server:
        cue = server.cue(odd("files"), "Done.", record=True)
        output = respond(server, tool(shop), cue).output[1].output
        assert output in prompt_of(server, cue)
    for words in "[File: file:///0]\nBergen", "Søndag", "'file:///2' left out":
        assert words in output


def test_images_reach_a_model_that_sees(seeing_stand_in, server, shop):
    cue = server.cue(odd("photo"), "Blind.", record=True)
    assert respond(server, tool(shop), cue).output[1].output == "The shelf:\n[image 1]"
    assert "left out" in prompt_of(server, cue)
    flags = "--allowed-mcp-hosts", shop.host
    with serving(seeing_stand_in("qwen"), *flags, max_length=4096) as seeing:
        cue = seeing.cue(odd("photo"), "Red.", "Bye.", record=True)
        first = respond(seeing, tool(shop), cue)
        assert "<|image_pad|>" in (before := prompt_of(seeing, cue))
        respond(seeing, tool(shop), [user(cue), *resent(first), user("Thanks.")])
        assert prompt_of(seeing, cue).startswith(before)
        respond(seeing, tool(shop), cue := seeing.cue(odd("scan"), "Red.", record=True))
        assert "<|image_pad|>" in prompt_of(seeing, cue)
        cue = seeing.cue(odd("photo"), "Red.", "Bye.", record=True)
        content = message(seeing, shop, cue).content
        assert kinds(content[2].content) == ["text", "image"]
        assert "<|image_pad|>" in (before := prompt_of(seeing, cue))
        message(seeing, shop, [user(cue), {"role": "assistant", "content": content}, user("Ta.")])
        assert prompt_of(seeing, cue).startswith(before)
