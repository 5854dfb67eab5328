"""Masks that outlast a step, on vLLM's real scheduler."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

SLOW = "^[a-z]*[a-m][a-z]{9}$"
"""A mask within it takes a thousand new states, which is more than a step has time for."""


def answer(server, text, form, **script):
    messages = [{"role": "user", "content": server.cue(text, **script)}]
    return server.chat(messages=messages, reasoning_effort="none", structured_outputs=form)


def test_a_request_whose_masks_come_late_loses_and_gains_no_token(on_vllm):
    words = ["thequickbrownfoxjumpsovers", "somewhereovertherainbowskies"]
    asked = [(json.dumps(word), {"json": {"type": "string", "pattern": SLOW}}) for word in words]
    asked += [("yes " * 30, {"choice": ["yes " * 30]}), ("12-34", {"regex": r"\d+-\d+"})]
    with ThreadPoolExecutor(4) as threads:
        replies = [*threads.map(lambda each: answer(on_vllm, *each), asked)]
    assert [reply.content for reply in replies] == [text for text, _ in asked]


def test_a_model_that_samples_at_random_is_held_by_masks_that_come_late(on_vllm):
    form = {"json": {"type": "string", "pattern": SLOW.replace("m", "n")}}
    for seed in range(2):
        reply = answer(on_vllm, '"a"', form, random=seed)
        assert re.fullmatch(form["json"]["pattern"], json.loads(reply.content))


def test_deeply_nested_repeats_are_served(on_vllm):
    pattern = f"^{'(a(b' * 15}{')+' * 30}$"
    reply = answer(on_vllm, f'"{"ab" * 16}"', {"json": {"type": "string", "pattern": pattern}})
    assert reply.content == f'"{"ab" * 16}"'
