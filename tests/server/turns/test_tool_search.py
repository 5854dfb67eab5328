"""Deferred tools, the searches that find them, and the cache that they leave alone."""

import asyncio
import json

import agents
import openai
import pytest

from tests.server.dialects.kit import (
    MESSAGES_GREP,
    RESPONSES_GREP,
    anthropic_client,
    call,
    message,
    post,
    prompt_of,
    respond,
    too_long,
)

both_ways = pytest.mark.parametrize("stream", [False, True])
SEARCH = {"type": "tool_search"}
REGEX = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
BM25 = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
PORT = {"type": "object", "properties": {"port": {"type": "string", "description": "A harbour."}}}
ABOUT = {
    "get_tide": "When the water is high.",
    "getWindSpeed": "How hard it blows.",
    "listGitHubRepositories": "What an owner has published.",
    "forecast": "查询城市的天气",
    **{f"filler_{n}": f"Stands for the tool {n} of many." for n in range(200)},
}
FUNCTIONS = [
    {"type": "function", "name": n, "description": d, "parameters": PORT, "defer_loading": True}
    for n, d in ABOUT.items()
]
DEFERRED = [
    {"name": name, "description": about, "input_schema": PORT, "defer_loading": True}
    for name, about in ABOUT.items()
]
SCRIPT = {"type": "custom", "name": "script", "description": "Steer a boat.", "defer_loading": True}
BOATS = {
    "type": "namespace",
    "name": "boats",
    "description": "The fleet.",
    "tools": [
        FUNCTIONS[0] | {"name": "moor", "description": "Tie a boat up."},
        SCRIPT | {"format": {"type": "grammar", "syntax": "regex", "definition": "left|right"}},
    ],
}
TIDE = call("get_tide", port="Oban")


def user(content):
    return {"role": "user", "content": content}


def said(content):
    return {"role": "assistant", "content": content}


def recorded(server, cue):
    return post(server, "/detokenize", {"tokens": server.recorded_prompt(cue)})["prompt"]


def is_refused(server, path, body, output):
    """The scripted model fails where the grammar does not let it write this."""
    body = json.dumps(body).replace("CUE", server.cue(output)).encode()
    return server.send("POST", path, body).status != 200


def test_deferred_tools_cost_only_a_hint_and_cannot_be_called(hermes):
    body = {"input": "CUE", "tools": [SEARCH, *FUNCTIONS, BOATS]}
    prompt = prompt_of(hermes, "/v1/responses", body)
    assert "boats: The fleet." in prompt and "get_tide, getWindSpeed" in prompt
    assert "A harbour." not in prompt and "moor" not in prompt and len(prompt) < 1600
    assert is_refused(hermes, "/v1/responses", body, TIDE)


@both_ways
@pytest.mark.parametrize("way", ["resent", "stored"])
def test_responses_finds_a_tool_and_the_next_turn_goes_on_from_there(hermes, stream, way):
    searches = f"{call('tool_search', query='boat')}\n{call('tool_search', query='high water')}"
    calls = f"{call('boats__script', input='left')}\n{TIDE}"
    cue, tools = hermes.cue(searches, calls, record=True), [SEARCH, *FUNCTIONS, BOATS]
    first = respond(hermes, stream, input=cue, tools=tools)
    one, _, boats, tide, *made = output = first["output"]
    assert (one["execution"], one["arguments"]) == ("server", {"query": "boat"})
    assert {tool["name"] for tool in boats["tools"][0]["tools"]} == {"moor", "script"}
    assert tide["tools"] == [FUNCTIONS[0] | {"strict": False}]
    assert [(item["type"], item["namespace"], item["name"]) for item in made] == [
        ("custom_tool_call", "boats", "script"),
        ("function_call", "get_tide", "get_tide"),
    ]
    after = hermes.cue(call("boats__moor", port="Oban"), record=True)
    results = [
        {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": after}
        for item in made
    ]
    body = {"input": results, "previous_response_id": first["id"]}
    body = body if way == "stored" else {"input": [user(cue), *output, *results]}
    assert respond(hermes, tools=tools, **body)["output"][0]["name"] == "moor"
    assert recorded(hermes, after).startswith(recorded(hermes, cue) + calls)


@both_ways
def test_messages_finds_a_tool_and_the_next_turn_goes_on_from_there(hermes, stream):
    searches = [call(REGEX["name"], pattern=pattern) for pattern in ("(?<=a", "^nothing$", "TIDE$")]
    cue, after = hermes.cue(*searches, TIDE, record=True), hermes.cue("At noon.", record=True)
    client = anthropic_client(hermes).messages
    body = {"model": "m", "max_tokens": 500, "tools": [REGEX, *DEFERRED]}
    if stream:
        with client.stream(messages=[user(cue)], **body) as events:
            first = events.get_final_message()
    else:
        first = client.create(messages=[user(cue)], **body)
    wrong, none, some = (block.content for block in first.content[1:6:2])
    assert (wrong.error_code, none.tool_references) == ("invalid_tool_input", [])
    assert [reference.tool_name for reference in some.tool_references] == ["get_tide"]
    assert (first.content[4].type, first.stop_reason) == ("server_tool_use", "tool_use")
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": after}
    history = [user(cue), said(first.content), user([result])]
    client.create(messages=history, **body)
    assert recorded(hermes, after).startswith(recorded(hermes, cue) + TIDE)
    counted = client.count_tokens(model="m", messages=history, tools=body["tools"])
    assert counted.input_tokens == len(hermes.recorded_prompt(after))


def found(server, search, tools=DEFERRED, **arguments):
    cue = server.cue(call(search["name"], **arguments), "Done.")
    result = message(server, messages=[user(cue)], tools=[search, *tools])["content"][1]["content"]
    return result.get("error_code") or [one["tool_name"] for one in result["tool_references"]]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("wind speeds", "getWindSpeed"),
        ("the tides", "get_tide"),
        ("github", "listGitHubRepositories"),
        ("listing a repo", "listGitHubRepositories"),
        ("天气", "forecast"),
        ("filler_17", "filler_17"),
        ('"tide" NOT (x* NEAR a:b \0', "get_tide"),
    ],
)
def test_words_find_names_however_they_are_joined(hermes, query, best):
    assert found(hermes, BM25, query=query)[0] == best


