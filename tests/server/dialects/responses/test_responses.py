"""OpenAI's Responses."""

import json

import openai
import pytest

from tests.kit.engines import also_on_vllm
from tests.server.dialects.kit import (
    CATS,
    DOGS,
    RESPONSES_GREP,
    SCHEMA,
    THINK_SAY_CALL,
    call,
    events_of,
    openai_client,
    post,
    prompt_of,
    respond,
    said,
)

both_ways = pytest.mark.parametrize("stream", [False, True])
SHELL = {"type": "custom", "name": "shell", "description": "Run a script."}
FILES = {"type": "namespace", "name": "files", "description": "Local files.", "tools": []}
SCRIPT = 'echo "ä😀" \\\n\t| tee a\\b'


def user(content):
    return {"role": "user", "content": content}


def result(item, output="CUE"):
    return {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": output}


def prompt(server, **body):
    return prompt_of(server, "/v1/responses", body)


@both_ways
def test_reasoning_text_and_calls_become_items(hermes, stream):
    response = respond(hermes, stream, input=hermes.cue(THINK_SAY_CALL), tools=[RESPONSES_GREP])
    reasoning, text, *calls = response["output"]
    assert (reasoning["type"], said(reasoning), said(text)) == ("reasoning", "Search.", "Looking.")
    assert [json.loads(item["arguments"]) for item in calls] == [CATS, DOGS]
    assert len({item["call_id"] for item in calls}) == 2
    assert response["status"] == "completed"
    assert response["usage"]["output_tokens_details"]["reasoning_tokens"] > 0


@both_ways
@pytest.mark.parametrize(
    "output", [call(path="a " * 99, pattern=""), call("shell", input="rm -r a/b " * 99)]
)
def test_the_limit_leaves_a_response_incomplete_and_its_call_undelivered(hermes, stream, output):
    body = {"input": hermes.cue(f"Looking.\n{output}"), "tools": [RESPONSES_GREP, SHELL]}
    response = respond(hermes, stream, max_output_tokens=40, **body)
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    assert (response["status"], list(map(said, response["output"]))) == ("incomplete", ["Looking."])


def test_half_of_a_script_is_never_handed_over(hermes):
    body = {"input": hermes.cue(call("shell", input="rm -r a/b " * 99)), "tools": [SHELL]}
    *_, done, _ = events_of(hermes, "/responses", body | {"max_output_tokens": 40})
    assert (done["item"]["status"], done["item"]["input"]) == ("incomplete", "")


@pytest.mark.parametrize("kept", ["content", "encrypted_content", "reference"])
def test_reasoning_survives_a_round_trip(hermes, kept):
    body = {"tools": [RESPONSES_GREP], "include": ["reasoning.encrypted_content"]}
    reasoning, *rest = respond(hermes, input=hermes.cue(THINK_SAY_CALL), **body)["output"]
    if kept == "reference":
        returned = {"type": "item_reference", "id": reasoning["id"]}
    else:
        returned = {"type": "reasoning", "summary": [], kept: reasoning[kept]}
    text = prompt(hermes, input=[user("Go."), returned, *rest, *map(result, rest[1:])], **body)
    assert THINK_SAY_CALL in text


@both_ways
def test_custom_tools_take_free_text(hermes, stream):
    response = respond(hermes, stream, input=hermes.cue(call("shell", input=SCRIPT)), tools=[SHELL])
    (item,) = response["output"]
    assert (item["type"], item["name"], item["input"]) == ("custom_tool_call", "shell", SCRIPT)
    text = prompt(hermes, input=[user("Go."), item, result(item)], tools=[SHELL])
    assert call("shell", input=SCRIPT) in text


@both_ways
def test_namespaces_keep_equal_names_apart(hermes, stream):
    tools = [RESPONSES_GREP, FILES | {"tools": [RESPONSES_GREP, SHELL]}]
    output = "\n".join(
        [call("files__grep", **CATS), call(**DOGS), call("files__shell", input="ls")]
    )
    items = respond(hermes, stream, input=hermes.cue(output), tools=tools)["output"]
    names = [(item.get("namespace"), item["name"]) for item in items]
    assert names == [("files", "grep"), (None, "grep"), ("files", "shell")]
    text = prompt(hermes, input=[user("Go."), *items, *map(result, items)], tools=tools)
    assert output in text
    assert text.count("Local files.") == 1


def test_an_item_can_bring_tools(hermes):
    brought = {"type": "additional_tools", "role": "developer"}
    brought["tools"] = [FILES | {"name": "functions", "tools": [RESPONSES_GREP]}]
    (item,) = respond(hermes, input=[brought, user(hermes.cue(call(**CATS)))])["output"]
    assert (item["namespace"], item["name"]) == ("functions", "grep")


@pytest.mark.parametrize(
    ("fields", "allowed", "refused"),
    [
        ({"tool_choice": "required"}, call(**CATS), "No call."),
        (
            {"tool_choice": {"type": "function", "name": "grep"}},
            call(**CATS),
            call("shell", input=""),
        ),
        (
            {"tool_choice": {"type": "custom", "name": "shell"}},
            call("shell", input=""),
            call(**CATS),
        ),
        (
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [SHELL]}},
            "No call.",
            call(**CATS),
        ),
        ({"text": {"format": {"type": "json_object"}}}, "{}", "Prose."),
        (
            {"text": {"format": {"type": "json_schema", "name": "hit", "schema": SCHEMA}}},
            json.dumps(CATS),
            '{"path": 1}',
        ),
    ],
)
def test_choices_and_formats_constrain(hermes, fields, allowed, refused):
    """The scripted model ignores its grammar, so the engine fails what the grammar forbids."""
    fields = fields | {"tools": [RESPONSES_GREP, SHELL]}
    assert respond(hermes, input=hermes.cue(allowed), **fields)["status"] == "completed"
    response = hermes.send("POST", "/v1/responses", {"input": hermes.cue(refused)} | fields)
    assert response.status >= 400


