"""toolwire in front of one real `vllm serve`, which relays turn into several, and into others."""

import json
import shutil
import threading
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.kit.client import tool
from tests.kit.server import running
from tests.models.engines.remote.kit import (
    COMPLETIONS,
    GENERATE,
    Relay,
    events,
    in_front_of,
    load,
    say,
    without_scale_out,
)
from tests.models.test_vocabulary import write_sentencepiece
from tests.server.dialects.kit import call, post, respond
from tests.server.dialects.responses.kit import PATCH_GRAMMAR, custom
from tests.server.helpers import wait_until
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.request.errors import LoadError

NOT_ENFORCED = "does not enforce grammars"
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.fixture
def vllm(on_remote):
    return on_remote.vllm


@pytest.mark.parametrize(
    "form",
    [
        {"grammar": 'start: "a" /[0-9]+/'},
        {"grammar": 'start: "a" %json {"type": "integer"}'},
        {"grammar": 'root ::= "a" [0-9]+'},
    ],
)
def test_a_clients_grammar_is_enforced(on_remote, form):
    assert say(on_remote, "a12", structured_outputs=form, **NO_THINKING).content == "a12"
    assert say(on_remote, "<think>Hm</think>\n\na1", structured_outputs=form).content == "a1"
    assert say(on_remote, "b12", structured_outputs=form, **NO_THINKING).status == 500


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"grammar": "start: missing"}, "'missing' is not defined"),
        ({"grammar": "start: %json {"}, "vLLM refuses it"),
        ({"grammar": 'root ::= "a" missing'}, "'missing' is not defined"),
        ({"regex": "(a"}, "missing )"),
    ],
)
def test_a_broken_grammar_is_refused_before_the_stream(on_remote, form, words):
    reply = say(on_remote, structured_outputs=form, stream=True)
    assert reply.status == 400 and words in reply.error["message"]


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (custom(PATCH_GRAMMAR), "*** Begin Patch\n*** Update File: a.py\n+x\n*** End Patch"),
        (custom(r"\d+", "regex"), "12"),
    ],
)
def test_a_tools_grammar_is_enforced(on_remote, given, text):
    cue = on_remote.cue(call("apply_patch", input=text))
    assert respond(on_remote, input=cue, tools=[given])["output"][0]["input"] == text
    cue = on_remote.cue(call("apply_patch", input="Anything."))
    post(on_remote, "/v1/responses", {"input": cue, "tools": [given]}, 500)


def test_what_vllm_refuses_is_the_clients_fault(on_remote):
    error = post(on_remote, COMPLETIONS, {"prompt": "Hi", "priority": 2**40}, 400)["error"]
    assert "priority" in error["message"]


def test_the_fallback_sends_grammars_where_they_are_enforced(vllm):
    (closed,) = load_checkpoint(vllm.model).vocabulary.ids_of(["</think>"])

    def without_parser(path, body):
        if path == COMPLETIONS:
            body["prompt"].append(closed)  # The parser then takes the reasoning for ended.
        return without_scale_out(path, body)

    with Relay(vllm, without_parser) as relay, in_front_of(vllm, relay.url) as server:
        assert NOT_ENFORCED not in server.log()
        assert say(server, "yes", structured_outputs={"regex": "yes"}).content == "yes"
        assert say(server, "no", structured_outputs={"regex": "yes"}).status == 500


@pytest.mark.parametrize("kind", ["obeys", "ignores", "refuses", "fails"])
def test_the_probe_reads_a_model_that_is_not_scripted(vllm, caplog, kind):
    tokenizer = load_checkpoint(vllm.model).vocabulary.tokenizer

    def answer(path, body):
        wanted = path == GENERATE and body["sampling_params"].get("structured_outputs")
        if not wanted:
            return None
        if kind in ("refuses", "fails"):
            return 200, events({"error": {"code": 400 if kind == "refuses" else 500}})
        demanded = json.loads(wanted["structural_tag"])["format"].get("value")
        ids = tokenizer.encode(demanded if demanded and kind == "obeys" else "q and a")[:4]
        return 200, events({"choices": [{"token_ids": ids, "finish_reason": "length"}]})

    with Relay(vllm, answer) as relay:
        load(vllm.model, relay.url)
    assert (NOT_ENFORCED in caplog.text) == (kind != "obeys")


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda file: file["model"].update(merges=[]), "splits text otherwise"),
        (lambda file: file["added_tokens"][-1].update(content="<x>"), "as '</think>', not '<x>'"),
        (lambda file: file["added_tokens"].pop(), "has more tokens, such as '</think>'"),
    ],
)
def test_another_tokenizer_stops_the_start(vllm, tmp_path, edit, words):
    path = shutil.copytree(vllm.model, tmp_path / "model") / "tokenizer.json"
    edit(file := json.loads(path.read_bytes()))
    path.write_text(json.dumps(file))
    with pytest.raises(LoadError, match=f"has another tokenizer.*{words}"):
        load(path.parent, vllm.url, engine_models=[vllm.model])