def test_a_search_gives_at_most_five_and_names_come_first(hermes):
    assert found(hermes, BM25, query="?") == found(hermes, BM25, query="zebra") == []
    assert len(found(hermes, BM25, query="harbour")) == 5
    assert found(hermes, REGEX, pattern="high|speed") == ["getWindSpeed", "get_tide"]


def test_a_pattern_cannot_hang_the_server(hermes):
    tools = [DEFERRED[0] | {"description": "a" * 5000 + "!"}]
    assert found(hermes, REGEX, tools, pattern="^(a+)+$") == []
    assert found(hermes, REGEX, tools, pattern=r"\pL{999}" * 50) == "invalid_tool_input"


def test_a_forced_search_leaves_the_found_tool_callable(hermes):
    cue = hermes.cue(call(BM25["name"], query="tide"), TIDE)
    body = {"tools": [BM25, *DEFERRED], "tool_choice": {"type": "tool", "name": BM25["name"]}}
    assert message(hermes, messages=[user(cue)], **body)["content"][-1]["name"] == "get_tide"


def test_a_search_finds_only_allowed_tools(hermes):
    allowed = [SEARCH, {"type": "function", "name": "getWindSpeed"}]
    body = {"tools": [SEARCH, *FUNCTIONS], "tool_choice": {"type": "allowed_tools"}}
    body["tool_choice"]["tools"] = allowed
    cue = hermes.cue(call("tool_search", query="tide wind"), "Done.")
    (tool,) = respond(hermes, input=cue, **body)["output"][1]["tools"]
    assert tool["name"] == "getWindSpeed"


def test_the_limit_on_calls_loads_no_tools(hermes):
    search = call("tool_search", query="tide")
    cue = hermes.cue(search, search, TIDE, record=True)
    response = respond(hermes, input=cue, tools=[SEARCH, *FUNCTIONS], max_tool_calls=1)
    assert response["output"][-1]["name"] == "get_tide"
    assert "Stands for" not in recorded(hermes, cue)


def test_a_forced_tool_is_loaded_and_stays_where_it_was_shown(hermes):
    cue, after = hermes.cue(TIDE, record=True), hermes.cue(TIDE, record=True)
    tools, forced = [BM25, *DEFERRED], {"type": "tool", "name": "get_tide"}
    (use,) = message(hermes, messages=[user(cue)], tools=tools, tool_choice=forced)["content"]
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": after}
    message(hermes, messages=[user(cue), said([use]), user([result])], tools=tools)
    assert recorded(hermes, after).startswith(recorded(hermes, cue) + TIDE)
    assert "water is high" in recorded(hermes, cue).partition(cue)[2]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/responses", {"input": "CUE", "tools": [RESPONSES_GREP, FUNCTIONS[0]]}),
        ("/v1/messages", {"messages": [user("CUE")], "max_tokens": 99, "tools": DEFERRED[:1]}),
    ],
)
def test_tools_that_nothing_could_find_are_listed(hermes, path, body):
    assert "water is high" in prompt_of(hermes, path, body).partition("CUE")[0]


def test_a_clients_own_search_keeps_the_cache(hermes):
    """Claude Code sends a deferred tool only once its ToolSearch has found it."""
    cue = hermes.cue(call(path=".", pattern="tide"), TIDE)
    first = message(hermes, messages=[user(cue)], tools=[MESSAGES_GREP])
    content = [{"type": "tool_reference", "tool_name": "get_tide"}]
    result = {"type": "tool_result", "tool_use_id": first["content"][0]["id"], "content": content}
    history = [user(cue), said(first["content"]), user([result])]
    second = message(hermes, messages=history, tools=[DEFERRED[0], MESSAGES_GREP])
    assert second["content"][0]["name"] == "get_tide"
    asked = first["usage"]["input_tokens"] + first["usage"]["cache_read_input_tokens"]
    assert second["usage"]["cache_read_input_tokens"] > asked - 32