def test_an_error_in_mid_stream_fails_the_response(hermes):
    body = {"input": hermes.cue("Looking. " + call("unknown")), "tools": [RESPONSES_GREP]}
    *_, error, failed = events_of(hermes, "/v1/responses", body)
    assert (error["type"], failed["response"]["status"]) == ("error", "failed")
    assert error["message"] == error["error"]["message"] == failed["response"]["error"]["message"]


@both_ways
@also_on_vllm
def test_a_stored_response_is_continued_fetched_and_deleted(hermes, stream):
    client, question = openai_client(hermes), user(hermes.cue(THINK_SAY_CALL))
    tools = {"tools": [RESPONSES_GREP]}
    first = respond(hermes, stream, input=[question], instructions="Old rules.", **tools)
    results = [result(item) for item in first["output"][2:]]
    by_id = prompt(hermes, previous_response_id=first["id"], input=results, **tools)
    assert by_id == prompt(hermes, input=[question, *first["output"], *results], **tools)
    assert json.load(hermes.send("GET", f"/responses/{first['id']}")) == first

    second = respond(hermes, previous_response_id=first["id"], input=results, **tools)
    client.responses.delete(first["id"])
    assert "Looking." in prompt(hermes, previous_response_id=second["id"], input="CUE")
    for use in client.responses.retrieve, client.responses.delete:
        with pytest.raises(openai.NotFoundError, match="deleted or evicted"):
            use(first["id"])


def test_what_was_not_stored_is_not_found(hermes):
    unstored = respond(hermes, input=hermes.cue("Hi."), store=False)
    body = {"input": "And?", "previous_response_id": unstored["id"]}
    error = post(hermes, "/v1/responses", body, 404)["error"]
    assert (error["param"], error["code"]) == (
        "previous_response_id",
        "previous_response_not_found",
    )
    post(hermes, "/v1/responses", {"input": [{"id": unstored["output"][0]["id"]}]}, 404)


