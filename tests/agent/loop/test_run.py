"""The loop, through the real server with a scripted model."""

import asyncio
import json
import logging
import sqlite3
import threading
from dataclasses import replace

import pytest

from tests.agent.scripts import add, echo, says_call, says_calls
from tests.kit.server import free_port
from toolwire.agent import (
    Agent,
    Arguments,
    CallStart,
    Reasoning,
    Registry,
    Text,
    ToolCall,
    ToolResult,
)

ADD = says_call("add", a=2, b=3)
ECHO = says_call("echo", text="hi")


@pytest.fixture
def new_agent(hermes):
    def build(tools=(add, echo), **settings):
        return Agent(tools, base_url=hermes.base_url, api_key="dummy", **settings)

    return build


@pytest.fixture
def agent(new_agent):
    return new_agent()


@pytest.fixture
def requests(caplog):
    """The bodies sent so far, as `--debug` shows them."""
    caplog.set_level(logging.DEBUG, "toolwire.agent")
    return lambda: [json.loads(m[8:]) for m in caplog.messages if m.startswith("request {")]


def offered(request):
    return [tool["function"]["name"] for tool in request.get("tools", [])]


def codes(result):
    return [item.error and item.error.code for item in result.tool_results]


def roles(messages):
    return [message["role"] for message in messages]


def test_a_default_run(hermes, agent, requests):
    result = agent.run(hermes.cue(f"<think>\nSum it.\n</think>\n\n{ADD}", ECHO, "Five."))
    assert (result.text, result.reasoning.strip()) == ("Five.", "Sum it.")
    assert (result.iterations, result.is_complete, result.error) == (3, True, None)
    assert [(call.name, json.loads(call.raw)) for call in result.tool_calls] == [
        ("add", {"a": 2, "b": 3}),
        ("echo", {"text": "hi"}),
    ]
    assert [item.result for item in result.tool_results] == [5, "hi"]
    assert result.conversation_id == agent.conversation_id
    first = result.replies[0]["choices"][0]
    assert first["finish_reason"] == "tool_calls"
    assert first["message"]["tool_calls"][0]["id"] == result.tool_calls[0].id
    assert result.usage["total_tokens"] == sum(r["usage"]["total_tokens"] for r in result.replies)
    assert roles(agent.history) == ["user", "assistant", "tool", "assistant", "tool", "assistant"]
    assert [offered(request) for request in requests()] == [["add", "echo"]] * 3
    assert requests()[-1].keys() == {"messages", "tools", "stream_options"}
    assert requests()[-1]["messages"][1:] == agent.history[:-1]


def test_blocking_and_async_streams_give_the_same_events(hermes, agent):
    def run():
        return agent.stream(hermes.cue(f"<think>\nHm.\n</think>\n\n{ADD}", "Five."), history=[])

    async def collect():
        return [event async for event in run()]

    for events in (list(run()), asyncio.run(collect())):
        kinds = list(dict.fromkeys(type(event) for event in events if event != Text("\n\n")))
        assert kinds == [Reasoning, CallStart, Arguments, ToolCall, ToolResult, Text]
        assert "".join(e.text for e in events if isinstance(e, Text)).strip() == "Five."


def test_runs_can_overlap_and_block_inside_a_running_loop(hermes, agent):
    async def main():
        runs = [agent.arun(hermes.cue(ADD, str(n)), append=False) for n in range(3)]
        return [*await asyncio.gather(*runs), agent.run(hermes.cue("3"), append=False)]

    assert [result.text for result in asyncio.run(main())] == ["0", "1", "2", "3"]
    assert agent.history == []


def test_the_step_limit_ends_a_run_after_the_last_turns_calls(hermes, agent):
    result = agent.run(hermes.cue(ADD))
    assert (result.iterations, result.is_complete, result.error.code) == (5, False, "max_steps")
    assert codes(result) == [None] * 5
    assert agent.run(hermes.cue(ADD, "Five."), max_steps=2).is_complete


def test_the_call_limit_refuses_calls_and_withdraws_the_tools(hermes, agent, requests):
    result = agent.run(hermes.cue(says_calls(ADD, ECHO), "Five."), max_calls=1)
    assert (codes(result), result.is_complete) == ([None, "max_calls"], True)
    assert offered(requests()[1]) == []


def test_a_long_result_is_cut_and_marked(hermes, agent):
    result = agent.run(hermes.cue(says_call("echo", text="abcdefghij"), "."), max_result_chars=4)
    cut = "abcd\n[cut: 6 more characters]"
    assert result.tool_results[0].result == agent.history[2]["content"] == cut


