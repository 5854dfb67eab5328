"""Real models on both engines. Only SmolLM2's tests run by default."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import openai
import pydantic
import pytest

from tests.kit.client import as_message, tool
from tests.kit.server import BIN, SMOLLM2, SPAWNED, running
from tests.server.dialects.kit import post

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
GRANITE = "ibm-granite/granite-4.0-350m"
ON_THE_CPU = {"REPLAY_WEIGHTS": "1"}
NO_REPLAY = SPAWNED | {"REPLAY_DIR": ""}
CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
PICK = tool("pick", count="integer")
PICK["function"]["parameters"]["properties"]["count"] |= {"enum": [1, 2, 3]}


def check_an_answer_and_a_forced_call(server):
    whole = server.chat(messages=CAPITAL, temperature=0, max_tokens=12)
    assert "Paris" in whole.content
    assert (
        server.chat(messages=CAPITAL, temperature=0, max_tokens=12, stream=True).content
        == whole.content
    )
    body = {"tools": [PICK], "temperature": 0, "max_tokens": 80, "parallel_tool_calls": False}
    forced = server.chat(messages=CAPITAL, tool_choice="required", **body)
    assert forced.finish == "tool_calls"
    assert json.loads(forced.calls[0]["arguments"])["count"] in (1, 2, 3)
    result = {"role": "tool", "tool_call_id": forced.calls[0]["id"], "content": "Paris"}
    again = server.chat(messages=[*CAPITAL, as_message(forced), result], **body | {"max_tokens": 1})
    whole_blocks = (forced.usage["total_tokens"] - 1) // 64 * 64
    assert again.usage["prompt_tokens_details"]["cached_tokens"] >= whole_blocks > 0


def test_smollm2_on_vllm(on_weights):
    assert "Engine: vllm" in on_weights.log()
    check_an_answer_and_a_forced_call(on_weights)


class TestSmolLM2OnTransformers:
    @pytest.fixture
    def server(self, on_transformers):
        return on_transformers

    def test_an_answer_and_a_forced_call(self, server):
        check_an_answer_and_a_forced_call(server)

    def test_a_seed_repeats_a_sample_also_among_concurrent_requests(self, server):
        def story(seed):
            messages = [{"role": "user", "content": "Invent a name."}]
            return server.chat(messages=messages, seed=seed, temperature=1.5, max_tokens=8).content

        with ThreadPoolExecutor(4) as pool:
            one, two, one_again, three = pool.map(story, [1, 2, 1, 3])
        assert one == one_again
        assert len({one, two, three}) > 1

    def test_two_conversations_with_one_system_prompt_keep_their_caches(self, server):
        def turn(history):
            reply = server.chat(messages=history, temperature=0, max_tokens=4)
            history += [{"role": "assistant", "content": reply.content}, *CAPITAL]
            return reply.usage

        system = {"role": "system", "content": "You answer questions on places. " * 4}
        histories = [[system, {"role": "user", "content": f"{word} " * 20}] for word in "ab"]
        firsts = [turn(history) for history in histories]
        assert firsts[1]["prompt_tokens_details"]["cached_tokens"] > 20
        for history, first in zip(histories, firsts, strict=True):
            assert turn(history)["prompt_tokens_details"]["cached_tokens"] >= first["prompt_tokens"]

    def test_a_short_request_passes_a_long_one(self, server):
        endless = {"messages": CAPITAL, "ignore_eos": True, "max_tokens": 10**6, "stream": True}
        with closing(server.send("POST", "/v1/chat/completions", endless)) as stream:
            assert stream.readline().startswith(b"data: {")
            assert "Paris" in server.chat(messages=CAPITAL, temperature=0, max_tokens=9).content

    def test_choices_that_share_a_long_prompt_answer_as_one_alone_does(self, server):
        body = {"prompt": "one two three " * 100, "temperature": 0, "max_tokens": 3}
        together = post(server, "/v1/completions", body | {"n": 3, "cache_salt": "together"})
        (alone,) = post(server, "/v1/completions", body)["choices"]
        assert [choice["text"] for choice in together["choices"]] == [alone["text"]] * 3

    @pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0.001}, {"min_p": 1}])
    def test_filters_can_leave_only_the_likeliest_token(self, server, narrow):
        greedy = server.chat(messages=CAPITAL, temperature=0, max_tokens=4)
        sampled = server.chat(messages=CAPITAL, temperature=2, max_tokens=4, **narrow)
        assert sampled.content == greedy.content

    def test_logprobs_and_logit_bias(self, server):
        client = openai.OpenAI(base_url=server.base_url, api_key="dummy", max_retries=0)
        body = {"model": SMOLLM2, "messages": CAPITAL, "temperature": 0, "max_tokens": 4}
        choice = client.chat.completions.create(**body, logprobs=True, top_logprobs=3).choices[0]
        entries = choice.logprobs.content
        assert "".join(entry.token for entry in entries) == choice.message.content
        assert all(len(e.top_logprobs) == 3 and e.top_logprobs[0].token == e.token for e in entries)
        stream = client.chat.completions.create(**body, logprobs=True, stream=True)
        streamed = [
            e.token for c in stream if c.choices[0].logprobs for e in c.choices[0].logprobs.content
        ]
        assert streamed == [entry.token for entry in entries]
        biased = client.chat.completions.create(**body, logit_bias={"33": 100})
        assert len(set(biased.choices[0].message.content)) == 1

    def test_logprobs_in_responses_and_completions(self, server):
        client = openai.OpenAI(base_url=server.base_url, api_key="dummy", max_retries=0)
        body = {"model": SMOLLM2, "temperature": 0}
        response = client.responses.create(
            **body, input=CAPITAL, max_output_tokens=4, top_logprobs=2
        )
        (part,) = response.output[0].content
        assert "".join(entry.token for entry in part.logprobs) == part.text
        assert {len(entry.top_logprobs) for entry in part.logprobs} == {2}
        body |= {"prompt": "The capital of France is", "max_tokens": 3, "logprobs": 2}
        (choice,) = client.completions.create(**body).choices
        known = choice.logprobs
        assert [
            choice.text[at:].startswith(t)
            for at, t in zip(known.text_offset, known.tokens, strict=True)
        ] == [True] * 3
        assert [max(top.values()) for top in known.top_logprobs] == known.token_logprobs


class Invoice(pydantic.BaseModel):
    vendor: str
    amount: float


@pytest.mark.granite
@pytest.mark.parametrize(("engine", "env"), [("transformers", {}), ("vllm", ON_THE_CPU)])
def test_a_model_that_does_not_reason_gives_a_formatted_answer(engine, env):
    """Its tokenizer has <think>, into which it would escape if the grammar offered that."""
    with running(GRANITE, "--engine", engine, "--max-model-len", "4096", env=env) as server:
        client = openai.OpenAI(base_url=server.base_url, api_key="dummy", max_retries=0)
        for vendor, amount in ("Acme", 12.5), ("Globex", 300):
            messages = [{"role": "user", "content": f"Invoice from {vendor}, {amount:.2f} euros."}]
            reply = client.chat.completions.parse(
                model="any",
                messages=messages,
                response_format=Invoice,
                temperature=0,
                max_tokens=80,
            )
            assert reply.choices[0].message.parsed == Invoice(vendor=vendor, amount=amount)
        for asked in FIND, "Search src for TODO.", "Use grep on /etc for root.", "Where is main?":
            messages = [{"role": "user", "content": asked}]
            body = {"tools": [GREP], "tool_choice": "none", "temperature": 0, "max_tokens": 40}
            said = server.chat(messages=messages, **body).content
            print(repr(said))
            assert said
            assert "tool_call" not in said
            assert '"arguments"' not in said


GREP = tool("grep", path="string", pattern="string")
GREP["function"]["description"] = "Search the files under a path for a pattern."
FIND = "Find every place this project mentions cat."


@pytest.mark.timeout(1800)
class TestSmolLM3:
    @pytest.fixture(
        scope="class",
        params=[
            pytest.param(("transformers", {}), marks=pytest.mark.smollm3, id="transformers"),
            pytest.param(("vllm", ON_THE_CPU), marks=pytest.mark.smollm3, id="vllm-on-the-cpu"),
            pytest.param(("vllm", NO_REPLAY), marks=pytest.mark.gpu, id="gpu"),
        ],
    )
    @classmethod
    def server(cls, request):
        engine, env = request.param
        flags = "--engine", engine, "--max-model-len", "4096", "--engine-timeout", "0"
        with running(SMOLLM3, *flags, env=env) as server:
            yield server

    @pytest.mark.parametrize("stream", [False, True])
    def test_the_sdk_finishes_a_tool_loop(self, server, stream):
        client = openai.OpenAI(base_url=server.base_url, api_key="dummy", max_retries=0)
        messages = [{"role": "user", "content": FIND}]
        first = take_turn(client, messages, stream)
        assert first.finish_reason == "tool_calls"
        messages.append(first.message)
        for call in first.message.tool_calls:
            assert "cat" in json.loads(call.function.arguments)["pattern"]
            found = "matches=1\nnotes/pets.txt:3:The cat sleeps here."
            messages.append({"role": "tool", "tool_call_id": call.id, "content": found})
        answer = take_turn(client, messages, stream)
        assert answer.finish_reason == "stop"
        assert "pets.txt" in answer.message.content

    def test_it_stops_thinking_at_its_budget_and_then_calls(self, server):
        messages = [{"role": "user", "content": FIND}]
        body = {"tools": [GREP], "temperature": 0, "max_tokens": 150}
        body["chat_template_kwargs"] = {"enable_thinking": True}
        reply = server.chat(messages=messages, thinking_token_budget=24, **body)
        assert 20 <= reply.usage["completion_tokens_details"]["reasoning_tokens"] <= 24
        assert reply.finish == "tool_calls"
        assert "cat" in json.loads(reply.calls[0]["arguments"])["pattern"]

    def test_the_agent_names_the_right_file(self, server, tmp_path):
        (tmp_path / "pets.txt").write_text("The dog barks.\nThe cat sleeps.\n")
        (tmp_path / "food.txt").write_text("Bread.\n")
        outcome = run_agent(server, "run", FIND, "--tools", "grep", "--root", tmp_path)
        assert "pets.txt" in outcome["text"]

    def test_the_demo_chains_two_tools(self, server):
        first, second = run_agent(server, "tools", "demo")["tool_results"]
        assert (first["name"], second["name"]) == ("random_number", "calculator")
        assert second["result"] == 7 * first["result"]


def run_agent(server, *words):
    flags = ["--base-url", server.base_url, "--api-key", "dummy", "--output-format", "json"]
    flags += ["--no-thinking", "--temperature", "0"]
    return json.loads(subprocess.check_output([BIN / "toolwire", *words, *flags]))


def take_turn(client, messages, stream):
    body = {"model": "Qwen3-4B-JQ4", "messages": messages, "tools": [GREP], "temperature": 0}
    body |= {"max_tokens": 150, "extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}
    if not stream:
        return client.chat.completions.create(**body).choices[0]
    with client.chat.completions.stream(**body) as events:
        return events.get_final_completion().choices[0]