def test_vllms_own_reading_of_a_mistral_tokenizer_agrees(vllm, tmp_path):
    from vllm.tokenizers.mistral import MistralTokenizer

    write_sentencepiece(tmp_path)
    theirs = MistralTokenizer.from_pretrained(tmp_path)

    def answer(path, body):
        if path == "/tokenize":
            return 200, {"tokens": theirs.encode(body["prompt"], add_special_tokens=False)}
        if path == "/detokenize":
            known = max(body["tokens"]) < theirs.vocab_size
            return (200, {"prompt": theirs.decode(body["tokens"])}) if known else (400, {})
        return None

    with Relay(vllm, answer) as relay:
        assert load(tmp_path, relay.url, engine_models=[vllm.model]).max_length == 262_144


@pytest.mark.parametrize("hidden", ["/tokenize", "/detokenize"])
def test_a_tokenizer_that_cannot_be_checked_needs_the_operators_word(vllm, hidden):
    with Relay(vllm, lambda path, _: (404, {}) if path == hidden else None) as relay:
        with pytest.raises(LoadError, match="--trust-engine-tokenizer"):
            load(vllm.model, relay.url)
        assert load(vllm.model, relay.url, trust_engine_tokenizer=True).max_length == 262_144


def test_a_wrong_key_or_another_kind_of_server_stops_the_start(vllm, caplog):
    with Relay(vllm, key="dummy") as relay:
        with pytest.raises(LoadError, match="needs a key"):
            load(vllm.model, relay.url)
        with pytest.raises(LoadError, match="refuses the key") as raised:
            load(vllm.model, relay.url, engine_api_key="secret")
        assert "secret" not in f"{raised.value}{caplog.text}"
    with pytest.raises(LoadError, match="is no vLLM server"):
        load(vllm.model, f"{vllm.url}/elsewhere")


def test_a_lost_servers_conversations_spread_over_the_others_and_stay_there(vllm):
    def served_by(history):
        before = [len(relay.tasks) for relay in relays]
        history.append({"role": "user", "content": server.cue("Yes.")})
        assert server.chat(messages=history, max_tokens=77).content == "Yes."
        history.append({"role": "assistant", "content": "Yes."})
        (rank,) = (
            rank
            for rank, relay in enumerate(relays)
            for _, body in relay.tasks[before[rank] :]
            if body["sampling_params"]["max_tokens"] == 77
        )
        return rank

    with Relay(vllm) as first, Relay(vllm) as second, Relay(vllm) as third:
        relays, histories = [first, second, third], [[] for _ in range(6)]
        with in_front_of(vllm, *(relay.url for relay in relays)) as server:
            assert [served_by(history) for history in histories * 2] == [0, 1, 2] * 4
            second.stop()
            assert [served_by(history) for history in histories * 2] == [0, 0, 2, 0, 2, 2] * 2
            assert server.metric("toolwire_engine_up") == 2
            assert server.metric("toolwire_engine_up", url=second.url) == 0
            second.start()
            wait_until(lambda: server.log().count(f"{second.url} is up") == 2)
            assert [served_by(history) for history in [*histories, []]] == [0, 0, 2, 0, 2, 2, 1]
            for relay in relays:
                relay.stop()
            for reply in say(server, stream=True), say(server, tools=[tool("new")]):
                assert reply.status == 503 and "127.0.0.1" not in reply.error["message"]
            assert server.send("GET", "/health/live").status == 200


