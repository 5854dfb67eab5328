"""One real engine with all that vLLM's configuration decides: a speculators checkpoint whose
verifier is on a hub, and so draft tokens, with sliding windows, a small cache and a cap on new
tokens."""

import json
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import jsonschema
import pytest
from tokenizers import Tokenizer

from tests.agent.scripts import says_call
from tests.kit.client import tool
from tests.kit.hubs import NAME, hub
from tests.kit.server import renewing, running
from tests.server.dialects.kit import post
from tests.server.helpers import started, wait_until
from toolwire.models.engines.vllm.driver import check_versions
from toolwire.models.request.errors import LoadError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="vLLM is installed only on Linux")

CAP, DRAFTS = 900, 4
SEEK = tool("seek", path="string", line="integer")
ARGUMENTS = {"path": "notes/a b/ü.txt", "line": 1207}
SURPLUS = "<not_embedded>"
DATE = r"\d{4}-\d\d-\d\d (Monday|Friday)"


@contextmanager
def configured(stand_in, tmp_path_factory):
    verifier, folder = map(tmp_path_factory.mktemp, ("verifier", "speculator"))
    shutil.copytree(stand_in("hermes"), verifier, dirs_exist_ok=True)
    layer = json.loads((verifier / "config.json").read_text()) | {"num_hidden_layers": 1}
    tokenizer = Tokenizer.from_file(str(verifier / "tokenizer.json"))
    lacking = layer["vocab_size"] - tokenizer.get_vocab_size()
    tokenizer.add_special_tokens([*(f"<pad{n}>" for n in range(lacking)), SURPLUS])
    tokenizer.save(str(verifier / "tokenizer.json"))
    proposals = [{"speculative_tokens": DRAFTS}]
    config = {
        "speculators_model_type": "eagle3",
        "speculators_config": {"proposal_methods": proposals, "verifier": {"name_or_path": NAME}},
        "transformer_layer_config": layer,
        "draft_vocab_size": layer["vocab_size"],
    }
    (folder / "config.json").write_text(json.dumps(config))
    flags = ["--hf-overrides", '{"sliding_window": 128}']
    flags += ["--override-generation-config.max_new_tokens", str(CAP)]
    flags += ["--max-model-len", "2000", "--num-gpu-blocks-override", "80"]
    flags += ["--max-hold", "0"]  # So that vLLM has to preempt.
    with (
        hub("huggingface", verifier, tmp_path_factory.mktemp("cache")) as env,
        running(folder, *flags, env=env) as server,
    ):
        server.ids = tokenizer.token_to_id
        yield server


@pytest.fixture(scope="module")
def servers(stand_in, tmp_path_factory):
    with renewing(lambda: configured(stand_in, tmp_path_factory)) as servers:
        yield servers


@pytest.fixture
def server(servers):
    return servers()


def user(text):
    return {"role": "user", "content": text}


def test_the_next_turn_finds_the_windows_of_the_generated_one(server):
    asked = user(server.cue(" ".join(f"w{number}" for number in range(200)), "Done."))
    first = server.chat(messages=[asked], chat_template_kwargs={"enable_thinking": False})
    said = {"role": "assistant", "content": first.content}
    again = server.chat(messages=[asked, said, {"role": "tool", "content": "Go on."}])
    generated, cached = first.usage["completion_tokens"], again.usage["prompt_tokens_details"]
    assert generated > 600
    assert first.usage["total_tokens"] - cached["cached_tokens"] < 0.1 * generated


@pytest.mark.parametrize(("asked", "given"), [(None, CAP), (5000, CAP), (7, 7)])
def test_the_operators_limit_on_new_tokens_is_a_cap(server, asked, given):
    reply = server.chat(messages=[user(server.cue("word " * 2000))], max_tokens=asked)
    assert (reply.finish, reply.usage["completion_tokens"]) == ("length", given)