def test_inspect_approve_and_resume(hermes, new_agent):
    registry = Registry([echo])
    registry.register(add, needs_approval=True)
    agent = new_agent(registry, auto_execute=False)
    paused = agent.run(hermes.cue(says_calls(ADD, ECHO), ECHO, "Done."))
    assert [call.name for call in paused.pending] == ["add", "echo"]
    assert (paused.tool_results, paused.is_complete, paused.error) == ([], False, None)
    again = agent.resume(paused, [replace(paused.pending[0], arguments={"a": 1, "b": 1})])
    assert (codes(again), again.tool_results[0].result) == ([None, "denied"], 2)
    with pytest.raises(ValueError, match="not waiting"):
        agent.resume(paused)
    done = asyncio.run(agent.aresume(again))
    assert (done.text, done.iterations, codes(done)) == ("Done.", 3, [None, "denied", None])
    assert len(agent.history) == 7


@pytest.mark.parametrize(
    ("options", "choice", "rounds"),
    [
        ({"tools": ["add"]}, None, [["add"], ["add"]]),
        ({"keep_tools": False}, None, [["add", "echo"], []]),
        ({"tool_choice": "required"}, "required", [["add", "echo"]] * 2),
        (
            {"force_tool": "add"},
            {"type": "function", "function": {"name": "add"}},
            [["add", "echo"]] * 2,
        ),
    ],
)
def test_which_tools_each_round_offers(hermes, agent, requests, options, choice, rounds):
    assert agent.run(hermes.cue(ADD, "Five."), **options).text == "Five."
    assert [offered(request) for request in requests()] == rounds
    assert [request.get("tool_choice") for request in requests()] == [choice, None]


def test_no_tool_runs_when_none_is_offered(hermes, agent, requests):
    result = agent.run(hermes.cue(ADD, "No."), tool_choice="none", format="json")
    assert not any(item.success for item in result.tool_results)
    assert (result.text, codes(result)) == ("No.", ["unknown_tool"])
    assert roles(requests()[0]["messages"]) == ["user"]


def test_thinking_sampling_and_the_system_prompt(hermes, agent, requests):
    settings = {"thinking": False, "sampling": {"temperature": 0, "top_k": 5}, "append": False}
    agent.history.append({"role": "system", "content": "Earlier."})
    assert agent.run(hermes.cue("Hi."), system="Be kind.", **settings).text == "Hi."
    agent.run(hermes.cue("Hi."), system="Only this.", replace_instructions=True, history=[])
    added, replaced = requests()
    assert added["chat_template_kwargs"] == {"enable_thinking": False}
    assert (added["temperature"], added["top_k"]) == (0, 5)
    assert added["messages"][0]["content"].startswith("Use the tools")
    assert added["messages"][0]["content"].endswith("Be kind.\n\nEarlier.")
    assert replaced["messages"][0] == {"role": "system", "content": "Only this."}


def test_a_run_can_have_its_own_history(hermes, agent):
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    agent.run(hermes.cue("Yes."), history=history)
    assert (len(history), agent.history) == (4, [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_step": 1}, "max_step"),
        ({"max_steps": 0}, "max_steps"),
        ({"format": "xml"}, "format"),
        ({"tools": ["ecko"]}, "Did you mean echo"),
        ({"tools": ["echo"], "force_tool": "add"}, "no tool 'add'"),
        ({"tools": [], "tool_choice": "required"}, "needs a tool"),
        ({"sampling": {"n": 2}}, "cannot set n"),
    ],
)
def test_bad_options_raise(options, cause):
    with pytest.raises((ValueError, LookupError), match=cause):
        Agent([add, echo], base_url=f"http://127.0.0.1:{free_port()}/v1").stream("Hi.", **options)


@pytest.mark.parametrize(
    ("options", "call"),
    [
        ({"format": "json"}, ADD),
        ({"format": "prompt"}, ADD),
        ({"format": "llama"}, '<function=add>{"a": 2, "b": 3}</function>'),
        ({"format": "lfm2"}, "<|tool_call_start|>[add(a=2, b=3)]<|tool_call_end|>"),
    ],
)
def test_tools_in_the_prompt(hermes, agent, requests, options, call):
    result = agent.run(hermes.cue(f"Adding.\n{call}", "Five."), **options)
    assert (result.text, result.tool_results[0].result) == ("Five.", 5)
    assert result.tool_calls[0].raw in call
    last = requests()[-1]
    system, _, said, told = (message["content"] for message in last["messages"])
    assert "tools" not in last
    assert roles(last["messages"]) == ["system", "user", "assistant", "user"]
    assert "Add two numbers." in system
    assert said == f"Adding.\n{call}"
    assert "5" in told


@pytest.mark.parametrize(
    ("options", "reply"), [({"tool_choice": "required"}, "Five."), ({"force_tool": "add"}, ECHO)]
)
def test_a_choice_that_the_model_ignores_is_no_success(hermes, agent, options, reply):
    result = agent.run(hermes.cue(reply, "Done."), format="json", **options)
    assert (result.is_complete, result.error.code) == (False, "no_call")
    assert not any(item.success for item in result.tool_results)


