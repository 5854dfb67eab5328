"""Which hosts are reached, with what, how often, and what happens when they misbehave."""

import asyncio
import gzip
import json
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

from tests.kit.in_process import serving
from tests.server.console.kit import recorded
from tests.server.dialects.kit import post
from tests.server.turns.mcp.kit import (
    OTHER_KEY,
    fresh,
    message,
    messages_body,
    messages_of,
    odd,
    order,
    prompt_of,
    respond,
    stock,
    tool,
)
from toolwire.cli.serve.command import settings_of
from toolwire.cli.serve.flags import read_flags
from toolwire.server.hosted.credentials import without_secrets
from toolwire.server.settings import Settings
from toolwire.server.turns.mcp.transport import HostError, Hosts

every_transport = pytest.mark.parametrize("path", ["/mcp", "/old", "/sse"])
SECRET = "hush-hush"


def on(method, response):
    return lambda heard: response(heard) if heard.method == method else None


def rpc(heard, status=200, **fields):
    return JSONResponse({"jsonrpc": "2.0", "id": heard.body["id"], **fields}, status)


def connections(shop):
    return shop.count("server/discover")


@every_transport
def test_a_session_is_kept_for_its_key_and_credentials(server, shop, path):
    own = tool(shop, path, **fresh())
    for tools, more, count in [
        (own, {}, 1),
        (own, {}, 1),
        (own, {"key": OTHER_KEY}, 2),
        (own | fresh(), {}, 3),
        (own, {"extra_body": {"cache_salt": "other"}}, 4),
    ]:
        response = respond(server, tools, server.cue(stock(), "Done."), **more)
        assert (response.output[1].output, connections(shop)) == ("tea: 4173 in stock", count)


def test_a_session_that_its_server_has_forgotten_is_made_anew(server, shop):
    own = tool(shop, "/old", **fresh())
    first = respond(server, own, server.cue("Hi."))
    lost = shop.heard[-1].headers["mcp-session-id"]
    shop.answer = lambda heard: heard.headers.get("mcp-session-id") == lost and Response(None, 404)
    response = respond(server, own, server.cue(order(), "Done."), previous_response_id=first.id)
    assert (response.output[0].output, shop.calls) == ("ordered tea", [("order", "tea")])