def test_right_and_wrong_drafts_leave_the_reply_as_it_is(server):
    """Side by side, so that each request has to find its own rows among the masks."""
    call = says_call("seek", **ARGUMENTS)

    def ask(wrong_every):
        cues = [
            server.cue(text, wrong_every=wrong_every)
            for text in (f"<think>\nHm.\n</think>\n\n{call}\n{call}", "2031-07-04 Friday")
        ]
        calls = server.chat(messages=[user(cues[0])], tools=[SEEK], stream=True).calls
        plain = {"structured_outputs": {"regex": DATE}, "reasoning_effort": "none"}
        date = server.chat(messages=[user(cues[1])], **plain).content
        return [json.loads(each["arguments"]) for each in calls], date

    def counts():
        kinds = "accepted", "draft"
        return [server.metric(f"vllm:spec_decode_num_{kind}_tokens_total") for kind in kinds]

    before = counts()
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(ask, range(6)))
    assert replies == [([ARGUMENTS] * 2, "2031-07-04 Friday")] * 6
    accepted, drafted = (now - then for now, then in zip(counts(), before, strict=True))
    assert 0 < accepted < drafted


@pytest.mark.parametrize("wrong_every", [0, 1, 3])
def test_a_model_that_would_stop_early_is_held_to_our_grammar(server, wrong_every):
    """It ends its turn at the first place where a mask lets it, drafted or not."""
    stop = [server.ids("<|im_end|>")]
    cue = server.cue(says_call("seek", **ARGUMENTS) * 2, wrong_every=wrong_every, tempted=stop)
    forced = {"tools": [SEEK], "tool_choice": "required", "reasoning_effort": "none"}
    reply = server.chat(messages=[user(cue)], **forced)
    assert [json.loads(call["arguments"]) for call in reply.calls] == [ARGUMENTS]


@pytest.mark.parametrize("wrong_every", [0, 2])
def test_a_script_that_breaks_the_grammar_is_bent_to_it(server, wrong_every):
    def ask(text, **body):
        cue = server.cue(text, wrong_every=wrong_every, tempted=[server.ids("<|im_end|>")])
        return server.chat(messages=[user(cue)], reasoning_effort="none", max_tokens=99, **body)

    date = ask("2031-x7-04 Friday, or so", structured_outputs={"regex": DATE})
    assert re.fullmatch(DATE, date.content) and date.content.startswith("2031-")
    schema = {"type": "object", "properties": {"a": {"enum": [1, 2]}}, "required": ["a"]}
    answer = ask('{"a": 7}', structured_outputs={"json": schema | {"additionalProperties": False}})
    assert json.loads(answer.content) in ({"a": 1}, {"a": 2})


@pytest.mark.parametrize(("wrong_every", "last"), [(0, "l"), (2, "n")])
def test_drafts_whose_masks_come_late_leave_the_reply_as_it_is(server, wrong_every, last):
    """Each of these masks takes a thousand new states."""
    schema = {"type": "string", "pattern": f"^[a-z]*[a-{last}][a-z]{{9}}$"}
    text, body = '"thequickbrownfoxjumpsovers"', {"structured_outputs": {"json": schema}}
    messages = [user(server.cue(text, wrong_every=wrong_every))]
    assert server.chat(messages=messages, reasoning_effort="none", **body).content == text


def test_a_model_that_samples_at_random_makes_valid_calls_while_it_is_preempted(server):
    def ask(seed):
        cue = server.cue(f'{says_call("seek", **ARGUMENTS)}"', random=seed)
        forced = {"tools": [SEEK], "tool_choice": "required", "parallel_tool_calls": False}
        messages = [user(f"{seed} " * 90 + cue)]
        return server.chat(messages=messages, reasoning_effort="none", **forced)

    before = server.metric("vllm:num_preemptions_total")
    with ThreadPoolExecutor(24) as threads:
        replies = list(threads.map(ask, range(48)))
    assert [reply.finish for reply in replies] == ["tool_calls"] * 48
    calls = [json.loads(call["arguments"]) for reply in replies for call in reply.calls]
    for call in calls:
        jsonschema.validate(call, SEEK["function"]["parameters"])
    assert len({call["path"] for call in calls}) > 24
    assert server.metric("vllm:num_preemptions_total") > before