def test_llama_models_are_prompted_with_their_own_tags(hermes, new_agent):
    agent = new_agent(model="meta-llama/Llama-3.1-8B-Instruct", format="prompt")
    result = agent.run(hermes.cue('<function=add>{"a": 2, "b": 3}</function>', "Five."))
    assert [item.result for item in result.tool_results] == [5]


def test_the_model_is_told_of_its_bad_calls_and_recovers(hermes, agent):
    broken = '<tool_call>\n{"name": "add", "arguments": {"a": 2, "b" 3}}\n</tool_call>'
    cue = hermes.cue(says_call("ad"), says_call("add", a=2), broken, ADD, "Five.")
    result = agent.run(cue, format="json")
    assert codes(result) == ["unknown_tool", "invalid_arguments", "invalid_arguments", None]
    assert "Did you mean add?" in agent.history[2]["content"]
    assert agent.run(hermes.cue("Still here.")).text == "Still here."


def test_validation_can_be_switched_off(hermes, agent):
    cue = hermes.cue(says_call("add", a="x", b="y"))
    result = agent.run(cue, format="json", validate=False, max_steps=1)
    assert result.tool_results[0].result == "xy"


def test_arguments_that_are_no_object():
    registry = Registry([echo])
    assert registry.execute(ToolCall("echo", "hi")).error.code == "invalid_arguments"
    assert registry.execute(ToolCall("echo", "hi"), require_object=False).result == "hi"


def test_the_calls_of_a_cut_reply_do_not_run(hermes, agent):
    cue = hermes.cue(says_call("echo", text="many words " * 200))
    result = agent.run(cue, sampling={"max_tokens": 100})
    assert (result.error.code, result.is_complete) == ("length", False)
    assert not any(item.success for item in result.tool_results)
    assert codes(result) == ["cancelled"]
    assert agent.run(hermes.cue("Still here.")).text == "Still here."


def test_server_faults_are_the_results_error(hermes, agent):
    refused = agent.run("Hi.", sampling={"temperature": -1})
    assert (refused.error.code, refused.iterations, agent.history) == ("backend_error", 0, [])
    assert "temperature" in refused.error.message
    absent = Agent(base_url=f"http://127.0.0.1:{free_port()}/v1", api_key="dummy").run("Hi.")
    assert (absent.error.code, absent.is_complete) == ("unreachable", False)


def test_cancelling_mid_reply(hermes, agent):
    run = agent.stream(hermes.cue("word " * 3000))
    for _ in run:
        run.cancel()
    assert (run.result.error.code, run.result.iterations) == ("cancelled", 0)


def test_leaving_at_a_call_keeps_it_from_running(hermes, agent):
    run = agent.stream(hermes.cue(ADD))
    for event in run:
        if isinstance(event, ToolCall):
            break
    assert codes(run.result) == ["cancelled"]
    assert roles(agent.history) == ["user", "assistant", "tool"]


@pytest.mark.parametrize("how", ["thread", "task"])
def test_cancelling_stops_a_running_tool(hermes, new_agent, how):
    stopped = []

    async def main():
        async def wait():
            threading.Thread(target=run.cancel).start() if how == "thread" else task.cancel()
            try:
                await asyncio.Event().wait()
            finally:
                stopped.append(True)

        async def read():
            return [event async for event in run]

        run = new_agent([wait]).stream(hermes.cue(says_call("wait")))
        task = asyncio.create_task(read())
        await asyncio.wait([task])
        assert task.cancelled() == (how == "task")
        return run.result

    result = asyncio.run(main())
    assert (result.error.code, codes(result), stopped) == ("cancelled", ["cancelled"], [True])


def test_memory_keeps_each_conversation(hermes, new_agent, tmp_path):
    file = tmp_path / "new" / "memory.sqlite"
    first = new_agent(memory=file)
    result = first.run(hermes.cue(ADD, "Fünf."))
    assert new_agent(memory=file, conversation_id=result.conversation_id).history == first.history
    assert new_agent(memory=file).history == []


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("PRAGMA user_version = 2", "has version 2"), ("PRAGMA application_id = 0", "another")],
)
def test_memory_refuses_what_it_did_not_write(tmp_path, statement, cause):
    Agent(memory=(file := tmp_path / "memory.sqlite"))
    sqlite3.connect(file).execute(statement).connection.close()
    with pytest.raises(ValueError, match=cause):
        Agent(memory=file)
    file.write_text("plain text, and no database at all")
    with pytest.raises(ValueError, match="not a database"):
        Agent(memory=file)
