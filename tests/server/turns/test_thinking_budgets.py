"""A thinking budget is a hard limit. A script's next turn is what the model says after the cut."""

import json

import pytest

from tests.kit.client import as_message
from tests.server.dialects.kit import (
    CATS,
    CHAT_GREP,
    MESSAGES_GREP,
    anthropic_client,
    call,
    openai_client,
    post,
)

ENDLESS = "<think>\n" + "one two three four " * 100
on_both = pytest.mark.parametrize("hermes", ["scripted", "vllm"], indirect=True)


def ask(server, *turns, per_step=1, record=False, **body):
    cue = server.cue(*turns, per_step=per_step, record=record)
    reply = server.chat(messages=[{"role": "user", "content": cue}], **body)
    return (reply, cue) if record else reply


@on_both
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("choice", ["auto", "required"])
def test_reasoning_ends_at_the_budget_and_the_call_follows(hermes, stream, choice):
    body = {"tools": [CHAT_GREP], "tool_choice": choice, "thinking_token_budget": 10}
    replies = [
        ask(hermes, ENDLESS, f"\n\n{call(**CATS)}", per_step=step, stream=stream, **body)
        for step in (1, 7)
    ]
    for reply in replies:
        assert (reply.reasoning, reply.content) == ("one two three four one two three four", "")
        assert (json.loads(reply.calls[0]["arguments"]), reply.finish) == (CATS, "tool_calls")
        assert reply.usage["completion_tokens_details"]["reasoning_tokens"] == 10
    assert replies[0].usage["completion_tokens"] == replies[1].usage["completion_tokens"]


@on_both
def test_the_model_goes_on_from_its_own_tokens(hermes):
    reply, cue = ask(hermes, ENDLESS, "\n\nYes.", thinking_token_budget=4, record=True)
    prompt = post(hermes, "/detokenize", {"tokens": hermes.recorded_prompt(cue)})["prompt"]
    assert prompt.endswith("assistant\n<think>\none two\n</think>")
    assert (reply.content, reply.finish) == ("Yes.", "stop")


@on_both
def test_the_grammar_still_holds_after_the_cut(hermes):
    body = {"tools": [CHAT_GREP], "tool_choice": "required", "thinking_token_budget": 5}
    assert ask(hermes, ENDLESS, "\n\nI would rather not.", **body).error["code"] == "engine_error"


def test_an_exact_answer_stays_exact(hermes):
    body = {"structured_outputs": {"choice": ["\nyes", "no"]}, "thinking_token_budget": 5}
    assert ask(hermes, ENDLESS, "\nyes", **body).content == "\nyes"


@pytest.mark.parametrize("budget", [-1, 7, 100])
def test_reasoning_that_ends_by_itself_is_left_alone(hermes, budget):
    said = "<think>\none two\n</think>\n\n" + "word " * 200
    reply = ask(hermes, said, "Cut.", per_step=9, thinking_token_budget=budget)
    assert (reply.reasoning, reply.content.split()) == ("one two", ["word"] * 200)


def test_no_character_is_cut_in_two(hermes):
    for budget in range(4, 9):
        reply = ask(hermes, "<think>\n" + "🦉" * 50, "Yes.", thinking_token_budget=budget)
        assert set(reply.reasoning) <= {"🦉"}
        assert reply.usage["completion_tokens_details"]["reasoning_tokens"] <= budget


def test_reasoning_that_opens_again_is_closed_again(hermes):
    reply = ask(hermes, ENDLESS, ENDLESS, "Yes.", thinking_token_budget=4)
    assert (reply.reasoning, reply.content) == ("one two", "Yes.")
    assert ask(hermes, ENDLESS, thinking_token_budget=4).finish == "length"


@pytest.mark.parametrize("most", [5, 6, 7, 9])
def test_max_tokens_counts_both_parts(hermes, most):
    reply = ask(hermes, ENDLESS, "word " * 50, thinking_token_budget=4, max_tokens=most)
    assert (reply.usage["completion_tokens"], reply.finish) == (most, "length")


@on_both
def test_the_turn_that_was_cut_is_cached_for_the_next(hermes):
    body = {"tools": [CHAT_GREP], "thinking_token_budget": 300}
    reply, cue = ask(hermes, ENDLESS, f"\n\n{call(**CATS)}", per_step=50, record=True, **body)
    result = {"role": "tool", "tool_call_id": reply.calls[0]["id"], "content": hermes.cue("Ok.")}
    history = [{"role": "user", "content": cue}, as_message(reply), result]
    cached = hermes.chat(messages=history, **body).usage["prompt_tokens_details"]["cached_tokens"]
    assert cached > reply.usage["prompt_tokens"] + 256


def test_each_dialect_has_its_spelling(hermes):
    def question():
        return [{"role": "user", "content": hermes.cue(ENDLESS, "\n\nYes.")}]

    message = anthropic_client(hermes).messages.create(
        model="any",
        messages=question(),
        max_tokens=500,
        tools=[MESSAGES_GREP],
        thinking={"type": "enabled", "budget_tokens": 4},
    )
    assert (message.content[0].thinking, message.content[1].text) == ("one two", "Yes.")
    client, budget = openai_client(hermes), {"thinking_token_budget": 4}
    assert (
        client.responses.create(model="any", input=question(), extra_body=budget).output_text
        == "Yes."
    )
    assert hermes.chat(messages=question(), reasoning={"max_tokens": 4}).content == "Yes."
    plain = client.completions.create(
        model="any", prompt=question()[0]["content"], extra_body=budget
    )
    assert plain.choices[0].text == "<think>\none two\n</think>\n\nYes."


def test_a_budget_of_nothing_closes_what_the_prompt_opened(qwen_xml):
    reply = ask(qwen_xml, "\n\nYes.", thinking_token_budget=0)
    assert (reply.reasoning, reply.content) == ("", "Yes.")


@pytest.mark.parametrize("budget", [-2, 1.5, True, "9"])
def test_a_budget_is_a_count(hermes, budget):
    assert (
        ask(hermes, "Hi.", thinking_token_budget=budget).error["param"] == "thinking_token_budget"
    )
