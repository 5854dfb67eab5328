"""A server with --api-keys-file, whose every test brings its own names."""

import hashlib
import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import anthropic
import openai
import pytest

from tests.kit.embedders import MINILM, serving_pooled
from tests.kit.in_process import serving
from tests.kit.scripted import ScriptedEngine
from tests.kit.searxng import running_searxng
from tests.server.dialects.kit import call
from tests.server.helpers import GENERATING, USER, error_of, logging_of, started, wait_until
from tests.server.pooling.test_batches import Stepped
from toolwire.models.request.request import Adapter

CHAT, BODY = GENERATING["chat"]
ENDLESS = BODY | {"ignore_eos": True, "stream": True}
BARE, ADMIN = "dummy-bare", "platform"
LIMITS = {
    **dict.fromkeys(["one-at-once", "background"], "max-open-requests: 1"),
    **dict.fromkeys(["paced", "messages"], "tokens-per-minute: 6000"),
    **dict.fromkeys(
        ["large", "crowd", "leaver", "cached", "choices", "loop"], "tokens-per-minute: 600"
    ),
}
NAMES = f"""\
platform: {{key: dummy-platform, admin: true}}
search: {{key: dummy-search, models: [local]}}
tuned: {{key: dummy-tuned, models: [sql]}}
patterned: {{key: dummy-patterned, models: [small-*]}}
outsider: {{key: dummy-outsider, models: [another]}}
{hashlib.sha256(BARE.encode()).hexdigest()}: {{key: dummy-impostor}}
""" + "".join(f"{name}: {{key: dummy-{name}, {limit}}}\n" for name, limit in LIMITS.items())


class Adapted(ScriptedEngine):
    def load(self):
        self._adapters = {name: Adapter(name, 1 + at, "") for at, name in enumerate(["sql", "law"])}
        return replace(super().load(), takes_adapters=True)

    def adapters(self):
        return self._adapters

    def load_adapter(self, name, path, *_):
        self._adapters[name] = Adapter(name, 9, path)

    def unload_adapter(self, name):
        del self._adapters[name]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """A link, as in a mounted secret."""
    folder = tmp_path_factory.mktemp("keys")
    (folder / "first").write_text(NAMES)
    (folder / "keys.yaml").symlink_to("first")
    return folder / "keys.yaml"


@pytest.fixture(scope="module")
def server(stand_in, file):
    flags = "--api-keys-file", file, "--api-key", BARE, "dummy-moving", "--record-requests", "20"
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "1")
            flags += "--served-model-name", "local", "alias", "small-*"
            flags += "--web-search-url", stack.enter_context(running_searxng()).url
            flags += ("--enable-tokenizer-info-endpoint",)
            server = stack.enter_context(serving(stand_in("hermes"), *flags, scripted=Adapted))
        yield server


def key(name):
    return {"Authorization": f"Bearer dummy-{name}"}


def sdk(server, name, retries=0):
    return openai.OpenAI(base_url=server.base_url, api_key=f"dummy-{name}", max_retries=retries)


def status(server, name):
    return server.send("GET", "/v1/models", None, key(name)).status


def swap(server, file, text):
    with logging_of(server, "again; names"):
        (target := file.with_name(uuid.uuid4().hex)).write_text(text)
        (link := file.with_name("link")).symlink_to(target.name)
        link.replace(file)


def saying(server, tokens=1, prompt=""):
    return [{"role": "user", "content": prompt + server.cue("1 " * tokens, per_step=50)}]


def words(server, count):
    """A prompt of at least so many tokens, that no cache has."""
    text = uuid.uuid4().hex + " é1" * count
    ids = json.load(server.send("POST", "/tokenize", {"prompt": text}, key(ADMIN)))["tokens"]
    body = {"tokens": ids[:count]}
    return json.load(server.send("POST", "/detokenize", body, key(ADMIN)))["prompt"]


def counted(server, series, name):
    return server.metric(f"toolwire_{series}_total", headers=key(ADMIN), key=name, model="local")


