import asyncio
import json

import pytest
from anthropic.types.beta import BetaMessage
from openai.types.responses import CompactedResponse

from tests.kit.long_loops import ASKS_FOR_SUMMARY, CONTEXT
from tests.server.dialects.kit import (
    anthropic_client,
    call,
    events_of,
    openai_client,
    post,
    respond,
)
from tests.server.turns.fitting.kit import (
    MESSAGES_READ,
    READ,
    blocks,
    item_round,
    items,
    page,
    pages_in,
    seen,
    user,
)

PATH, COMPACT, MESSAGES = "/v1/responses", "/v1/responses/compact", "/v1/messages"
FIXED = {"instructions": "The rules.", "tools": [READ]}
AUTOMATIC = {"context_management": [{"type": "compaction", "compact_threshold": 2000}]}
SUMMARY, ENDLESS = "Ten pages are read.", " word" * CONTEXT


def cued(server, history, summary=SUMMARY, answer="Done."):
    """The summary ends in the cue for the answer, since it may replace the history's own."""
    following = server.cue(answer) if summary.strip() else ""
    cue = server.cue(answer, per_step=512, instead={ASKS_FOR_SUMMARY: f"{summary} {following}"})
    return json.loads(json.dumps(history).replace("CUE", cue))


def compacted(server, given, **more):
    return seen(server, COMPACT, FIXED | {"input": given} | more, SUMMARY)


def after(server, given, **more):
    return seen(server, PATH, FIXED | {"input": [*given, user("CUE")]} | more).prompt


def edit(**fields):
    trigger = {"type": "input_tokens", "value": 2000}
    edits = [{"type": "compact_20260112", "trigger": trigger, **fields}]
    return {"context_management": {"edits": edits}, "tools": [MESSAGES_READ], "max_tokens": 500}


def test_the_summary_goes_on_from_the_cached_prompt(short):
    history = items(10)
    for at in range(len(history) - 2, 0, -2):  # This template drops it before a user's message.
        history.insert(at, {"type": "reasoning", "content": f"Thought {at}."})
    cue = short.cue(SUMMARY, record=True)
    body = FIXED | {"input": json.loads(json.dumps(history).replace("CUE", cue)), "model": "m"}
    before = respond(short, **body)["usage"]["input_tokens"]
    reply = openai_client(short).responses.compact(**body)
    CompactedResponse.model_validate(reply.to_dict())
    assert reply.usage.input_tokens_details.cached_tokens > before - 2 * 64
    assert reply.usage.input_tokens < before + 200 and reply.usage.output_tokens < 20
    assert [item.type for item in reply.output] == ["compaction"]


def test_the_item_opens_on_another_server(short, hermes):
    rules = [{"role": "system", "content": "Be brief."}]
    given = [*rules, *items(10)]
    given.insert(4, {"role": "developer", "content": "Use French."})
    output = compacted(short, given).reply["output"]
    prompt = after(hermes, output)
    said = "The rules.", "Be brief.", "The task.", SUMMARY, "Use French."
    assert [prompt.count(text) for text in said] == [1] * 5 and pages_in(prompt) == []
    assert after(hermes, [*given, *output]) == after(hermes, [*rules, *output]) == prompt
    newer = after(hermes, [{"role": "system", "content": "Be long."}, *output], instructions="New.")
    assert "Be long." in newer and "Be brief." not in newer and "The rules." not in newer


def test_what_a_client_keeps_before_the_item_stays(short):
    """As Codex does with its user's messages and its project's notes."""
    output = compacted(short, items(10)).reply["output"]
    prompt = after(short, [user("The notes."), user("The task."), *output])
    assert prompt.count("The notes.") == prompt.count("The task.") == 1


def test_a_call_that_awaits_its_result_stays(short):
    waiting, result = item_round(10, 1)
    output = compacted(short, [*items(10), waiting]).reply["output"]
    prompt = after(short, [*output, result])
    assert prompt.index(SUMMARY) < prompt.index('{"page": 10}') < prompt.index("<page 10>")


