"""The manual's retrieval agent, on three real models behind one port."""

import re
from pathlib import Path

import pytest

from tests.kit.server import running

pytestmark = pytest.mark.granite

PAGE = (Path(__file__).parents[2] / "docs/retrieval.md").read_text()
BLOCKS = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S))
ADMIN = {"Authorization": "Bearer dummy-admin"}
FACTS = {"How often do I get a new laptop?": "40 months", "Where can I leave my bike?": "gate 7"}


def test_a_langchain_agent_answers_from_what_it_retrieves(tmp_path, capsys):
    keys, config = tmp_path / "keys.yaml", tmp_path / "retrieval.yaml"
    team = re.search(r"echo '(.*)' > keys.yaml", BLOCKS["sh"])[1]
    keys.write_text(f"{team}\nplatform: {{key: dummy-admin, admin: true}}\n")
    config.write_text(BLOCKS["yaml"].replace(keys.name, str(keys)))
    with running(f"--config={config}") as server:
        exec(BLOCKS["python"].replace("http://127.0.0.1:8000", server.url), example := {})
        assert "14:45" in capsys.readouterr().out
        for question, fact in FACTS.items():
            *_, found, answer = example["agent"].invoke({"messages": question})["messages"]
            assert found.type == "tool" and fact in found.text
            assert fact in answer.text.lower()
        for model in "helper", "embedder", "reranker":
            labels = {"key": "search-team", "model": model}
            assert server.metric("toolwire_prompt_tokens_total", ADMIN, **labels) > 0
        ended = "toolwire_model_requests_total"
        assert server.metric(ended) == server.metric(ended, outcome="ok")  # No retry hid a fault.
