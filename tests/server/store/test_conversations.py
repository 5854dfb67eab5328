"""The Conversations API, on two servers that share a Redis, and its store."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import agents
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.conversations import ConversationItemList

from tests.kit.in_process import serving
from tests.kit.mcp_server import running_mcp
from tests.kit.scripted import HASHING
from tests.server.dialects.kit import (
    CATS,
    RESPONSES_GREP,
    THINK_SAY_CALL,
    call,
    events_of,
    openai_client,
    post,
    prompt_of,
    respond,
)
from tests.server.helpers import wait_until
from tests.server.store.stores import ODD, contents, only_durable, opened
from toolwire.models.request.errors import RequestError

PATH = "/v1/responses"
KINDS = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": ["Plain", {"type": "text", "text": "Typed"}], "id": "a/b ü"},
    {"type": "additional_tools", "tools": [RESPONSES_GREP | {"strict": False}]},
    {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}], "id": None},
    {"role": "assistant", "content": "Looking.", "phase": "commentary"},
    {"type": "function_call", "name": "grep", "arguments": "{}", "call_id": "c1"},
    {"type": "custom_tool_call", "name": "run", "input": "ls", "call_id": "c2"},
    {"type": "function_call_output", "output": "Nothing.", "call_id": "c1"},
    {"type": "custom_tool_call_output", "output": "a.txt", "call_id": "c2"},
    {"type": "file_search_call", "queries": ["cats"]},
]


def said(text):
    return {"type": "message", "role": "user", "content": text}


def listed(server, conversation):
    reply = server.send("GET", f"/v1/conversations/{conversation}/items?order=asc&limit=100")
    ConversationItemList.model_validate(page := json.load(reply))
    return page["data"]


def texts(items):
    return [item.content[0].text for item in items]


def begun(server, items=()):
    return post(server, "/v1/conversations", {"items": items})["id"]


def test_a_conversation_is_made_changed_paged_and_deleted(two):
    one, other = (openai_client(server).conversations for server in two)
    assert one.items.list(one.create().id).data == []
    made = one.create(items=[said("0")], metadata={"a": "1"})
    assert other.retrieve(made.id) == made
    assert other.update(made.id, metadata={"b": "2"}) == one.retrieve(made.id)
    assert one.retrieve(made.id).metadata == {"b": "2"}
    added = other.items.create(made.id, items=[said(str(n)) for n in range(1, 45)])
    assert (added.first_id, added.last_id) == (added.data[0].id, added.data[-1].id)
    numbers = [str(n) for n in range(45)]
    assert texts(one.items.list(made.id, order="asc", limit=7)) == numbers
    first = one.items.list(made.id, include=["message.input_image.image_url"])
    assert (len(first.data), first.has_more, texts(first)) == (20, True, numbers[::-1])
    assert texts(one.items.list(made.id, after=added.data[1].id)) == ["1", "0"]
    item = added.data[0]
    assert one.items.retrieve(item.id, conversation_id=made.id) == item
    assert other.items.delete(item.id, conversation_id=made.id).id == made.id
    assert texts(one.items.list(made.id, order="asc")) == ["0", *numbers[2:]]
    with pytest.raises(openai.NotFoundError, match=r"the item .* was not found"):
        one.items.retrieve(item.id, conversation_id=made.id)
    assert other.delete(made.id).deleted
    for gone in one.retrieve, one.delete, one.items.list:
        with pytest.raises(openai.NotFoundError, match=r"the conversation .* was not found"):
            gone(made.id)


def test_items_have_the_sdks_shapes_and_read_as_if_they_were_input(two):
    one, other = two
    conversation = begun(one, KINDS)
    items = listed(other, conversation)
    assert len({item["id"] for item in items}) == len(KINDS)
    assert items[4]["phase"] == "commentary"
    sdk = openai_client(one).conversations.items
    assert sdk.retrieve("a/b ü", conversation_id=conversation).role == "user"
    whole = prompt_of(one, PATH, {"input": [*KINDS, said("CUE")]})
    assert prompt_of(one, PATH, {"input": [*items, said("CUE")]}) == whole
    assert prompt_of(other, PATH, {"conversation": conversation, "input": "CUE"}) == whole


@pytest.mark.parametrize("stream", [False, True])
def test_a_turn_joins_its_conversation_and_the_next_finds_it_cached(two, stream):
    one, other = two
    conversation, question = begun(other), [said(one.cue(THINK_SAY_CALL))]
    body = {"tools": [RESPONSES_GREP], "conversation": {"id": conversation}}
    respond(one, input=question, tools=[RESPONSES_GREP])  # Now the history cache knows it.
    first = respond(one, stream, **body, input=question, store=stream)
    assert first["conversation"] == {"id": conversation}
    assert listed(other, conversation)[1:] == first["output"]
    results = [
        {"type": "function_call_output", "call_id": item["call_id"], "output": one.cue("None.")}
        for item in first["output"][2:]
    ]
    second = respond(one, stream, **body, input=results)
    cached = second["usage"]["input_tokens_details"]["cached_tokens"]
    assert cached >= first["usage"]["total_tokens"] - HASHING.block_size
    history = [*question, *first["output"], *results, *second["output"]]
    whole = prompt_of(other, PATH, {"input": [*history, said("CUE")]})
    assert prompt_of(other, PATH, {"previous_response_id": second["id"], "input": "CUE"}) == whole
    assert prompt_of(other, PATH, {"conversation": conversation, "input": "CUE"}) == whole


def test_what_the_server_ran_joins_it_and_can_be_referred_to(two):
    one, other = two
    conversation, tools = begun(one), [{"type": "web_search"}]
    cue = one.cue(call("web_search", query="cats"), "Found.")
    output = respond(one, input=cue, tools=tools, conversation=conversation)["output"]
    assert [item["type"] for item in output] == ["web_search_call", "message"]
    references = [{"id": item["id"]} for item in output]
    assert listed(other, begun(other, references)) == listed(other, conversation)[1:] == output
    whole = prompt_of(other, PATH, {"input": [said(cue), *output, said("CUE")]})
    assert prompt_of(other, PATH, {"input": [said(cue), *references, said("CUE")]}) == whole
    assert prompt_of(other, PATH, {"conversation": conversation, "input": "CUE"}) == whole


def test_turns_at_once_on_two_servers_all_join_whole(two):
    conversation = begun(two[0])

    def ask(number):
        server = two[number % 2]
        question = said(f"{number} {server.cue(f'{number}')}") | {"id": "same"}
        respond(server, conversation=conversation, input=[question])

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(ask, range(16)))
    items = listed(two[0], conversation)
    numbers = [int(item["content"][0]["text"].split()[0]) for item in items]
    assert numbers[::2] == numbers[1::2] and sorted(numbers[::2]) == list(range(16))
    assert len({item["id"] for item in items}) == 32


def test_a_failed_turn_adds_nothing_and_one_whose_conversation_went_says_so(two, gate):
    server, conversation = two[0], begun(two[0], [said("Hi.")])
    post(server, PATH, {"conversation": conversation, "input": "1" * 5000}, 400)
    assert len(listed(server, conversation)) == 1
    gate.clear()
    with ThreadPoolExecutor() as threads:
        body = {"conversation": conversation, "input": server.cue("One two three four five six.")}
        reply = threads.submit(server.send, "POST", PATH, body)
        wait_until(server.running_requests)
        openai_client(two[1]).conversations.delete(conversation)
        gate.set()
    assert (reply.result().status, reply.result().headers["x-toolwire-ignored"]) == (
        200,
        "conversation",
    )


def test_an_approval_is_answered_in_the_background_and_no_credential_is_stored(start, own_redis):
    with running_mcp() as shop, start("--allowed-mcp-hosts", shop.host) as server:
        tool = {"type": "mcp", "server_label": "shop", "server_url": shop.url}
        tool |= {"authorization": "SECRET", "headers": {"X-Key": "SECRET"}}
        body = {"conversation": begun(server), "tools": [tool], "background": True}

        def turn(given):
            return events_of(server, PATH, body | {"input": given})[-1]["response"]["output"]

        request = turn(server.cue(call("shop__order", item="tea"), "Ordered.", "Bye."))[-1]
        turn(
            [
                {
                    "type": "mcp_approval_response",
                    "approval_request_id": request["id"],
                    "approve": True,
                }
            ]
        )
        turn("Thanks.")
        kinds = [item["type"] for item in listed(server, body["conversation"])]
        assert len(shop.calls) == 1
    asked = ["message", "mcp_list_tools", "mcp_approval_request", "mcp_approval_response"]
    assert kinds == [*asked, "mcp_call", *["message"] * 3]
    assert not any(b"SECRET" in data for data in contents(own_redis.url))


@pytest.mark.parametrize(
    ("path", "body", "status", "param"),
    [
        ("/v1/conversations", {"metadata": {str(n): "" for n in range(17)}}, 400, "metadata"),
        ("/v1/conversations", {"items": [{"content": "No role."}]}, 400, "items[0].role"),
        ("/v1/conversations/ID/items", {}, 400, "items"),
        (
            "/v1/conversations",
            {"items": [KINDS[2] | {"tools": [{"type": "mcp"}]}]},
            400,
            "items[0].tools",
        ),
        ("/v1/conversations/ID/items", {"items": [said(""), {"type": "odd"}]}, 400, "items[1]"),
        ("/v1/conversations/ID/items", {"items": [{"id": 5}]}, 400, "items[0].id"),
        ("/v1/conversations/ID/items", {"items": [{"id": "msg_1"}]}, 404, "items[0]"),
        ("/v1/conversations/ID/items", {"items": [said("")] * 100}, 400, "conversation"),
        (PATH, {"conversation": "ID", "input": [said("")] * 100}, 400, "conversation"),
        (PATH, {"conversation": "ID", "input": [{"content": "No role."}]}, 400, "input[0].role"),
        (PATH, {"conversation": "conv_1", "input": "Hi."}, 404, "conversation"),
        (PATH, {"conversation": "", "input": "Hi."}, 404, "conversation"),
        ("/v1/conversations/ID/items?limit=101", None, 400, "limit"),
        ("/v1/conversations/ID/items?order=up", None, 400, "order"),
        ("/v1/conversations/ID/items?after=msg_1", None, 404, "after"),
    ],
)
def test_what_is_wrong_is_named_and_changes_nothing(two, path, body, status, param):
    server, conversation = two[0], begun(two[0], [said("Hi.")])
    data = None if body is None else json.dumps(body).replace("ID", conversation).encode()
    reply = server.send("POST" if data else "GET", path.replace("ID", conversation), data)
    assert (reply.status, json.load(reply)["error"]["param"]) == (status, param)
    assert len(listed(server, conversation)) == 1


@pytest.mark.parametrize("way", ["session", "conversation_id"])
def test_the_agents_sdk_remembers(two, way):
    server = two[0]

    @agents.function_tool
    def grep(path: str, pattern: str) -> str:
        return "One cat."

    async def talk():
        async with openai.AsyncOpenAI(base_url=server.base_url, api_key="dummy") as client:
            agent = agents.Agent(
                "A", tools=[grep], model=agents.OpenAIResponsesModel("any", client)
            )
            session = agents.OpenAIConversationsSession(
                conversation_id=begun(server), openai_client=client
            )
            options = {way: session if way == "session" else session.session_id}
            options["run_config"] = agents.RunConfig(tracing_disabled=True)
            await agents.Runner.run(agent, server.cue(call(**CATS), "A cat."), **options)
            await agents.Runner.run(agent, cue := server.cue("Yes.", record=True), **options)
            assert (await session.pop_item())["content"][0]["text"] == "Yes."
            return cue, await session.get_items()

    cue, items = asyncio.run(talk())
    kinds = ["message", "function_call", "function_call_output", "message", "message"]
    assert [item["type"] for item in items] == kinds
    prompt = post(server, "/detokenize", {"tokens": server.recorded_prompt(cue)})["prompt"]
    assert prompt.count("One cat.") == prompt.count("A cat.") == 1


def test_the_default_store_refuses_a_turn_before_it_evicts_a_conversation(stand_in):
    with serving(stand_in("hermes"), "--store-max-mb", 1) as server:
        padded = said("Hi.") | {"padding": "x" * 300_000}
        first, second = begun(server, [padded]), begun(server)
        body = {"conversation": second, "input": [padded]}
        assert post(server, PATH, body, 400)["error"]["code"] == "store_full"
        for _ in range(12):
            respond(server, input="Hi.", metadata={"padding": "x" * 100_000})
        assert listed(server, first)[0]["padding"] == padded["padding"]
        openai_client(server).conversations.delete(first)
        post(server, PATH, body)


def test_only_its_key_and_that_keys_heir_reach_a_conversation(url):
    store = opened(url)
    kept = store.conversations
    made = kept.create("key", {}, [said(ODD)]).id
    store.access.adopt("heir", ["key"])
    kept.add("heir", made, [said("More.")])
    assert [item.read.content for item in kept.get("key", made).items.values()] == [ODD, "More."]
    for attempt in kept.get, kept.delete, lambda *ids: kept.add(*ids, [said("")]):
        with pytest.raises(RequestError, match="was not found"):
            attempt("other", made)


def test_a_change_renews_the_expiry_of_the_whole(redis):
    kept = opened(redis.url, store_expiry=1000).conversations
    made = kept.create("key", {}, [said("Old.")]).id
    (name,) = redis.client.keys("toolwire:ledger:*")
    redis.client.expire(name, 100)
    kept.add("key", made, [said("New.")])
    assert redis.client.keys("toolwire:ledger:*") == [name] and redis.client.ttl(name) > 900


def test_a_store_that_lost_its_last_writes_is_read_anew(redis):
    one, other = (opened(redis.url).conversations for _ in range(2))
    made = one.create("key", {}, [said("Kept.")]).id
    (name,) = redis.client.keys("toolwire:ledger:*")
    saved = redis.client.dump(name)
    one.add("key", made, [said("Lost.")])
    assert len(one.get("key", made).items) == 2
    redis.client.restore(name, 0, saved, replace=True)
    other.add("key", made, [said("Later.")])
    assert [item.read.content for item in one.get("key", made).items.values()] == [
        "Kept.",
        "Later.",
    ]


@only_durable
def test_readers_agree_with_a_list_and_read_each_item_once(url):
    servers = [opened(url) for _ in range(3)]

    @settings(max_examples=20)
    @given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from("abcd")), max_size=15))
    def toggle(steps):
        made, expected = servers[0].conversations.create("key", {}, []).id, {}
        for step, (server, name) in enumerate(steps):
            kept = servers[server].conversations
            if expected.pop(name, None):
                kept.delete_item("key", made, name)
            else:
                expected[name] = f"Text {step}."
                before = kept.get("key", made).items
                kept.add("key", made, [said(expected[name]) | {"id": name}])
                assert before.items() <= kept.get("key", made).items.items()
        for server in servers:
            found = server.conversations.get("key", made)
            assert [(i, one.read.content) for i, one in found.items.items()] == [*expected.items()]
        assert b"".join(server.access.read(found.name).entries).count(b"Text") == len(expected)

    toggle()


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [RESPONSES_GREP, {"type": "web_search"}]},
        {"tools": [RESPONSES_GREP | {"defer_loading": True}, {"type": "tool_search"}]},
        {"input": [said("1" * 200), {"role": "assistant", "content": "Yes."}] * 30 + [said("Hi.")]}
        | {"truncation": "auto"},
    ],
)
def test_counting_gives_a_turns_input_tokens_and_adds_nothing(two, fields):
    client, conversation = openai_client(two[0]).responses, begun(two[0], [said("Earlier.")])
    body = {"conversation": conversation, "input": "Hi."} | fields
    counted = client.input_tokens.count(**body).input_tokens
    assert len(listed(two[0], conversation)) == 1
    assert counted == client.create(**body).usage.input_tokens


def test_a_summary_joins_it_and_stands_for_what_came_before(two):
    one, other = two
    conversation = begun(one, [said("Long ago."), {"role": "assistant", "content": "Yes."}])
    given = [said(one.cue("The summary.")), {"type": "compaction_trigger"}]
    respond(one, conversation=conversation, input=given)
    assert [item["type"] for item in listed(other, conversation)] == ["message"] * 3 + [
        "compaction"
    ]
    prompt = prompt_of(other, PATH, {"conversation": conversation, "input": "CUE"})
    assert "The summary." in prompt and "Long ago." not in prompt