@pytest.mark.parametrize("stream", [False, True])
def test_a_trigger_item_gives_only_the_summary(short, stream):
    given = [*cued(short, items(10)), {"type": "compaction_trigger"}]
    reply = respond(short, stream, input=given, **FIXED)
    assert [item["type"] for item in reply["output"]] == ["compaction"]
    assert reply["status"] == "completed" and reply["usage"]["input_tokens"] > 3000
    prompt = after(short, [], previous_response_id=reply["id"])
    assert SUMMARY in prompt and pages_in(prompt) == []
    assert after(short, [*given, *reply["output"]]) == prompt


@pytest.mark.parametrize("stream", [False, True])
def test_past_its_threshold_a_response_begins_with_a_summary(short, stream):
    small = respond(short, stream, input=cued(short, items(3)), **FIXED, **AUTOMATIC)
    assert [item["type"] for item in small["output"]] == ["message"]
    given = cued(short, items(10), answer=call("read", page=10))
    reply = respond(short, stream, input=given, **FIXED, **AUTOMATIC)
    summary, made = reply["output"]
    assert (summary["type"], made["name"]) == ("compaction", "read")
    result = [item_round(10)[1] | {"call_id": made["call_id"]}]
    prompts = [
        after(short, [*given, summary, made, *result], **AUTOMATIC),
        after(short, [summary, made, *result], **AUTOMATIC),
        after(short, [{"id": summary["id"]}, made, *result], **AUTOMATIC),
        after(short, result, previous_response_id=reply["id"], **AUTOMATIC),
    ]
    assert len(set(prompts)) == 1 and pages_in(prompts[0]) == [9, 10]
    assert prompts[0].index("The task.") < prompts[0].index(SUMMARY)


def test_the_users_new_question_stays_word_for_word(short):
    chat = [user(page(0, 3000)), {"role": "assistant", "content": "Read."}, user("Why? CUE")]
    found = seen(short, PATH, {"input": chat} | AUTOMATIC, SUMMARY, "Because.")
    assert found.prompt.index(SUMMARY) < found.prompt.index("Why?") and not pages_in(found.prompt)
    assert found.headers["x-toolwire-changed"] == "compaction"


def test_a_history_far_over_the_context_is_summarised_in_parts(short):
    given = [user("The task.")]
    cues = [short.cue(f"Summary {number}.", record=True) for number in range(100)]
    for number, cue in enumerate(cues):
        given += item_round(number, 20_000 if number == 50 else 900, f" {cue}")
    reply = post(short, COMPACT, FIXED | {"input": given})
    used = [cue for cue in cues if (short.scripts / f"{cue.split('#')[1]}.prompt").exists()]
    ids = map(short.recorded_prompt, used)
    prompts = [post(short, "/detokenize", {"tokens": each})["prompt"] for each in ids]
    assert pages_in("".join(prompts)) == [n for n in range(100) if n != 50]
    assert f"Summary {pages_in(prompts[0])[-1]}." in prompts[1]
    assert 110_000 < reply["usage"]["input_tokens"] < 130_000
    assert "Summary 99." in after(short, reply["output"])


@pytest.mark.parametrize(
    "summary, cause", [("", "empty"), (ENDLESS, "cut off")], ids=["empty", "cut"]
)
def test_a_summary_that_fails_loses_nothing(short, summary, cause):
    given = cued(short, items(10), summary)
    error = post(short, COMPACT, {"input": given}, 422)["error"]
    assert error["code"] == "compaction_failed" and cause in error["message"]
    response = short.send("POST", PATH, {"input": given} | AUTOMATIC)
    reply = json.load(response)
    assert [item["type"] for item in reply["output"]] == ["message"]
    assert response.getheader("x-toolwire-ignored") == "compaction"
    assert pages_in(after(short, [], previous_response_id=reply["id"])) == list(range(10))

    messages = cued(short, blocks(10), summary)
    reply = post(short, MESSAGES, {"messages": messages} | edit(pause_after_compaction=True))
    assert [block.get("content") for block in reply["content"]] == [None, None]
    assert (reply["content"][1]["text"], reply["stop_reason"]) == ("Done.", "end_turn")
    messages += {"role": "assistant", "content": reply["content"]}, user("CUE")
    prompt = seen(short, MESSAGES, {"messages": messages, "max_tokens": 9}).prompt
    assert pages_in(prompt) == list(range(10))


