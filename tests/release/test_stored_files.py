"""What a release wrote for its users opens whole. Stores of version 1 are in tests/server/store."""

import json
import re
import shutil

from tests.kit.in_process import serving
from tests.release import surface
from tests.server.dialects.kit import post, prompt_of
from toolwire.agent import Agent


def test_format_files(released, folder):
    today = {file.name: surface.format_content(file) for file in folder.glob("formats/*.toml")}
    assert today == released["format files"]


def test_a_memory_file_is_read_whole_and_continued(released, folder, hermes, tmp_path):
    file = shutil.copy(folder / "memory.sqlite", tmp_path)

    def opened(name):
        return Agent(base_url=hermes.base_url, api_key="dummy", memory=file, conversation_id=name)

    histories = released["memory"]
    assert {name: opened(name).history for name in histories} == histories
    cue = hermes.cue("Later.")
    assert opened("default").run(cue).text == "Later."
    added = [{"role": "user", "content": cue}, {"role": "assistant", "content": "Later."}]
    continued = histories | {"default": histories["default"] + added}
    assert {name: opened(name).history for name in histories} == continued


def test_stored_responses_are_read_whole_and_continued(folder, seeing_stand_in, tmp_path):
    """The first turn's segment is of version 1, and the second's, with its image, of version 2."""
    file = shutil.copy(folder / "store/store.sqlite", tmp_path)
    responses = json.loads((folder / "store/responses.json").read_text("utf-8"))
    with serving(seeing_stand_in("qwen"), f"--store=sqlite:///{file}", max_length=4096) as server:
        for response in responses:
            assert json.load(server.send("GET", f"/v1/responses/{response['id']}")) == response
        body = {"previous_response_id": responses[-1]["id"], "input": "CUE"}
        prompt = prompt_of(server, "/v1/responses", body)
        referring = [{"id": responses[0]["output"][0]["id"]}, {"role": "user", "content": "CUE"}]
        assert "No script." in prompt_of(server, "/v1/responses", {"input": referring})
    said = "Remember 潮 é.", "No script.", "And this.", "<|vision_start|>", "No script.", "CUE"
    assert re.search(".*".join(map(re.escape, said)), prompt, re.S), prompt


def test_a_bug_report_opens_in_the_playground(folder, hermes):
    record = json.loads((folder / "bug-report.json").read_text("utf-8"))["request"]
    opened = post(hermes, f"/console/as-chat?dialect={record['dialect']}", record["body"])
    request = opened["request"]
    system, question, turn, result = request["messages"]
    texts = [message["content"] for message in (system, question, result)]
    assert texts == ["Be brief.", "Weather in Tromsø?", "-3 °C"]
    [call], [tool] = turn["tool_calls"], request["tools"]
    assert call["function"] == {"name": "get_weather", "arguments": '{"city": "Tromsø"}'}
    assert tool["function"]["parameters"] == record["body"]["tools"][0]["parameters"]
    assert opened["left_out"] == ["web_search"]
    assert hermes.chat(**request).finish == "stop"