NEW_GREP = RESPONSES_GREP | {"parameters": PORT | {"required": ["port"]}}
OLD_CALL, NEW_CALL = call(path=".", pattern="a"), call(port="Oban")
GREP = {"type": "function", "name": "grep"}


def update(**tools):
    return {"type": "configuration_update", "tools": tools}


@pytest.mark.parametrize(
    ("tools", "items", "allowed", "refused"),
    [
        ([], [{"type": "additional_tools", "tools": [RESPONSES_GREP]}], OLD_CALL, NEW_CALL),
        ([RESPONSES_GREP], [update(add=[{"definition": NEW_GREP}])], NEW_CALL, OLD_CALL),
        ([RESPONSES_GREP], [update(remove=[GREP])], "No.", OLD_CALL),
        ([NEW_GREP], [update(replace=[]), update(add=[{"reference": GREP}])], NEW_CALL, OLD_CALL),
        ([NEW_GREP, SEARCH, BOATS], [update(replace=[{"reference": BOATS}])], "No.", NEW_CALL),
    ],
    ids=["first", "redefined", "removed", "back", "replaced"],
)
def test_a_change_holds_from_its_place_on(hermes, tools, items, allowed, refused):
    before = prompt_of(hermes, "/v1/responses", {"input": "CUE", "tools": tools})
    history = [user("CUE"), said("Done."), *items]
    after = prompt_of(hermes, "/v1/responses", {"input": history, "tools": tools})
    assert after.startswith(before + "Done.")
    body = {"input": [user("Hi."), *history[1:], user("CUE")], "tools": tools}
    assert not is_refused(hermes, "/v1/responses", body, allowed)
    assert is_refused(hermes, "/v1/responses", body, refused)


@pytest.mark.parametrize("way", ["truncation", "compaction", "clearing"])
def test_a_found_tool_outlasts_its_search(hermes, way):
    if way == "clearing":
        body = {"tools": [BM25, *DEFERRED], "max_tokens": 99}
        cue = hermes.cue(call(BM25["name"], query="tide"), "Done.")
        first = message(hermes, messages=[user(cue)], **body)
        body["messages"] = [user("Hi."), said(first["content"]), user("CUE")]
        none = {"type": "tool_uses", "value": 0}
        edit = {"type": "clear_tool_uses_20250919", "trigger": none, "keep": none}
        prompt = prompt_of(hermes, "/v1/messages", body | {"context_management": {"edits": [edit]}})
    else:
        body = {"tools": [SEARCH, *FUNCTIONS], "truncation": "auto"}
        cue = hermes.cue(call("tool_search", query="tide"), "Done.")
        history = [user("Hi."), *respond(hermes, input=cue, **body)["output"]]
        if way == "compaction":
            history += user(hermes.cue("All so far.")), {"type": "compaction_trigger"}
            history = respond(hermes, input=history, **body)["output"]
        else:
            history += user(too_long(hermes)), said("Done.")
        prompt = prompt_of(hermes, "/v1/responses", body | {"input": [*history, user("CUE")]})
    assert "Tools found" not in prompt and prompt.count("water is high") == 1


def test_short_changes_cannot_multiply_into_a_huge_prompt(hermes):
    body = {"input": [user("Hi."), *[update(replace=[])] * 1000], "tools": [SEARCH, *FUNCTIONS]}
    assert post(hermes, "/v1/responses", body, 400)["error"]["code"] == "limit_exceeded"


def test_a_deferred_tools_bad_name_is_refused_at_once(hermes):
    tools = [SEARCH, FUNCTIONS[0] | {"name": "a\nb"}]
    error = post(hermes, "/v1/responses", {"input": "Hi.", "tools": tools}, 400)["error"]
    assert "tool name" in error["message"]


def test_the_agents_sdk_finds_and_runs_a_deferred_tool(hermes):
    @agents.function_tool(defer_loading=True)
    def get_tide(port: str) -> str:
        """When the water is high."""
        return hermes.cue(f"At noon in {port}.")

    async def ask():
        async with openai.AsyncOpenAI(base_url=hermes.base_url, api_key="dummy") as client:
            model = agents.OpenAIResponsesModel("m", client)
            agent = agents.Agent("sailor", model=model, tools=[agents.ToolSearchTool(), get_tide])
            cue = hermes.cue(call("tool_search", query="tide"), TIDE)
            quiet = agents.RunConfig(tracing_disabled=True)
            return await agents.Runner.run(agent, cue, run_config=quiet)

    assert asyncio.run(ask()).final_output == "At noon in Oban."
