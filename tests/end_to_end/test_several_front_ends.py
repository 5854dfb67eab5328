"""Two front ends and two replicas act as one server."""

import json
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.kit.client import as_message, tool
from tests.kit.server import renewing, running
from tests.server.console.kit import get, recorded
from tests.server.dialects.kit import post
from tests.server.helpers import GENERATING, error_of, family_of, is_gone, started, wait_until

TOOLS = [tool("grep", path="string", pattern="string")]
SYSTEM = {"role": "system", "content": "You search this project for its users. " * 100}
CALL = json.dumps({"name": "grep", "arguments": {"path": ".", "pattern": "cat"}})
TURN = f"<think>\nSearch for it.\n</think>\n\n<tool_call>\n{CALL}\n</tool_call>"
CHAT, BODY = GENERATING["chat"]
ENDLESS = BODY | {"ignore_eos": True}
SPANS = []


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = ExportTraceServiceRequest.FromString(
            self.rfile.read(int(self.headers["Content-Length"]))
        )
        SPANS.extend(
            span for one in sent.resource_spans for scope in one.scope_spans for span in scope.spans
        )
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def running_pair(stand_in, tmp_path_factory):
    # Without worker processes of their own, the replicas start sooner.
    flags = ["--data-parallel-size", "2", "--distributed-executor-backend", "uni"]
    flags += "--max_model_len", "64K", "--max-num-seqs=8", "-asc", "2", "--max-open-requests", "2"
    flags += "--enable-lora", "--lora-modules", f"first={tmp_path_factory.mktemp('adapter')}"
    flags += "--record-requests", "50", "--engine-timeout", "5"
    env = {"VLLM_HOST_IP": "127.0.0.1", "REPLAY_STEP_MS": "1", "OTEL_BSP_SCHEDULE_DELAY": "100"}
    env["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
    env["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] = "1"
    flags += "--drafts", "on"
    env["REPLAY_DRAFTS"] = "refuse"
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        flags += "--otlp-traces-endpoint", f"http://127.0.0.1:{collector.server_port}/v1/traces"
        with running(stand_in("hermes"), *flags, env=env) as server:
            wait_until(lambda: server.log().count("Ready to serve") == 2)
            yield server
        collector.shutdown()


@pytest.fixture(scope="module")
def pairs(stand_in, tmp_path_factory):
    with renewing(lambda: running_pair(stand_in, tmp_path_factory)) as pairs:
        yield pairs


@pytest.fixture
def pair(pairs):
    return pairs()


def test_an_engine_that_refuses_the_drafter_starts_without_it(pair):
    assert "Drafts are off: vLLM did not start with them" in pair.log()
    assert pair.chat(messages=[{"role": "user", "content": pair.cue("Hi.")}]).content == "Hi."


def front_ends(server):
    def is_front_end(child):
        with suppress(psutil.Error):
            return "toolwire.cli" in child.cmdline()

    return list(filter(is_front_end, psutil.Process(server.process.pid).children()))


@contextmanager
def through(server, index):
    """Stops the other front end for a while, so that this one takes every new connection."""
    other = front_ends(server)[1 - index]
    other.suspend()
    try:
        yield
    finally:
        other.resume()


def ask(server, messages, **options):
    """The reply, and the replica whose metrics counted its prompt. The front ends take turns."""

    def counts():
        return [server.metric("vllm:prompt_tokens_total", engine=str(rank)) for rank in (0, 1)]

    with through(server, len(messages) // 2 % 2):
        before = counts()
        reply = server.chat(messages=messages, tools=TOOLS, **options)
        assert reply.finish == "tool_calls", reply
        (rank,) = [rank for rank, count in enumerate(counts()) if count > before[rank]]
    return reply, rank


def test_an_adapter_that_one_front_end_loads_is_served_by_the_other(pair, tmp_path):
    with through(pair, 0):
        body = {"lora_name": "second", "lora_path": str(tmp_path)}
        assert pair.send("POST", "/v1/load_lora_adapter", body).status == 200
    with through(pair, 1):
        listed = json.load(pair.send("GET", "/v1/models"))["data"]
        assert [each["id"] for each in listed] == [pair.model, "first", "second"]
        for name in "first", "second":
            assert post(pair, CHAT, BODY | {"model": name})["model"] == name
        post(pair, CHAT, BODY | {"model": "third"}, 404)


@pytest.mark.parametrize("thinking", [True, False])
def test_two_replicas_share_the_conversations_and_keep_their_caches(pair, thinking):
    cue = pair.cue(TURN if thinking else TURN.partition("</think>\n\n")[2])
    options = {"chat_template_kwargs": {"enable_thinking": thinking}}
    tasks = [f"{cue} Task {n}: {'find every cat. ' * 50}" for n in range(6)]
    conversations = [[SYSTEM, {"role": "user", "content": task}] for task in tasks]
    first = [ask(pair, messages, **options) for messages in conversations]
    assert Counter(rank for _, rank in first) == {0: 3, 1: 3}
    for n in 0, 2, 5, 3, 4, 1:  # Not in turn, so that taking turns cannot pass.
        (earlier, home), messages = first[n], conversations[n]
        result = {"role": "tool", "tool_call_id": earlier.calls[0]["id"], "content": "cat " * 200}
        messages += [as_message(earlier), result]
        reply, rank = ask(pair, messages, stream=True, **options)
        assert rank == home
        cached = reply.usage["prompt_tokens_details"]["cached_tokens"]
        assert cached > earlier.usage["prompt_tokens"] - 80  # Less a block, and the opening.
        messages += [as_message(reply), result | {"tool_call_id": reply.calls[0]["id"]}]
        assert ask(pair, [*messages, {"role": "user", "content": "Again."}], **options)[1] == home


def test_engine_flags_reach_the_engine(pair):
    assert json.load(pair.send("GET", "/v1/models"))["data"][0]["max_model_len"] == 65536


def test_a_turn_keeps_its_tokens_on_the_other_front_end(pair):
    respaced = json.dumps(
        {"name": "grep", "arguments": {"path": ".", "pattern": "cat " * 200}}, indent=1
    )
    cue = pair.cue(f"<tool_call>{respaced}</tool_call>", per_step=20)
    messages = [{"role": "user", "content": f"Is <|im_end|> text? {cue}"}]
    first, _ = ask(pair, messages)
    result = {"role": "tool", "tool_call_id": first.calls[0]["id"], "content": "none"}
    second, _ = ask(pair, [*messages, as_message(first), result])
    assert (
        second.usage["prompt_tokens_details"]["cached_tokens"]
        == (first.usage["total_tokens"] - 1) // 64 * 64
    )


def test_a_stored_response_is_found_on_the_other(pair):
    with through(pair, 0):
        made = post(pair, "/v1/responses", {"input": "Hi"})
    with through(pair, 1):
        assert json.load(pair.send("GET", f"/v1/responses/{made['id']}")) == made


def test_a_background_response_is_cancelled_on_the_other(pair):
    with through(pair, 0):
        made = post(pair, "/v1/responses", {"input": "Hi", "ignore_eos": True, "background": True})
        wait_until(pair.running_requests)
    with through(pair, 1):
        assert post(pair, f"/v1/responses/{made['id']}/cancel", {})["status"] == "cancelled"
    wait_until(lambda: not pair.running_requests() and not pair.metric("toolwire_open_requests"))


def test_the_console_has_all_records_and_figures_on_either(pair):
    def requests_counted():
        return get(pair, "/console/status")[1]["figures"]["requests"]

    question, before = {"role": "user", "content": "Which one answers?"}, requests_counted()
    with through(pair, 0):
        feed = pair.send("GET", "/console/feed?search=which+one+answers")
        first = recorded(pair, {"messages": [SYSTEM, question]})
    with through(pair, 1):
        assert get(pair, f"/console/requests/{first['id']}") == (200, first)
        answer = {"role": "assistant", "content": first["choices"][0]["content"]}
        other = SYSTEM | {"content": f"Now. {SYSTEM['content']}"}
        second = recorded(pair, {"messages": [other, question, answer, question]})
        assert requests_counted() == before + 2
    assert second["conversation"] == first["conversation"]
    assert second["cache"]["causes"] == ["The client changed the system message."]
    with closing(feed):
        assert any(second["record"].encode() in line for line in feed)


def test_limits_and_metrics_count_over_both(pair):
    before = pair.metric("toolwire_requests_total", outcome="disconnected")
    with ExitStack() as stack:
        for index in 0, 1:
            with through(pair, index):
                stack.enter_context(closing(started(pair, CHAT, ENDLESS)))
                wait_until(lambda n=index + 1: pair.metric("toolwire_open_requests") == n)
        refused = pair.send("POST", CHAT, BODY)
        assert (refused.status, error_of(refused)) == (503, ("openai", "overloaded"))
    wait_until(lambda: pair.metric("toolwire_requests_total", outcome="disconnected") == before + 2)


def test_routers_are_told_which_adapters_run(pair):
    with closing(started(pair, CHAT, ENDLESS | {"model": "first"})):
        wait_until(lambda: pair.metric("vllm:lora_requests_info", running_lora_adapters="first"))
    wait_until(lambda: not pair.metric("toolwire_open_requests"))


def test_a_request_has_a_span_under_its_traceparent(pair):
    trace = "0af7651916cd43dd8448eb211c80319c"
    post(pair, CHAT, BODY, headers={"traceparent": f"00-{trace}-b7ad6b7169203331-01"})
    (span,) = wait_until(lambda: [span for span in SPANS if span.trace_id.hex() == trace])
    assert (span.name, span.parent_span_id.hex()) == ("llm_request", "b7ad6b7169203331")


def test_a_front_end_that_hangs_is_replaced_and_leaves_no_work(pair):
    starts = pair.log().count("Ready to serve")
    with through(pair, 0), closing(started(pair, CHAT, ENDLESS)):
        wait_until(pair.running_requests)
        (hung := front_ends(pair)[0]).suspend()
    assert [pair.chat(**BODY).finish for _ in range(5)] == ["stop"] * 5
    wait_until(lambda: is_gone(hung) and pair.log().count("Ready to serve") == starts + 1)
    wait_until(lambda: not pair.running_requests() and not pair.metric("toolwire_open_requests"))
    for index in 0, 1:
        with through(pair, index):
            assert pair.chat(**BODY).finish == "stop"


def test_turns_outlive_a_replica_which_is_then_started_again(pair):
    def cores():
        with suppress(psutil.Error):
            return {p.name(): p for p in family_of(pair) if "EngineCor" in p.name()}

    def search(number):
        messages = [{"role": "user", "content": f"{number} {cue}"}]
        return pair.chat(messages=messages, tools=TOOLS, stream=bool(number), model="first")

    given = {"path": ".", "pattern": "chat 🐈 " * 200}
    call = json.dumps({"name": "grep", "arguments": given}, ensure_ascii=False)
    cue = pair.cue(f"<tool_call>\n{call}\n</tool_call>", goes_on=True)
    whole = search(0)
    for deaths in 1, 2:  # The second time, the turns move to the one that was started again.
        (_, victim), (_, other) = sorted(cores().items(), reverse=deaths == 2)
        with ThreadPoolExecutor() as threads:
            before, replies = pair.metric("vllm:generation_tokens_total"), []
            for number in deaths * 2, deaths * 2 + 1:
                replies.append(threads.submit(search, number))
                wait_until(lambda: pair.running_requests() == len(replies))  # noqa: B023
            wait_until(lambda: pair.metric("vllm:generation_tokens_total") > before + 100)  # noqa: B023
            victim.kill()
        for reply in map(Future.result, replies):
            assert [json.loads(made["arguments"]) for made in reply.calls] == [given]
            assert reply.usage["completion_tokens"] == whole.usage["completion_tokens"]
        assert pair.metric("toolwire_failovers_total", outcome="moved") == deaths
        assert other.is_running()
        wait_until(lambda: pair.log().count("of the engine is back") == deaths)  # noqa: B023
        wait_until(lambda: "silent_replicas" not in json.load(pair.send("GET", "/health")))


def test_a_frozen_replica_is_passed_over_and_a_server_that_stays_frozen_ends(pair):
    def health():
        response = pair.send("GET", "/health")
        return response.status, json.load(response).get("silent_replicas")

    def asking(number):
        return {"messages": [{"role": "user", "content": f"Question {number}"}]}

    family = family_of(pair)
    first, second = sorted((p for p in family if "EngineCor" in p.name()), key=psutil.Process.name)
    assert [pair.chat(**asking(number)).finish for number in range(4)] == ["stop"] * 4
    silences = pair.log().count("Replica 1 of the engine does not answer")
    with through(pair, 0):  # Equally loaded replicas take turns, so each gets one of these.
        second.suspend()
        sent = [started(pair, CHAT, asking(number)) for number in (4, 5)]
        wait_until(lambda: pair.metric("toolwire_open_requests") == 1)
    assert [each.getresponse().status for each in sent] == [200, 200]
    wait_until(lambda: pair.log().count("Replica 1 of the engine does not answer") == silences + 2)
    assert health() == (200, [1])
    assert [pair.chat(**asking(number)).finish for number in range(4)] == ["stop"] * 4
    first.suspend()
    wait_until(lambda: health()[0] == 503)
    assert pair.process.wait(120) == 1
    assert "has stayed frozen" in pair.log()
    wait_until(lambda: all(map(is_gone, family)))