def test_a_stream_for_a_summary_that_fails_has_no_item(short):
    given = [*cued(short, items(10), ""), {"type": "compaction_trigger"}]
    error = post(short, PATH, {"input": given, "stream": False}, 422)["error"]
    events = events_of(short, PATH, {"input": given})
    assert (events[-2]["code"], events[-1]["response"]["output"]) == (error["code"], [])


def test_a_message_that_is_continued_is_not_summarised(short):
    begun = {"role": "assistant", "content": "It begins CUE"}
    found = seen(
        short, MESSAGES, edit() | {"messages": [*cued(short, blocks(10)), begun]}, " here."
    )
    assert found.prompt.endswith("It begins CUE") and SUMMARY in found.prompt
    assert [block["type"] for block in found.reply["content"]] == ["compaction", "text"]


def test_a_failed_summary_of_an_overflow_is_an_overflow(short):
    given = cued(short, [*items(20), *item_round(20, 3000, " CUE")], "")
    error = post(short, PATH, {"input": given} | AUTOMATIC, 400)["error"]
    assert error["code"] == "context_length_exceeded" and "empty summary" in error["message"]
    reply = respond(short, input=given, truncation="auto", **AUTOMATIC)
    assert [item["type"] for item in reply["output"]] == ["message"]


@pytest.mark.parametrize(
    "item, cause",
    [
        ({"type": "compaction", "encrypted_content": "gAAAAAB"}, "another server"),
        ({"type": "compaction", "encrypted_content": "toolwire.summary.2.e30="}, "upgrade"),
        ({"type": "compaction", "encrypted_content": "toolwire.summary.1.e30="}, "damaged"),
        ({"type": "compaction", "encrypted_content": "toolwire.summary.1.e"}, "damaged"),
    ],
)
def test_an_item_that_cannot_be_read_is_named(short, item, cause):
    error = post(short, PATH, {"input": [user("Hi."), item, user("So?")]}, 400)["error"]
    assert error["param"] == "input[1]" and cause in error["message"]