def test_a_task_that_a_server_refuses_goes_to_the_next(vllm):
    with Relay(vllm) as one, Relay(vllm) as other, in_front_of(vllm, one.url, other.url) as server:
        full = events({"error": {"code": 503, "message": "full"}})
        one.answer = lambda path, _: (200, full) if path == GENERATE else None
        assert say(server).content == say(server).content == "Hello."
        one.answer = lambda path, _: (500, {}) if path == GENERATE else None
        assert say(server).content == say(server).content == "Hello."
        assert "is down" not in server.log()


def test_the_start_waits_for_a_server_and_a_late_one_is_checked(vllm):
    def shorter(path, body):
        return (200, {"data": [{"id": vllm.model, "max_model_len": 99}]}) if not body else None

    with (
        Relay(vllm, up=False) as good,
        Relay(vllm, shorter, up=False) as unfit,
        in_front_of(vllm, unfit.url, good.url, wait=False) as server,
    ):
        wait_until(lambda: "No vLLM server is up yet" in server.log())
        assert server.send("GET", "/health").status == 503
        good.start()
        server.wait_until_ready()
        unfit.start()
        wait_until(lambda: "takes 99 tokens" in server.log())
        unfit.tasks.clear()
        assert say(server).content == say(server).content == "Hello."
        assert not unfit.tasks


def test_the_command_takes_a_key_ignores_proxies_and_maps_no_torch(vllm):
    with Relay(vllm, key="dummy-key") as relay, Relay(vllm, lambda *_: (502, {})) as proxy:
        env = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], proxy.url)
        env |= {"no_proxy": "", "NO_PROXY": "", "TOOLWIRE_ENGINE_API_KEY": "dummy-key"}
        with running(vllm.model, "--engine-url", f"{relay.url}/v1", env=env) as server:
            messages = [{"role": "user", "content": vllm.cue(call("clock", zone="UTC"))}]
            reply = server.chat(messages=messages, tools=[tool("clock", zone="string")])
            assert [made["name"] for made in reply.calls] == ["clock"]
            libraries = Path(f"/proc/{server.process.pid}/maps").read_text()
            assert not any(f"/{name}/" in libraries for name in ("torch", "vllm", "xgrammar"))
            log = server.log()
            assert not any(word in log for word in ("dummy-key", NOT_ENFORCED, "/health"))


def test_the_adapters_of_a_server_are_served_by_their_names(vllm):
    cards, asked = json.load(vllm.send("GET", "/v1/models"))["data"], []

    def with_adapter(path, body):
        if path == GENERATE:
            asked.append(body["model"])
            body["model"] = vllm.model
        return (200, {"data": cards}) if path == "/v1/models" else None

    with Relay(vllm, with_adapter) as relay, in_front_of(vllm, relay.url) as server:
        assert say(server, model="own").status == 200
        cards.append({"id": "own", "root": "/adapters/own", "parent": vllm.model})
        wait_until(lambda: say(server, model="other").status == 404)
        assert (say(server, model="own").content, asked[-1]) == ("Hello.", "own")


def listing(*cards):
    data = [{"id": name, "root": root, "max_model_len": 262_144} for name, root in cards]

    def answer(path, body):
        if body and "model" in body:
            del body["model"]  # The one real server knows none of these names.
        return (200, {"data": data}) if path == "/v1/models" else None

    return answer


@pytest.mark.parametrize(
    ("cards", "options", "refusal"),
    [
        (
            [("coder", "OURS"), ("other", "org/other")],
            {},
            "not list .* but org/other as other",
        ),
        ([("coder", "OURS"), ("coder", "org/other")], {}, "org/other as coder"),
        ([("other", "/models/a")], {"served_model_names": []}, "--engine-model"),
        ([("coder", "OURS"), ("any", "OURS/")], {}, None),
        ([("coder", "/models/a"), ("coder", "/models/a")], {}, None),
        ([("coder", "OURS"), ("fp8", "/models/a")], {"engine_models": ["fp8"]}, None),
        (
            [("coder", "OURS"), ("x", "/hub/models--a--b/snapshots/1")],
            {"engine_models": ["a/b"]},
            None,
        ),
    ],
)
def test_a_server_must_run_the_model(vllm, cards, options, refusal):
    with ExitStack() as stack:
        answers = (listing((name, root.replace("OURS", vllm.model))) for name, root in cards)
        urls = [stack.enter_context(Relay(vllm, answer)).url for answer in answers]
        if refusal:
            stack.enter_context(pytest.raises(LoadError, match=refusal))
        facts = load(vllm.model, *urls, **{"served_model_names": ["coder"]} | options)
        assert facts.replicas == len(cards)