def test_an_image_in_a_result_becomes_a_note(hermes):
    past = {"type": "function_call", "call_id": "c", "name": "grep", "arguments": "{}"}
    parts = [{"type": "input_text", "text": "CUE"}, {"type": "input_image", "image_url": "data:,"}]
    text = prompt(hermes, input=[user("Go."), past, result(past, parts)])
    assert "CUE\n[input_image left out: this model reads only text]" in text


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"input": []}, "input"),
        (
            {"input": [user([{"type": "input_image", "image_url": "data:,"}])]},
            "input[0].content[0]",
        ),
        ({"input": [user([{"type": "input_file", "file_id": "f"}])]}, "input[0].content[0]"),
        ({"input": [{"content": "Hi"}]}, "input[0].role"),
        ({"input": [{"type": "function_call", "call_id": "c"}]}, "input[0].name"),
        ({"input": [{"type": "compaction", "encrypted_content": "x"}]}, "input[0]"),
        ({"background": True, "store": False}, "background"),
        ({"conversation": "conv_1", "previous_response_id": "resp_1"}, "conversation"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"reasoning": {"effort": "vast"}}, "reasoning.effort"),
        ({"tools": [{"type": "function", "function": {"name": "grep"}}]}, "tools"),
        ({"tools": [SHELL, {"type": "function", "name": "shell"}]}, "tools"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tools"),
        ({"tools": [SHELL], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"text": {"format": {"type": "json_schema", "schema": {"type": 5}}}}, "text.format"),
    ],
)
def test_bad_requests_name_their_field(hermes, body, param):
    assert post(hermes, "/responses", {"input": "Hi"} | body, 400)["error"]["param"] == param


def function(name):
    return {"type": "function", "name": name}


def updating(**settings):
    return {"type": "configuration_update", **settings}


@pytest.mark.parametrize(
    ("updates", "offered"),
    [
        ([{"add": [{"definition": function("third")}]}], "first second third"),
        ([{"remove": [function("first")]}], "second"),
        (
            [{"remove": [function("first")]}, {"add": [{"reference": function("first")}]}],
            "first second",
        ),
        (
            [{"replace": [{"reference": function("second")}, {"definition": function("third")}]}],
            "second third",
        ),
        ([{"replace": []}], ""),
    ],
)
def test_the_history_changes_the_tools_in_order(hermes, updates, offered):
    items = [*(updating(tools=update) for update in updates), {"role": "user", "content": "CUE"}]
    body = {"input": items, "tools": [function("first"), function("second")]}
    prompt = prompt_of(hermes, "/v1/responses", body)
    assert [
        name for name in ("first", "second", "third") if f'"{name}"' in prompt
    ] == offered.split()


def test_a_setting_stays_in_effect_in_a_stored_conversation(hermes):
    update = updating(
        reasoning={"effort": "none"}, tools={"add": [{"definition": function("third")}]}
    )
    first = respond(hermes, input=[update, {"role": "user", "content": "Hi."}])
    prompt = prompt_of(
        hermes, "/v1/responses", {"input": "CUE", "previous_response_id": first["id"]}
    )
    assert prompt.endswith("</think>\n\n") and '"third"' in prompt


def test_an_update_replaces_the_format_of_the_answer(hermes):
    items = [
        updating(text={"format": {"type": "text"}}),
        {"role": "user", "content": hermes.cue("Hi.")},
    ]
    (item,) = respond(hermes, input=items, text={"format": {"type": "json_object"}})["output"]
    assert said(item) == "Hi."


@pytest.mark.parametrize("stream", [False, True])
def test_a_search_that_the_client_runs_brings_a_tool(hermes, stream):
    cue = hermes.cue(call("tool_search", query="wind"), call("get_wind"), record=True)
    body = {"tools": [{"type": "tool_search", "execution": "client"}]}
    first = respond(hermes, stream, input=cue, **body)
    (search,) = first["output"]
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"query": "wind"})
    found = {
        "type": "tool_search_output",
        "call_id": search["call_id"],
        "tools": [function("get_wind")],
    }
    second = respond(hermes, stream, input=[found], previous_response_id=first["id"], **body)
    assert second["output"][0]["name"] == "get_wind"
    prompt = post(hermes, "/detokenize", {"tokens": hermes.recorded_prompt(cue)})["prompt"]
    assert call("tool_search", query="wind") in prompt