def test_what_a_key_stored_and_cached_outlives_its_naming_and_rotation(server, file):
    ask = {"model": "local", "input": "Remember this. " * 50 + server.cue("Yes.")}
    bare = sdk(server, "moving").responses.create(**ask)
    new = hashlib.sha256(b"dummy-new").hexdigest()
    swap(server, file, NAMES + f"mover: {{key: dummy-moving, sha256: {new}}}\n")
    named = sdk(server, "moving").responses.create(**ask)
    swap(server, file, NAMES + "mover: {key: dummy-newest}\n")
    client = sdk(server, "newest")
    for earlier in bare, named:
        assert client.responses.retrieve(earlier.id).output_text == "Yes."
        with pytest.raises(openai.NotFoundError):
            sdk(server, ADMIN).responses.retrieve(earlier.id)
    assert client.responses.create(**ask).usage.input_tokens_details.cached_tokens > 50
    assert client.responses.create(model="local", input="Go.", previous_response_id=bare.id).id
    records = json.load(server.send("GET", "/console/requests", None, key("newest")))["requests"]
    assert len(records) == 3
    assert status(server, "new") == 401


def test_no_name_is_a_bare_keys_scope(server):
    stored = sdk(server, "bare").responses.create(model="local", input=server.cue("Mine."))
    with pytest.raises(openai.NotFoundError):
        sdk(server, "impostor").responses.retrieve(stored.id)


def test_a_broken_empty_cut_or_missing_file_leaves_the_old_keys(server, file):
    for text, named in [
        ("a: {key: dummy-a}\nb: {key: *dummy-b}\n", "keys.yaml, line 2"),
        ("", "names no key"),
        ("a:\n  key: dummy-a", "line 2: it looks cut off"),
        (None, "cannot be read"),
    ]:
        with logging_of(server, "The old keys stay in force", named):
            file.unlink() if text is None else file.write_text(text)
        assert (status(server, ADMIN), status(server, "a")) == (200, 401)
        assert server.send("GET", "/v1/models").status == 401
    assert "dummy-" not in server.log()
    swap(server, file, NAMES)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of a file's writers")
def test_a_writer_that_stalls_between_two_lines_is_waited_for(server, file):
    with logging_of(server, "again; names"), file.open("w") as writer:
        with logging_of(server, "Waiting for the writer"):
            print(NAMES + "slow:\n  key: dummy-slow", file=writer, flush=True)
        assert (status(server, ADMIN), status(server, "slow")) == (200, 401)
        print("  models: [sql]", file=writer)
    assert [model.id for model in sdk(server, "slow").models.list()] == ["sql"]


def test_a_grant_that_names_no_model_is_pointed_out(server, file):
    with logging_of(server, "item 4 for hasty; served: local, alias, sql"):
        swap(server, file, NAMES + "hasty: {key: dummy-h, models: [alias, law, small-*, locl]}\n")
    assert "locl" not in server.log() and "item 3 for hasty" not in server.log()


def test_a_withdrawn_key_loses_its_live_list(server, file):
    swap(server, file, NAMES + "watcher: {key: dummy-watcher}\n")
    with closing(server.send("GET", "/console/feed", None, key("watcher"))) as feed:
        swap(server, file, NAMES)
        assert feed.status == 200 and feed.read() is not None


@pytest.mark.parametrize("name", ["search", "patterned", "tuned", "outsider"])
def test_a_model_brings_its_patterns_and_adapters_and_an_adapter_only_itself(server, name):
    own = {"tuned": ["sql"], "outsider": []}.get(name, ["local", "alias", "sql", "law"])
    assert [model.id for model in sdk(server, name).models.list()] == own
    shown = json.load(server.send("GET", "/console/status", None, key(name)))["models"]
    assert [each for model in shown for each in model["names"] + model["adapters"]] == own
    for model in "alias", "sql", "law", "small-1", "another":
        is_own = model in own or (model == "small-1" and "local" in own)
        reply = server.chat(key(name), model=model, messages=saying(server))
        assert reply.status == (200 if is_own else 404), model