def test_each_token_has_its_own_logprobs_among_several_requests_in_a_step(server):
    """The scripted model's logprob is the token's id over -2 ** 20."""

    def ask(rivals):
        text = " ".join(f"w{rivals}{number}" for number in range(20))
        body = {"prompt": server.cue(text, wrong_every=3), "max_tokens": 200, "logprobs": rivals}
        body |= {"return_token_ids": True, "return_tokens_as_token_ids": True}
        return post(server, "/v1/completions", body)["choices"][0]

    wanted = [2, None, 1, 3, None, 2]
    with ThreadPoolExecutor(6) as threads:
        for rivals, choice in zip(wanted, threads.map(ask, wanted), strict=True):
            if rivals is None:
                assert choice["logprobs"] is None
                continue
            rows = [
                {f"token_id:{token + n}": (token + n) / -(2**20) for n in range(rivals)}
                for token in choice["token_ids"]
            ]
            assert choice["logprobs"]["top_logprobs"] in (rows, rows[:-1]) and len(rows) > 40


def test_a_token_that_only_the_tokenizer_has_is_refused(server):
    for prompt in f"what is {SURPLUS}?", [1000, server.ids(SURPLUS)]:
        error = post(server, "/v1/completions", {"prompt": prompt}, 400)["error"]
        assert error["param"] == "prompt" and f"id {server.ids(SURPLUS)}" in error["message"]
    assert server.chat(messages=[user(f"{SURPLUS} {server.cue('Text.')}")]).content == "Text."


def test_an_output_that_cannot_be_read_fails_all_requests_and_the_process(server):
    """This spends the server."""
    many = {"prompt": server.cue("word " * 2000), "max_tokens": CAP, "n": 16}
    with closing(started(server, "/v1/completions", many)) as other:
        wait_until(lambda: server.metric("toolwire_open_requests"))
        garbled = {"prompt": server.cue("Hi", is_garbled=True), "logprobs": 1}
        post(server, "/v1/completions", garbled, 503)
        assert other.getresponse().status == 503
    assert server.process.wait(120) == 1
    assert "The engine's output cannot be read" in server.log()


@pytest.mark.parametrize(
    ("flags", "corpus"),
    [
        ('-sc {"method":"suffix"}', 0),
        ("--spec-method suffix", 0),
        ('-sc {"method":"suffix","suffix-decoding-corpus-tokens":9}', 9),
        ("-sc.method suffix -sc.suffix_decoding_max_cached_requests 5", None),
        ("-sc.method ngram", None),
    ],
)
def test_suffix_drafts_come_from_other_requests_only_if_the_operator_says_so(flags, corpus):
    from toolwire.models.engines.vllm.cores import _read_flags

    given = _read_flags("model", flags.split(), []).speculative_config
    assert next((value for name, value in given.items() if "corpus" in name), None) == corpus


@pytest.mark.parametrize(("driver", "usable"), [("570.86.15", 12080), ("535.1", 12020)])
def test_an_old_driver_is_named(driver, usable):
    with pytest.raises(LoadError, match=f"is {driver}, .* CUDA 13.2 needs 580 or later"):
        check_versions("13.2", driver, usable)
    check_versions("12.9", driver, usable)
    check_versions("13.2", "580.65.06", 13000)


@pytest.mark.parametrize(
    ("model", "flags", "keeps"),
    [
        ({}, "--max-model-len 99 --prefix-caching-hash-algo sha256", True),
        ({}, "--prefix-cache-retention-interval 0", False),
        ({}, "--prefix_cache_retention=512", False),
        ({"is_hybrid": True}, "", False),
        ({"get_sliding_window": lambda: None}, "", False),
    ],
)
def test_only_window_models_keep_every_window_and_the_operator_decides(model, flags, keeps):
    from toolwire.models.engines.vllm.configuration import keeps_every_window

    plain = {"is_hybrid": False, "is_attention_free": False, "hf_text_config": None}
    config = SimpleNamespace(**plain | {"get_sliding_window": lambda: 128} | model)
    assert keeps_every_window(config, flags.split()) is keeps
