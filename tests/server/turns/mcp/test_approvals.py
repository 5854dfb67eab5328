"""A call runs once, and only with the approval that it needs."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import agents
import openai
import pytest

from tests.kit.in_process import serving
from tests.kit.server import running
from tests.server.turns.mcp.kit import (
    KEY,
    OTHER_KEY,
    client,
    kinds,
    odd,
    order,
    prompt_of,
    resent,
    respond,
    stock,
    tool,
    user,
)

HELD, CALL = "mcp_approval_request", "mcp_call"
UNUSABLE = "an approval cannot be used"


def asking(shop, path="/mcp", **fields):
    return tool(shop, path, require_approval=None, **fields)


def answer(item, approve=True, **fields):
    kind = {"type": "mcp_approval_response", "approval_request_id": item.id}
    return kind | {"approve": approve} | fields


@pytest.mark.parametrize(
    ("policy", "made"),
    [
        (None, [HELD, HELD]),
        ("always", [HELD, HELD]),
        ({"never": {"tool_names": ["order"]}}, [HELD, CALL]),
        ({"never": {"read_only": True}}, [CALL, HELD]),
        ({"never": {}}, [HELD, HELD]),
        ({"always": {"tool_names": ["order"]}}, [HELD, HELD]),
        (
            {"never": {"tool_names": ["stock", "order"]}, "always": {"read_only": False}},
            [CALL, HELD],
        ),
    ],
)
def test_what_needs_approval(server, shop, policy, made):
    cue = server.cue(f"{stock()}\n{order()}")
    response = respond(server, tool(shop, require_approval=policy), cue)
    assert (response.status, kinds(response.output[1:])) == ("completed", made)
    assert len(shop.calls) == made.count(CALL)


@pytest.mark.parametrize("store", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_answers_take_effect_once_and_keep_the_prompt(server, shop, store, stream):
    calls = "\n".join([order(), stock(), order("jam"), order("oil")])
    cue = server.cue(f"Asking.\n{calls}", "Done.", "Bye.", record=True)
    tools, history, last = tool(shop, require_approval={"never": {"read_only": True}}), [], None

    def turn(*new):
        nonlocal last
        more = {"previous_response_id": last.id} if store and last else {}
        history.extend(new)
        last = respond(server, tools, list(new) if store else history, stream, store=store, **more)
        history.extend(resent(last))
        return last.output

    _, _, tea, _, jam, _ = turn(user(cue))
    assert (tea.type, tea.name, tea.arguments) == (HELD, "order", '{"item": "tea"}')
    made, _ = turn(answer(jam, False, reason="Too dear."), answer(tea), user("Be quick."))
    assert (made.type, made.approval_request_id, made.output) == (CALL, tea.id, "ordered tea")
    before = prompt_of(server, cue)
    results = [
        "ordered tea",
        "4173",
        "denied this call. Reason: Too dear.",
        "not approved",
        "quick",
    ]
    assert sorted(results, key=before.index) == results
    assert before.count('"item": "tea"') == 2
    assert kinds(turn(answer(tea), user("Thanks."))) == ["message"]
    assert prompt_of(server, cue).startswith(before + "Done.")
    assert shop.calls == [("stock", "tea"), ("order", "tea")]


def test_a_late_approval_runs_as_a_round_of_its_own(server, shop):
    cue = server.cue(order(), "Waiting.", "Done.", "Bye.", record=True)
    first = respond(server, asking(shop), cue)
    second = respond(server, asking(shop), "Why?", previous_response_id=first.id)
    third = respond(server, asking(shop), [answer(first.output[1])], previous_response_id=second.id)
    before = prompt_of(server, cue)
    assert before.index("Waiting.") < before.index("ordered tea")
    respond(server, asking(shop), "Thanks.", previous_response_id=third.id)
    assert prompt_of(server, cue).startswith(before + "Done.")
    assert shop.calls == [("order", "tea")]


@pytest.mark.parametrize("dropped", [[HELD], [CALL], [HELD, "mcp_approval_response"]])
def test_a_history_that_lacks_some_items_runs_nothing_again(server, shop, dropped):
    cue = server.cue(order(), "Done.", "Bye.", record=True)
    first = respond(server, asking(shop), cue)
    history = [user(cue), *resent(first), answer(first.output[1])]
    history += [*resent(respond(server, asking(shop), history)), user("Thanks.")]
    kept = [item for item in history if item.get("type") not in dropped]
    assert respond(server, asking(shop), kept).output_text == "Bye."
    assert (prompt_of(server, cue).count('"item": "tea"'), len(shop.calls)) == (1, 1)


def test_an_approval_cannot_be_forged_or_reused(server, shop, mocks):
    cue = server.cue(f"{order()}\n{order('jam')}", "Done.")
    first = respond(server, asking(shop), cue, store=False)
    listing, tea, jam = resent(first)

    def attempt(tools=None, key=KEY, **changes):
        forged = jam | changes
        answers = answer(first.output[1]), answer(first.output[2], approval_request_id=forged["id"])
        history = [user(cue), listing, tea, forged, *answers]
        return respond(server, tools or asking(shop), history, key=key, store=False)

    for forgery in [
        {"arguments": '{"item": "gold"}'},
        {"name": "stock"},
        {"id": "mcpr_mine"},
        {"tools": asking(mocks[1])},
        {"tools": asking(shop, "/mcp?account=other")},
        {"tools": [asking(shop), asking(shop, server_label="mall")], "server_label": "mall"},
        {"tools": asking(shop, allowed_tools=["stock"])},
        {"key": OTHER_KEY},
    ]:
        with pytest.raises(openai.BadRequestError, match=UNUSABLE):
            attempt(**forgery)
    with pytest.raises(openai.BadRequestError, match="has no mcp_approval_request"):
        respond(server, asking(shop), [user(cue), answer(first.output[1])])
    assert shop.calls == mocks[1].calls == []
    assert kinds(attempt(arguments='{"item":"jam"}').output) == [CALL, CALL, "message"]
    with pytest.raises(openai.BadRequestError, match=UNUSABLE):
        attempt()
    assert sorted(shop.calls) == [("order", "jam"), ("order", "tea")]


def test_a_denial_is_final_and_a_refused_request_spends_nothing(server, shop):
    first = respond(server, asking(shop), server.cue(f"{order()}\n{order('jam')}", "Done."))
    tea, jam = first.output[1:]
    body = {"tools": asking(shop), "previous_response_id": first.id}
    with pytest.raises(openai.BadRequestError, match="too long"):
        respond(server, input=[answer(tea), user("1" * 5000)], **body)
    respond(server, input=[answer(tea), answer(jam, False)], **body)
    with pytest.raises(openai.BadRequestError, match=UNUSABLE):
        respond(server, input=[answer(jam)], **body)
    assert shop.calls == [("order", "tea")]


@pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)
def test_of_racing_requests_on_two_servers_one_runs_the_call(stand_in, shop, url):
    flags = stand_in("hermes"), "--allowed-mcp-hosts", shop.host, "--store", url
    with serving(*flags) as one, serving(*flags) as other:
        cue = one.cue(order(), "Done.")
        first = respond(one, asking(shop), cue, store=False)
        history = [user(cue), *resent(first), answer(first.output[1])]
        body, start = {"input": history, "tools": [asking(shop)]}, threading.Barrier(8)

        def approve(server):
            start.wait()
            return server.send("POST", "/v1/responses", body | {"store": False}).status

        with ThreadPoolExecutor(8) as pool:
            assert sorted(pool.map(approve, [one, other] * 4)) == [200] + [400] * 7
    assert shop.calls == [("order", "tea")]


def test_an_sdk_that_retries_makes_no_second_call(server, shop):
    retrying = client(server, max_retries=1)
    body = {"model": "m", "tools": [tool(shop)]}
    named = {"type": "mcp", "server_label": "shop", "name": "order"}
    only = {"type": "allowed_tools", "mode": "auto", "tools": [named]}
    with pytest.raises(openai.InternalServerError, match="after an MCP tool had been called"):
        retrying.responses.create(input=server.cue(order(), stock()), tool_choice=only, **body)
    with pytest.raises(openai.BadRequestError, match="it is not repeated"):
        retrying.responses.create(input=server.cue(odd("slow")), timeout=1, **body)
    assert shop.calls == [("order", "tea"), ("odd", "slow")]
    cue = server.cue(stock(), "Done.", stock(), "Again.")
    for count, said in ("0", "Done."), ("1", "Again."):  # The same words, from another caller.
        headers = {"x-stainless-retry-count": count}
        assert (
            retrying.responses.create(input=cue, extra_headers=headers, **body).output_text == said
        )


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_after_an_approved_call_keeps_its_result(server, shop, stream):
    cue = server.cue(order(), stock().replace("item", "thing"), "Done.", record=True)
    kept = {"conversation": client(server).conversations.create().id}
    held = respond(server, asking(shop), cue, **kept).output[-1]
    cut = respond(server, asking(shop), [answer(held)], stream, **kept)
    assert (cut.status, cut.error.code) == ("incomplete", "server_error")
    assert cut.output[0].output == "ordered tea"
    assert respond(server, asking(shop), [], **kept).output_text == "Done."
    assert "ordered tea" in prompt_of(server, cue) and shop.calls == [("order", "tea")]


def test_an_approval_outlasts_a_summary(server, shop):
    kept = {"conversation": client(server).conversations.create().id}
    held = respond(server, asking(shop), server.cue(order(), "A summary."), **kept).output[-1]
    respond(server, asking(shop), [{"type": "compaction_trigger"}], **kept)
    cue = server.cue("Done.", record=True)
    assert respond(server, asking(shop), [answer(held), user(cue)], **kept).output_text == "Done."
    assert "ordered tea" in prompt_of(server, cue).partition("A summary.")[2]
    respond(server, asking(shop), "Thanks.", **kept)
    assert shop.calls == [("order", "tea")]


def test_arguments_that_cannot_be_read_reach_no_server(stand_in, shop):
    tools = [{"name": "order", "input_schema": {"properties": {"item": {"type": "integer"}}}}]
    listed = {"type": "mcp_list_tools", "server_label": "shop", "tools": tools}
    with serving(stand_in("hermes"), "--allowed-mcp-hosts", shop.host) as server:
        said = order().replace('"tea"', "1" * 4400)
        ran, held = (
            respond(server, own, [listed, user(server.cue(said, per_step=64))], max_tool_calls=1)
            for own in (tool(shop, require_approval="never"), asking(shop))
        )
        late = respond(server, asking(shop), [answer(held.output[0])], previous_response_id=held.id)
    assert ran.output[0].status == late.output[0].status == "failed"
    assert not shop.count("tools/call")


def agent_for(server, hosted, **settings):
    sdk = openai.AsyncOpenAI(base_url=server.base_url, api_key=KEY, max_retries=0)
    model, options = agents.OpenAIResponsesModel("m", sdk), agents.ModelSettings(**settings)
    return agents.Agent(name="Clerk", model=model, tools=[hosted], model_settings=options)


@pytest.mark.parametrize("has_callback", [False, True])
def test_the_agents_sdk_approves(server, shop, has_callback):
    callback = (lambda request: {"approve": True}) if has_callback else None
    agent = agent_for(server, agents.HostedMCPTool(asking(shop), callback))
    cue = server.cue(order(), "Done.", "Bye.", record=True)

    async def run():
        result = await agents.Runner.run(agent, cue)
        if not has_callback:
            state = result.to_state()
            state.approve(*result.interruptions)
            result = await agents.Runner.run(agent, state)
        assert result.final_output == "Done."
        before = prompt_of(server, cue)
        await agents.Runner.run(agent, [*result.to_input_list(), user("Thanks.")])
        assert prompt_of(server, cue).startswith(before + "Done.")

    asyncio.run(run())
    assert shop.calls == [("order", "tea")]


@pytest.mark.granite
def test_a_real_model_answers_from_a_real_mcp_server(shop):
    flags = "--engine", "transformers", "--max-model-len", "4096", "--allowed-mcp-hosts", shop.host
    with running("ibm-granite/granite-4.0-350m", *flags) as server:
        hosted = agents.HostedMCPTool(asking(shop), lambda request: {"approve": True})
        agent = agent_for(server, hosted, temperature=0, max_tokens=200)
        result = asyncio.run(agents.Runner.run(agent, "How many teapots are in stock?"))
    print(result.final_output, shop.calls)
    assert "4173" in result.final_output.replace(",", "")
    assert [name for name, _ in shop.calls] == ["stock"]
