import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.kit.in_process import serving
from tests.kit.long_loops import CONTEXT
from tests.kit.pictures import responses_part, screenshot
from tests.server.dialects.kit import openai_client, post
from tests.server.turns.fitting.kit import READ, item_round, items, page, pages_in, seen, user
from toolwire.server.turns.fitting.scale import least

PATH = "/v1/responses"


def truncated(server, given, **more):
    body = {"input": given, "instructions": "The rules.", "tools": [READ], "truncation": "auto"}
    return seen(server, PATH, body | {"store": False} | more)


def test_what_fits_is_left_alone(short):
    reply, prompt, _, headers = truncated(short, items(15))
    assert pages_in(prompt) == list(range(15)) and reply["truncation"] == "auto"
    assert not any(name.startswith("x-toolwire-") for name in headers)


@pytest.mark.parametrize("rounds", [30, 600])
def test_the_oldest_whole_rounds_go_and_the_task_stays(short, rounds):
    assert post(short, PATH, {"input": items(rounds)}, 400)["error"]["param"] == "input"
    reply, prompt, tokens, headers = truncated(short, items(rounds))
    kept = pages_in(prompt)
    assert kept == list(range(rounds - len(kept), rounds)) and len(kept) >= 8
    assert prompt.count('{"name": "read", "arguments"') == len(kept)
    assert "The rules." in prompt and "The task." in prompt
    assert reply["usage"]["input_tokens"] == tokens <= CONTEXT * 3 // 4
    assert headers["x-toolwire-left-out"] == "truncation"


def test_a_chat_loses_its_first_questions_but_no_instruction(short):
    chat = [[user(page(n)), {"role": "assistant", "content": f"Answer {n}."}] for n in range(40)]
    chat[3].append({"role": "developer", "content": "Answer in French."})
    first = {"role": "system", "content": "Be brief."}
    prompt = truncated(short, [first, *itertools.chain(*chat), user("CUE")]).prompt
    start = pages_in(prompt)[0]
    assert start > 3 and pages_in(prompt) == list(range(start, 40))
    assert f"Answer {start}." in prompt and f"Answer {start - 1}." not in prompt
    assert "Be brief." in prompt and "Answer in French." in prompt


def test_the_current_task_stays_with_what_the_user_added(short):
    done = [user("An old task."), *item_round(99), {"role": "assistant", "content": "Done."}]
    given = [*done, *items(40)]
    given.insert(len(done) + 5, user("Skip the maps."))
    prompt = truncated(short, given).prompt
    assert "The task." in prompt and "Skip the maps." in prompt and "old task" not in prompt


def test_a_late_result_keeps_its_call(short):
    for place in range(3, 40, 6):
        given, (call, result) = items(30), item_round(77, 1)
        given.insert(place + 12, result)
        given.insert(place, call)
        prompt = truncated(short, given).prompt
        assert ("<page 77>" in prompt) == ('{"page": 77}' in prompt)


@pytest.mark.parametrize("tokens", [300, 850])
def test_a_cut_stays_put_for_several_turns(short, tokens):
    firsts = [pages_in(truncated(short, items(n, tokens)).prompt)[0] for n in range(20, 46)]
    assert firsts == sorted(firsts) and 2 <= len(set(firsts)) <= 6


def test_a_stored_history_is_cut_like_one_that_is_sent(short):
    first = seen(short, PATH, {"input": items(30), "tools": [READ], "truncation": "auto"}).reply
    following = [user("CUE")]
    stored = truncated(short, following, previous_response_id=first["id"]).prompt
    resent = truncated(short, [*items(30), *first["output"], *following]).prompt
    assert pages_in(stored) == pages_in(resent) != list(range(30))


def test_the_output_gets_the_room_that_it_asks_for(short):
    assert len(pages_in(truncated(short, items(22), max_output_tokens=100).prompt)) == 22
    assert truncated(short, items(22), max_output_tokens=2000).tokens <= CONTEXT - 2000


def test_a_large_last_round_takes_the_room_of_all_others(short):
    prompt = truncated(short, [*items(30), *item_round(30, 7000, " CUE")]).prompt
    assert pages_in(prompt) == [30] and "The task." in prompt


def test_a_last_round_that_cannot_fit_is_named(short):
    body = {"input": [*items(3), *item_round(3, CONTEXT)], "truncation": "auto"}
    error = post(short, PATH, body, 400)["error"]
    assert error["code"] == "context_length_exceeded"
    assert error["message"].startswith("prompt is too long: ") and "last round" in error["message"]


def test_a_round_that_never_fitted_goes_once_it_is_old(short):
    given = [user("The task."), *item_round(0, 50 * CONTEXT), *item_round(1, end=" CUE")]
    assert pages_in(truncated(short, given).prompt) == [1]


def test_through_the_sdk_as_a_stream(short):
    given = [*items(30), user(short.cue("Fine."))]
    with openai_client(short).responses.stream(model="m", input=given, truncation="auto") as stream:
        assert stream.get_final_response().output_text == "Fine."


@pytest.mark.parametrize("family", ["gemma", "qwen-xml"])
def test_templates_that_demand_a_user_turn_still_render(stand_in, family):
    with serving(stand_in(family), max_length=2048) as server:
        prompt = truncated(server, items(20, 150)).prompt
    assert "The task." in prompt and pages_in(prompt)[0] > 0 and "Continue." not in prompt


def test_screenshots_weigh_as_their_tokens(seeing_stand_in):
    shot = responses_part(screenshot(size=(320, 240)))

    def first_kept(server, count):
        given = items(count, 1)
        for item in given[2::2]:
            item["output"] = [shot, {"type": "input_text", "text": item["output"]}]
        return pages_in(truncated(server, given).prompt)[0]

    flags = "--limit-mm-per-prompt", '{"image": 99}'
    with serving(seeing_stand_in("qwen"), *flags, max_length=2048) as server:
        firsts = [first_kept(server, count) for count in range(40, 51)]
    assert firsts[0] > 0 and len(set(firsts)) <= 3


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("uacd"), st.sampled_from([400, 1, 1500])), min_size=20))
def test_any_history_fits_with_its_calls_whole(short, steps):
    history = []
    for number, (kind, tokens) in enumerate(steps):
        role = {"u": "user", "a": "assistant", "d": "developer"}.get(kind)
        text = f"Rule {number}." if kind == "d" else page(number, tokens)
        history += [{"role": role, "content": text}] if role else item_round(number, tokens)
    answer = {"role": "assistant", "content": "Done."}
    _, prompt, tokens, _ = truncated(short, [*history, answer, user("CUE")])
    assert tokens < CONTEXT and pages_in(prompt) == sorted(set(pages_in(prompt)))
    for number, (kind, _) in enumerate(steps):
        assert kind != "d" or f"Rule {number}." in prompt
        assert kind != "c" or (f"<page {number}>" in prompt) == (f'"page": {number}}}' in prompt)


@settings(max_examples=200)
@given(st.integers(1, 40), st.integers(0, 40), st.integers(0, 45))
def test_least_finds_the_first_from_any_guess(stop, first, guess):
    def holds(number):
        assert 0 <= number < stop
        return number >= first

    assert least(holds, guess, stop) == min(first, stop)
