"""What every engine must do, the scripted one included.

Plain completions hand ids and options straight to the engine. A scripted model follows the cue in
the prompt and real weights ignore it, so nothing here depends on what the model says.
"""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.server.dialects.kit import post
from tests.server.helpers import started, wait_until

PATH, BLOCK = "/v1/completions", 64
COUNTING = " three four five six seven eight nine ten"
ENGINES = ["scripted", "vllm", "transformers", "remote"]

pytestmark = pytest.mark.parametrize("engine", ENGINES, indirect=True)


@pytest.fixture
def engine(request):
    return request.getfixturevalue(
        "hermes" if request.param == "scripted" else f"on_{request.param}"
    )


def asking(server, script=COUNTING, **fields):
    body = {"prompt": f"{server.cue(script)} Count: one two", "temperature": 0, "max_tokens": 5}
    return body | {"return_token_ids": True} | fields


def complete(server, body):
    reply = post(server, PATH, body)
    return reply["choices"][0] | reply["usage"]


def test_the_limit_ends_a_task_after_exactly_so_many_tokens(engine):
    done = complete(engine, asking(engine, ignore_eos=True))
    assert (len(done["token_ids"]), done["finish_reason"]) == (5, "length")


def test_a_stream_brings_the_same_ids(engine):
    body = asking(engine)
    lines = engine.send("POST", PATH, body | {"stream": True})
    chunks = [json.loads(line[6:])["choices"][0] for line in lines if line.startswith(b"data: {")]
    assert [i for chunk in chunks for i in chunk["token_ids"]] == complete(engine, body)[
        "token_ids"
    ]


def test_a_stop_token_is_the_last_id(engine):
    body = asking(engine)
    free = complete(engine, body)["token_ids"]
    done = complete(engine, body | {"stop_token_ids": [free[2]]})
    assert (done["token_ids"], done["finish_reason"]) == (free[: free.index(free[2]) + 1], "stop")


def test_a_grammar_holds_the_output_and_lets_it_end(engine):
    done = complete(engine, asking(engine, "yes", structured_outputs={"regex": "yes"}))
    assert (done["text"], done["finish_reason"]) == ("yes", "stop")


def test_what_a_grammar_forbids_is_never_delivered(engine):
    """Real weights are steered by the mask. A script ignores it, and its task fails."""
    body = asking(engine, "no", structured_outputs={"regex": "yes"})
    reply = json.load(engine.send("POST", PATH, body))
    outcome = reply["error"]["code"] if "error" in reply else reply["choices"][0]["text"]
    assert outcome in ("yes", "engine_error")
    assert complete(engine, asking(engine))["token_ids"]


def test_a_broken_grammar_is_the_clients_fault(engine):
    body = asking(engine, structured_outputs={"grammar": "root ::= missing"})
    assert "missing" in post(engine, PATH, body, 400)["error"]["message"]


def test_a_prompt_and_its_output_are_cached_for_their_salt_alone(engine):
    def cached(prompt, salt):
        done = complete(engine, body | {"prompt": prompt, "cache_salt": salt, "max_tokens": 1})
        return done["prompt_tokens_details"]["cached_tokens"]

    body, salt = asking(engine, ignore_eos=True, max_tokens=8), uuid.uuid4().hex
    cue = post(engine, "/tokenize", {"prompt": body["prompt"]})["tokens"]
    prompt = ([1000] * 2 * BLOCK + cue)[-2 * BLOCK + 4 :]
    first = complete(engine, body | {"prompt": prompt, "cache_salt": salt})
    assert first["prompt_tokens_details"]["cached_tokens"] == 0
    longer = [*prompt, *first["token_ids"], 1000]
    assert 2 * BLOCK <= cached(longer, salt) < len(longer)
    assert cached(longer, "another") == 0


def test_a_prompt_that_leaves_no_room_is_refused(engine):
    length = post(engine, "/tokenize", {"prompt": ""})["max_model_len"]
    error = post(engine, PATH, {"prompt": [1000] * length}, 400)["error"]
    assert error["code"] == "context_length_exceeded"


def test_tasks_that_run_together_do_not_mix(engine):
    bodies = [asking(engine, script, max_tokens=3) for script in (" a b c", " d e f", " g h i")]
    alone = [complete(engine, body)["token_ids"] for body in bodies]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda body: complete(engine, body)["token_ids"], bodies))
    assert together == alone


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_the_engine(engine, stream):
    def first_outputs():
        return engine.metric("toolwire_first_output_seconds_count")

    before, finished = first_outputs(), engine.metric("vllm:request_success_total")
    endless = asking(engine, ignore_eos=True, max_tokens=10**6, stream=stream)
    with closing(started(engine, PATH, endless)):
        wait_until(lambda: first_outputs() > before)
    wait_until(lambda: not engine.running_requests())
    assert engine.metric("vllm:request_success_total") == finished
    with closing(started(engine, PATH, asking(engine, max_tokens=1))) as following:
        following.sock.settimeout(90)
        assert following.getresponse().status == 200