def test_a_server_that_changes_its_model_under_the_same_name_is_passed_over(vllm):
    flags = "--served-model-name", "coder", "--engine-timeout", "2"
    with (
        Relay(vllm, listing(("coder", "/models/a"))) as relay,
        in_front_of(vllm, relay.url, *flags) as server,
    ):
        assert say(server).content == "Hello."
        relay.answer = listing(("coder", "/models/b"))
        wait_until(lambda: "it served before /models/a as coder" in server.log())
        assert say(server).status == server.send("GET", "/health").status == 503


@pytest.mark.parametrize("hidden", [None, "/health_generate"])
def test_a_frozen_engine_is_noticed_although_its_server_is_healthy(vllm, hidden):
    children = psutil.Process(vllm.process.pid).children(recursive=True)
    (core,) = (child for child in children if "EngineCor" in child.name())
    with (
        Relay(vllm, lambda path, _: (404, {}) if path.split("?")[0] == hidden else None) as relay,
        in_front_of(vllm, relay.url, "--engine-timeout", "1") as server,
    ):
        core.suspend()
        try:
            assert say(server).status == 503
            assert vllm.send("GET", "/health").status == 200
            assert server.send("GET", "/health").status == 503
            assert server.send("GET", "/health/live").status == 200
        finally:
            core.resume()
        wait_until(lambda: say(server).content == "Hello.")


def test_a_request_moves_away_from_a_frozen_server(vllm):
    thawed, caught = threading.Event(), threading.Event()

    def freezing(path, body):
        if path == GENERATE and body["sampling_params"]["max_tokens"] == 77:
            caught.set()
        if caught.is_set() and "generate" in path:
            thawed.wait(60)

    with (
        Relay(vllm, freezing) as one,
        Relay(vllm) as other,
        in_front_of(vllm, one.url, other.url, "--engine-timeout", "2") as server,
    ):
        try:
            assert say(server, max_tokens=77).content == "Hello."
            assert caught.is_set() and f"{one.url} is down (its engine is silent" in server.log()
            assert server.send("GET", "/health").status == 200
        finally:
            thawed.set()


def test_an_id_that_the_model_lacks_is_refused_before_the_stream(vllm, tmp_path):
    path = shutil.copytree(vllm.model, tmp_path / "model") / "config.json"
    config = json.loads(path.read_bytes())
    path.write_text(json.dumps(config | {"vocab_size": (last := config["vocab_size"] - 1)}))
    with in_front_of(vllm, vllm.url, "--engine-model", vllm.model, model=path.parent) as server:
        for prompt in [last], "</think>":
            error = post(server, COMPLETIONS, {"prompt": prompt, "stream": True}, 400)["error"]
            assert str(last) in error["message"]


@pytest.mark.parametrize("route", [GENERATE, COMPLETIONS])
def test_without_the_models_file_its_defaults_are_the_servers(vllm, tmp_path, route):
    def warmer(path, body):
        if path == f"{COMPLETIONS}/render":
            (rendered,) = json.load(vllm.send("POST", path, body))
            rendered["sampling_params"] |= {"temperature": 0.6, "top_k": 20}
            return 200, [rendered]
        return without_scale_out(path, body) if route == COMPLETIONS else None

    model = shutil.copytree(vllm.model, tmp_path / "model")
    (model / "generation_config.json").unlink(missing_ok=True)
    with (
        Relay(vllm, warmer) as relay,
        in_front_of(vllm, relay.url, "--engine-model", vllm.model, model=model) as server,
    ):
        assert say(server, top_k=5).content == "Hello."
        sent = relay.tasks[-1][1].get("sampling_params", relay.tasks[-1][1])
        assert (sent.get("temperature"), sent["top_k"]) == (0.6 if route == GENERATE else None, 5)