def test_no_route_serves_or_names_another_model(server):
    posts = [*GENERATING.values(), ("/tokenize", {"prompt": "Hi"})]
    posts += [("/v1/messages/count_tokens", {"messages": USER})]
    asked = [
        ("POST", path, body | named) for path, body in posts for named in ({}, {"model": "alias"})
    ]
    asked += [
        ("GET", path, None) for path in ("/v1/models/alias", "/tokenizer_info", "/console/model")
    ]
    for request in asked:
        response = server.send(*request, key("outsider"))
        assert response.status == 404 and b"local" not in response.read(), request
    assert server.send("GET", "/console/status", None, key("outsider")).status == 200


def test_a_file_alone_guards_the_server_under_any_host_name(stand_in, tmp_path):
    (file := tmp_path / "keys.yaml").write_text(NAMES)
    with serving(stand_in("hermes"), "--api-keys-file", file) as server:
        for path in "/v1/models", "/console/status":
            for own, expected in ({}, 401), (key(ADMIN), 200):
                assert server.send("GET", path, None, own | {"Host": "llm.test"}).status == expected


def test_only_an_admin_changes_adapters(server):
    body = {"lora_name": "new", "lora_path": "folder"}
    for path in "/v1/load_lora_adapter", "/v1/unload_lora_adapter":
        for name in "search", "bare":
            assert error_of(server.send("POST", path, body, key(name)))[1] == "admin_required"
        assert server.send("POST", path, body, key(ADMIN)).status == 200


def test_the_log_and_an_admins_metrics_name_the_key(server):
    kinds = "prompt_tokens", "cached_tokens", "generated_tokens", "model_requests"
    before, messages = (
        [counted(server, kind, "search") for kind in kinds],
        saying(server, 9, "Hi. " * 50),
    )
    with logging_of(server, "outcome=ok key=search model=local"):
        first, second = [server.chat(key("search"), messages=messages, n=n).usage for n in (1, 2)]
    added = [counted(server, kind, "search") - was for kind, was in zip(kinds, before, strict=True)]
    cached = second["prompt_tokens_details"]["cached_tokens"]
    assert cached and added == [
        2 * first["prompt_tokens"],
        cached,
        3 * first["completion_tokens"],
        2,
    ]
    total = server.metric("toolwire_prompt_tokens_total", headers=key(ADMIN))
    for headers in {}, key("search"), key("bare"), key("wrong"):
        assert b'key="' not in server.send("GET", "/metrics", None, headers).read()
        assert server.metric("toolwire_prompt_tokens_total", headers=headers) == total


def test_open_requests_are_limited_for_the_name_alone(server):
    own = key("one-at-once")
    with closing(started(server, CHAT, ENDLESS, own)):
        wait_until(server.running_requests)
        for dialect, (path, body) in GENERATING.items():
            refused = server.send("POST", path, body, own)
            assert refused.status == 429 and int(refused.headers["Retry-After"]) >= 1
            kind = "rate_limit_error" if dialect == "messages" else "rate_limit_exceeded"
            assert error_of(refused)[1] == kind
        assert status(server, "one-at-once") == 200
        assert server.chat(key("search"), messages=saying(server)).status == 200
        codex = server.send("POST", *GENERATING["responses"], own | {"originator": "codex_exec"})
        error = json.loads(codex.read().partition(b"data: ")[2])["response"]["error"]
        assert (codex.status, error["code"]) == (200, "rate_limit_exceeded")
        assert f"try again in {codex.headers['Retry-After']}s" in error["message"]
    wait_until(lambda: server.chat(own, messages=saying(server)).status == 200)
    assert all(server.chat(own, messages=saying(server)).status == 200 for _ in range(20))