async def dropped(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": [JSON_TYPE]})
    raise ConnectionError


def endless(media_type):
    async def pieces():
        while True:
            yield b" " * (1 << 20)
            await asyncio.sleep(0)

    return StreamingResponse(pieces(), media_type=media_type)


JSON_TYPE, GZIP = (b"content-type", b"application/json"), {"content-encoding": "gzip"}
FAULTS = {
    "HTTP 500": lambda heard: Response(status_code=500),
    "HTTP 401": lambda heard: Response(status_code=401),
    "out of tea": lambda heard: rpc(heard, error={"code": -32000, "message": "out of tea"}),
    "RemoteProtocolError": lambda heard: dropped,
    "larger than 16 MiB": lambda heard: endless("application/json"),
    "larger than 16": lambda heard: endless("text/event-stream"),
    "compressed": lambda heard: Response(gzip.compress(b"{}"), 200, GZIP, "application/json"),
    "content type": lambda heard: Response("<html>", media_type="text/html"),
}


@pytest.mark.parametrize(
    ("path", "words"),
    [*(("/mcp", words) for words in FAULTS), ("/old", "HTTP 500"), ("/sse", "HTTP 500")],
)
def test_a_failed_call_is_not_sent_again_and_the_model_is_told(server, shop, path, words):
    shop.answer, own = on("tools/call", FAULTS[words]), tool(shop, path)
    cue = server.cue(order(), "Sorry.", record=True)
    response = respond(server, own, cue)
    made = response.output[1]
    assert (made.status, made.output, response.output_text) == ("failed", None, "Sorry.")
    assert made.error.type == ("http_error" if "HTTP" in words else "mcp_protocol_error")
    assert words in made.error.message
    assert f"Error: {made.error.message}" in prompt_of(server, cue)
    assert shop.count("tools/call") == 1
    shop.reset()
    assert respond(server, own, server.cue(order(), "Done.")).output[1].output == "ordered tea"


def test_calls_run_together_and_a_long_result_is_cut(server, shop):
    cue = server.cue("\n".join([odd("pair"), odd("pair")]), "Done.")
    assert [item.output for item in respond(server, tool(shop), cue).output[1:3]] == ["pair"] * 2
    output = respond(server, tool(shop), server.cue(odd("2000000"))).output[1].output
    assert output == "7" * 1024 + f"\n[cut: {2000000 - 1024} more characters]"  # A token each.


@pytest.mark.parametrize("sizes", [[9000] * 6, [900, 5, 5, 5, 5, 5]])
def test_the_results_of_a_round_share_half_of_the_context(server, shop, sizes):
    cue = server.cue("\n".join(odd(str(size)) for size in sizes), "Done.")
    response = respond(server, tool(shop), cue)
    kept = [item.output.partition("\n")[0].count("7") for item in response.output[1:-1]]
    assert response.status == "completed" and sum(kept) <= 2048
    assert kept == sizes if sum(sizes) < 1024 else min(kept) > 64


def test_arguments_that_cannot_be_sent_fail_only_their_call(server, shop):
    cue = server.cue(order("X").replace("X", "\\ud83d") + "\n" + stock(), "Done.")
    body = {"input": cue, "tools": [tool(shop)]}
    output = post(server, "/v1/responses", body, headers={"x-api-key": OTHER_KEY})["output"]
    assert [item["status"] for item in output[1:3]] == ["failed", "completed"]


def test_a_slow_call_times_out_and_holds_up_no_other(server, shop):
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(respond, server, tool(shop), server.cue(odd("slow"), "Sorry."))
        while not (shop.calls or slow.done()):
            time.sleep(0.01)
        assert respond(server, tool(shop), server.cue(stock(), "Done.")).output[1].output
        assert "no result came within 2 seconds" in slow.result().output[1].error.message


def test_a_listing_has_pages_and_a_bound(server, shop):
    def page(heard, size, last):
        at = int(heard.body.get("params", {}).get("cursor", 0))
        listed = {"name": f"t{at}", "description": "x" * size, "inputSchema": {"type": "object"}}
        more = {"nextCursor": str(at + 1)} if at != last else {}
        return rpc(heard, result={"tools": [listed], **more})

    shop.answer = on("tools/list", lambda heard: page(heard, 1, 2))
    listing = respond(server, tool(shop, "/old"), "Hi.").output[0]
    assert [each.name for each in listing.tools] == ["t0", "t1", "t2"]
    shop.answer = on("tools/list", lambda heard: page(heard, 6 << 20, None))
    assert "larger than 16 MiB" in respond(server, tool(shop, "/old"), "Hi.").output[0].error


def test_only_listed_hosts_are_reached(server, shop, mocks, hermes):
    unlisted = mocks[2]
    for front, tools in (
        (server, [tool(shop), tool(unlisted, server_label="b")]),
        (hermes, tool(shop)),
    ):
        with pytest.raises(openai.BadRequestError, match="not among the --allowed-mcp-hosts"):
            respond(front, tools, "Hi.")
    disguised = tool(shop, server_url=f"http://{shop.host}@{unlisted.host}/mcp")
    with pytest.raises(openai.BadRequestError, match=f"is at {unlisted.origin}, which is not"):
        respond(server, disguised, "Hi.")
    with pytest.raises(anthropic.BadRequestError, match="not among the --allowed-mcp-hosts"):
        message(server, unlisted, "Hi.", {"tools": []})
    with pytest.raises(anthropic.BadRequestError, match="not among the --allowed-mcp-hosts"):
        messages_of(server).count_tokens(**messages_body(unlisted, "Hi."))
    assert not shop.heard + unlisted.heard


def test_no_redirect_or_endpoint_leads_out_of_the_origin(server, shop, mocks):
    _, listed, unlisted = mocks
    shop.answer = lambda heard: RedirectResponse(unlisted.url)
    with pytest.raises(
        openai.BadRequestError, match=f"redirects to {unlisted.origin}, which is not"
    ):
        respond(server, tool(shop, **fresh()), "Hi.")
    shop.answer = on("tools/call", lambda heard: RedirectResponse(unlisted.url))
    made = respond(server, tool(shop), server.cue(order(), "Sorry.")).output[1]
    assert "--allowed-mcp-hosts" in made.error.message
    shop.answer = lambda heard: RedirectResponse(listed.url)
    assert "give that URL" in respond(server, tool(shop, **fresh()), "Hi.").output[0].error
    event = f"event: endpoint\ndata: {unlisted.origin}/messages/\n\n"
    shop.answer = on("GET", lambda heard: Response(event, media_type="text/event-stream"))
    assert respond(server, tool(shop, "/sse", **fresh()), "Hi.").output[0].error
    assert not listed.heard + unlisted.heard
    shop.answer = lambda heard: heard.target == "/moved" and RedirectResponse("/mcp")
    assert respond(server, tool(shop, "/moved"), server.cue(order(), "Done.")).output[1].output


def test_the_environments_proxy_is_not_used(server, shop, mocks, monkeypatch):
    for name in "http_proxy", "all_proxy", "HTTP_PROXY":
        monkeypatch.setenv(name, mocks[2].origin)
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    body = {"input": server.cue(stock(), "Done."), "tools": [tool(shop, **fresh())]}
    server.send("POST", "/v1/responses", body, {"x-api-key": OTHER_KEY}).read()
    assert (len(shop.calls), mocks[2].heard) == (1, [])


@pytest.mark.parametrize("host", ["http://a.example", "a.example/mcp", "*", "a:70000", "::1", ""])
def test_a_wrong_host_is_refused_at_the_start(host):
    with pytest.raises(ValueError, match="HOST:PORT"):
        Settings(allowed_mcp_hosts=["[::1]:80", "A.example", host])


def test_the_flag_takes_names_addresses_and_ports():
    flags, _ = read_flags(
        ["m", "--allowed-mcp-hosts", "[::1]:80", "Bücher.example", "b.example:443"]
    )
    hosts = Hosts(settings_of(flags).allowed_mcp_hosts)
    for url in "http://[::1]/", "http://bücher.example:9/", "https://B.example/":
        hosts.check(httpx2.URL(url))
    for url in "https://[::1]/", "http://b.example/", "https://a.b.example/":
        with pytest.raises(HostError):
            hosts.check(httpx2.URL(url))


def test_credentials_are_sent_and_kept_nowhere(stand_in, shop, mocks, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    path = f"/key/{SECRET}-path/old?key={SECRET}-query"
    own = tool(shop, path, authorization=f"{SECRET}-token", headers={"X-Key": f"{SECRET}-header"})
    named = {"type": "url", "name": "shop", "url": own["server_url"], "authorization_token": SECRET}
    flags = ["--allowed-mcp-hosts", shop.host, "--enable-log-requests", "--record-requests", 50]
    with serving(stand_in("hermes"), *flags, "--store", f"sqlite:///{tmp_path}/store") as server:
        seen = []

        def send(route, body, status=200):
            reply = server.send("POST", route, body)
            assert reply.status == status
            seen.extend([reply.read(), reply.headers, recorded(server, body, route)])

        def responses(tools, status=200, **more):
            body = {"input": server.cue(order(), "Done."), "tools": [tools]} | more
            send("/v1/responses", body, status)

        responses(own, stream=True)
        heard = shop.heard[-1]
        assert (heard.target, heard.headers["x-key"]) == (path, f"{SECRET}-header")
        assert heard.headers["authorization"] == f"Bearer {SECRET}-token"
        responses(own | {"require_approval": "always"})
        responses(tool(shop, server_url=f"http://me:{SECRET}@{shop.host}/key/{SECRET}/sse"))
        responses(own | {"server_url": mocks[2].origin + path}, 400)
        responses(own | {"server_url": f"{SECRET} ://"}, 400)
        responses(own | {"authorization": [SECRET]}, 400)
        responses(own | {"headers": {"X-Key": f"{SECRET}\n"}, "authorization": f"{SECRET}é"}, 400)
        responses(tool(shop), 400, input=[{"type": "additional_tools", "tools": [own]}])
        send("/v1/responses", json.dumps({"tools": [own]}).encode()[:-1], 400)
        body = messages_body(shop, server.cue(order(), "Done."), mcp_servers=[named], max_tokens=99)
        send("/v1/messages", body)
        assert shop.heard[-1].headers["authorization"] == f"Bearer {SECRET}"
        send("/v1/messages", body | {"mcp_servers": named}, 400)

        def quoting(heard):
            said = (
                f"wrong: {heard.headers['authorization']} {heard.headers['x-key']} {heard.target}"
            )
            return rpc(heard, 401, error={"code": 1, "message": said})

        for method in "tools/call", "tools/list":
            shop.answer = on(method, quoting)
            responses(own)
        log = server.log()
    assert "[hidden]" in log
    assert "wrong: [hidden]" in str(seen)
    assert SECRET not in "".join([*map(str, seen), log, caplog.text])
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.iterdir())


@given(st.integers(0, 400), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_no_spelling_of_a_body_keeps_a_secret(length, encoding, is_escaped):
    own = {"headers": {"a": SECRET}, "type": "mcp", "server_url": f"http://h/{SECRET}"}
    other = {"type": "function", "parameters": {"headers": 1.50, "authorization": "mcp"}}
    text = json.dumps({"tools": [other, own], "mcp_servers": [{"url": f"http://h?{SECRET}"}]})
    is_whole = length >= len(text) and encoding == "utf-8"
    text = text.replace("headers", "\\u0068eaders", 2 * (is_escaped and length > 300))
    shown = without_secrets(text[:length].encode(encoding))
    assert SECRET.encode() not in shown.replace(b"\0", b"")
    assert not is_whole or json.loads(shown)["tools"][0] == other


def test_the_server_starts_without_the_sdk_or_the_agents_loop():
    code = "import sys, toolwire.server.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"mcp", "openai", "toolwire.agent.loop"}.intersection(loaded)