def test_wrong_requests_are_named(short):
    early = {"input": [user("Hi."), {"type": "compaction_trigger"}, user("So?")]}
    assert "must be the last" in post(short, PATH, early, 400)["error"]["message"]
    assert "no conversation" in post(short, COMPACT, FIXED, 400)["error"]["message"]
    both = edit() | {"messages": [user("Hi.")], "compaction": {"type": "summarize"}}
    assert "cannot go with" in post(short, MESSAGES, both, 400)["error"]["message"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_message_begins_with_its_compaction_block(short, stream):
    body = edit() | {"messages": cued(short, blocks(10)), "model": "m", "system": "The rules."}
    client = anthropic_client(short).beta.messages
    if stream:
        with client.stream(**body) as events:
            reply = events.get_final_message()
    else:
        reply = BetaMessage.model_validate(client.create(**body).to_dict())
    block, text = reply.content
    assert block.content.startswith(SUMMARY) and (text.text, reply.stop_reason) == (
        "Done.",
        "end_turn",
    )
    summary, answer = reply.usage.iterations
    assert (summary.type, answer.type) == ("compaction", "message")
    assert summary.input_tokens + summary.cache_read_input_tokens > 3000
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (answer.input_tokens, 3)
    turn = {"role": "assistant", "content": [each.to_dict() for each in reply.content]}
    prompts = {
        seen(short, MESSAGES, body | {"messages": [*earlier, turn, user("CUE")]}).prompt
        for earlier in ([], body["messages"])
    }
    assert [(pages_in(p), p.count("The rules.")) for p in prompts] == [([9], 1)]


def test_a_pause_is_resumed_even_under_too_low_a_trigger(short):
    fields = edit(pause_after_compaction=True, instructions="Name the rivers.")
    fields["context_management"]["edits"][0]["trigger"]["value"] = 1
    found = seen(
        short, MESSAGES, fields | {"messages": blocks(10)}, f"{SUMMARY} {short.cue('On.')}"
    )
    assert ASKS_FOR_SUMMARY in found.prompt and "Name the rivers." in found.prompt
    assert found.reply["stop_reason"] == "compaction" and len(found.reply["content"]) == 1
    messages = [*blocks(10), {"role": "assistant", "content": found.reply["content"]}]
    assert post(short, MESSAGES, fields | {"messages": messages})["content"][0]["text"] == "On."


def test_a_summary_on_request_is_signed_and_keeps_the_tools(short):
    late = {"name": "late", "description": "It came late.", "input_schema": {"type": "object"}}
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": late}}
    messages = blocks(10)
    messages.insert(3, {"role": "system", "content": [added]})
    body = {"tools": [MESSAGES_READ], "max_tokens": 500}
    asked = {"messages": messages, "compaction": {"type": "summarize", "instructions": "Shorten."}}
    found = seen(short, MESSAGES, body | asked, SUMMARY)
    assert "Shorten." in found.prompt and ASKS_FOR_SUMMARY not in found.prompt
    reply = BetaMessage.model_validate(found.reply)
    [block] = reply.content
    assert (block.content, reply.stop_reason) == (SUMMARY, "compaction") and block.signature
    assert [step.type for step in reply.usage.iterations] == ["compaction"]
    for lost in {}, {"encrypted_content": None}, {"tool_changes": None}:
        sent = [{"role": "assistant", "content": [block.to_dict() | lost]}, user("CUE")]
        found = seen(short, MESSAGES, body | {"messages": sent}, call("late"))
        assert found.reply["content"][0]["name"] == "late"
        assert found.prompt.count("It came late.") == found.prompt.count(SUMMARY) == 1


def test_counting_honours_a_block_but_makes_none(short):
    def count(messages, **more):
        return post(short, f"{MESSAGES}/count_tokens", {"messages": messages} | more)[
            "input_tokens"
        ]

    block = {"type": "compaction", "content": SUMMARY}
    assert count([*blocks(10), {"role": "assistant", "content": [block]}]) < 100
    assert count(blocks(10), compaction={"type": "summarize"}) == count(blocks(10)) > 3000


@pytest.mark.parametrize("way", ["compact", "truncate"])
def test_a_tool_that_a_search_found_outlasts_the_search(short, way):
    found = {"type": "function", "name": "find", "description": "It was found."}
    space = {"type": "namespace", "name": "maps", "tools": [found]}
    search = {"call_id": "s", "execution": "client"}
    given = items(30)
    given[1:1] = [
        search | {"type": "tool_search_call", "arguments": {"query": "maps"}},
        search | {"type": "tool_search_output", "tools": [space]},
    ]
    if way == "compact":  # Twice, since the second item must hand on what the first holds.
        given = compacted(short, given).reply["output"]
        given = compacted(short, [*given, *items(3)]).reply["output"]
    body = FIXED | {"input": [*given, user("CUE")], "truncation": "auto"}
    reply, prompt, *_ = seen(short, PATH, body, call("maps__find"))
    assert prompt.count("It was found.") == 1 and "<page 0>" not in prompt
    assert (reply["output"][0]["namespace"], reply["output"][0]["name"]) == ("maps", "find")


def test_the_agents_sdks_session_compacts_and_goes_on(short):
    import agents
    from openai import AsyncOpenAI

    async def converse():
        client = AsyncOpenAI(base_url=short.base_url, api_key="dummy", max_retries=0)
        agent = agents.Agent("reader", model=agents.OpenAIResponsesModel("m", client))
        held = agents.SQLiteSession("atlas")
        session = agents.OpenAIResponsesCompactionSession("atlas", held, client=client)
        config = agents.RunConfig(tracing_disabled=True)
        async with client:
            for number in range(11):
                [asked] = cued(short, [f"{page(number, 10)} CUE"])
                await agents.Runner.run(agent, asked, session=session, run_config=config)
        history = await held.get_items()
        held.close()
        return history

    history = asyncio.run(converse())
    assert [item.get("type") for item in history] == ["compaction", None, "message"]
    prompt = after(short, history)
    assert SUMMARY in prompt and pages_in(prompt) == [10]