def test_the_sdks_wait_as_told_and_are_then_served(server):
    messages = anthropic.Anthropic(base_url=server.url, api_key="dummy-messages", max_retries=1)
    chat = sdk(server, "paced", retries=1).chat.completions
    large = words(server, 6150)
    for name, create in ("paced", chat.create), ("messages", messages.messages.create):
        for prompt in large, "":
            create(model="local", messages=saying(server, prompt=prompt), max_tokens=5)
        labels = {"key": name, "outcome": "limited", "headers": key(ADMIN)}
        assert server.metric("toolwire_model_requests_total", **labels) == 1


def wait_of(server, name):
    """The seconds that it is told to wait, which at 600 a minute are ten tokens each."""
    response = server.send("POST", CHAT, {"messages": saying(server)}, key(name))
    return int(response.headers["Retry-After"] or 0)


def test_a_request_larger_than_the_limit_is_served_and_paid_off(server):
    messages, start = saying(server, 500, words(server, 2000)), time.monotonic()
    owed = server.chat(key("large"), messages=messages).usage["total_tokens"] - 600
    assert owed / 10 + 2 > wait_of(server, "large") >= owed / 10 - (time.monotonic() - start)


def test_cached_tokens_are_free(server):
    messages = saying(server, prompt=words(server, 300))
    assert all(server.chat(key("cached"), messages=messages).status == 200 for _ in range(5))


def test_every_choice_is_paid_for(server):
    assert server.chat(key("choices"), messages=saying(server, 400), n=4).status == 200
    assert wait_of(server, "choices")


def test_many_requests_at_once_do_not_slip_past(server):
    def begun(_):
        connection = stack.enter_context(closing(started(server, CHAT, ENDLESS, key("crowd"))))
        return stack.enter_context(connection.getresponse()).status

    with ExitStack() as stack, ThreadPoolExecutor(30) as pool:
        assert 2 <= list(pool.map(begun, range(30))).count(200) <= 5


def test_a_client_that_leaves_pays_for_what_was_written(server):
    body = ENDLESS | {"messages": saying(server, 3000)}
    with closing(server.send("POST", CHAT, body, key("leaver"))) as response:
        response.readline()
        wait_until(lambda: wait_of(server, "leaver") > 200)
    wait_until(lambda: counted(server, "generated_tokens", "leaver") >= 3000)
    assert wait_of(server, "leaver") > 100


def test_every_round_of_a_tool_loop_is_paid_for(server):
    cue = server.cue("1 " * 500 + call("web_search", query="tides"), "Done.", per_step=50)
    create = sdk(server, "loop").responses.create
    usage = create(model="local", input=cue, tools=[{"type": "web_search"}]).usage
    assert counted(server, "prompt_tokens", "loop") == usage.input_tokens
    assert counted(server, "generated_tokens", "loop") == usage.output_tokens > 500
    assert wait_of(server, "loop")


def test_a_background_response_counts_until_it_is_cancelled(server):
    responses = sdk(server, "background").responses
    endless = {"model": "local", "input": "Go.", "extra_body": {"ignore_eos": True}}
    begun = responses.create(**endless, background=True)
    wait_until(server.running_requests)
    assert wait_of(server, "background")
    assert responses.cancel(begun.id).status == "cancelled"
    wait_until(lambda: counted(server, "generated_tokens", "background"))
    assert not wait_of(server, "background")


def test_embeddings_are_counted_and_limited(tmp_path):
    (file := tmp_path / "keys.yaml").write_text(NAMES)
    with serving_pooled(MINILM, "--api-keys-file", str(file), engine=Stepped) as server:
        for _ in range(10):
            server.engine.allowed.put(None)
        ask = {"model": MINILM, "input": ["cat " * 100] * 8}
        assert sdk(server, "large").embeddings.create(**ask).usage.prompt_tokens == 816
        assert (
            server.metric("toolwire_prompt_tokens_total", key(ADMIN), model=MINILM, key="large")
            == 816
        )
        with pytest.raises(openai.RateLimitError):
            sdk(server, "large").embeddings.create(**ask)
        with pytest.raises(openai.NotFoundError):
            sdk(server, "search").embeddings.create(**ask)
