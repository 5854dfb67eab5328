"""Images from a user, a tool or an MCP server reach the model, and stay in memory."""

import base64
import io
import json
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from PIL import Image

from tests.agent.scripts import execute, says_call
from tests.kit.in_process import serving
from tests.kit.pictures import chat_part, messages_part, plain, saved
from tests.server.dialects.kit import post
from toolwire.agent import (
    Agent,
    AnthropicTools,
    OpenAITools,
    Registry,
    ToolImage,
    builtin_tools,
    connect_mcp,
)
from toolwire.agent.loop.placings import images_in

RED = plain("red")


def shoot():
    """Take a screenshot."""
    return RED


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP", "GIF"])
def test_a_file_is_known_by_its_content(tmp_path, format):
    (tmp_path / "shot.dat").write_bytes(data := saved(Image.new("RGB", (4, 4)), format))
    result = execute(builtin_tools(tmp_path), "read_file", path="shot.dat")
    assert [(i.media_type, i.data) for i in result.images] == [(f"image/{format.lower()}", data)]


def test_images_may_stand_anywhere_in_what_a_tool_returns():
    def pages():
        return {"title": "A", "shots": [ToolImage(RED), Image.new("CMYK", (3, 2))]}

    result = execute(Registry([pages]), "pages")
    assert result.result == {"title": "A", "shots": ["[image 1]", "[image 2]"]}
    assert Image.open(io.BytesIO(result.images[1].data)).size == (3, 2)
    assert result.cut(5).images == result.images


def test_an_mcp_servers_images_are_kept_and_its_other_files_named():
    entry = {"command": sys.executable, "args": [str(Path(__file__).with_name("shots_server.py"))]}
    with connect_mcp(
        registry := Registry(), {"mcpServers": {"shots": entry}}, ask_destructive=False
    ):
        result = execute(registry, "show", data=base64.b64encode(RED).decode())
    assert result.result == "The page:\n[image 1]\n[image 2]\n[audio: not shown]"
    assert [image.data for image in result.images] == [RED, RED]


@pytest.mark.parametrize("format", ["native", "json"])
def test_a_model_that_cannot_see_goes_on_and_memory_keeps_the_image(
    hermes, tmp_path, caplog, format
):
    def opened():
        where = {"base_url": hermes.base_url, "api_key": "dummy", "memory": tmp_path / "memory"}
        return Agent([shoot], conversation_id="a", format=format, **where)

    assert opened().run(hermes.cue(says_call("shoot"), "Blind.")).text == "Blind."
    assert "does not see" in caplog.text
    assert opened().history[2]["content"] == [{"type": "text", "text": "[image 1]"}, chat_part(RED)]
    assert opened().run(hermes.cue("Still.")).text == "Still."
    refused = opened().run("What is this?", images=[RED])
    assert refused.error.code == "backend_error" and "image" in refused.error.message


@contextmanager
def taking_images_only_from_users(seen):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
            seen.append(roles := [message["role"] for message in messages if images_in(message)])
            call = {"index": 0, "function": {"name": "shoot", "arguments": "{}"}}
            delta = {"content": "Red."} if len(roles) == 2 else {"tool_calls": [call]}
            chunk = {"choices": [{"delta": delta, "finish_reason": "stop"}]}
            self.send_response(400 if "tool" in roles else 200)
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def test_a_server_that_refuses_images_in_results_gets_them_from_the_user():
    with taking_images_only_from_users(seen := []) as url:
        assert Agent([shoot], base_url=url, model="m", api_key="dummy").run("Look.").text == "Red."
    assert seen == [[], ["tool"], ["user"], ["user", "user"]]


def test_adapters_send_images_on_request():
    tools, text = Registry([shoot]), {"type": "text", "text": '{"output": "[image 1]"}'}
    called = {"tool_calls": [{"id": "a", "function": {"name": "shoot", "arguments": "{}"}}]}
    assert OpenAITools(tools).respond(called)[0]["content"] == text["text"]
    assert OpenAITools(tools, images=True).respond(called)[0]["content"] == [text, chat_part(RED)]
    used = {"content": [{"type": "tool_use", "id": "a", "name": "shoot", "input": {}}]}
    [message] = AnthropicTools(tools, images=True).respond(used)
    assert message["content"][0]["content"] == [text, messages_part(RED)]


def test_a_model_that_sees_gets_the_users_image_and_the_tools(seeing_stand_in, caplog):
    with serving(seeing_stand_in("qwen"), max_length=4096) as server:
        cue = server.cue(says_call("shoot"), "Red.", record=True)
        agent = Agent([shoot], base_url=server.base_url, api_key="dummy")
        assert agent.run(cue, images=[plain("blue")]).text == "Red."
        prompt = post(server, "/detokenize", {"tokens": server.recorded_prompt(cue)})["prompt"]
    assert prompt.count("<|vision_start|>") == 2 and "does not see" not in caplog.text
