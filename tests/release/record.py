"""Record a release's public surface, for later releases to be held to.

With that release installed, from the repository's root:

    python -m tests.release.record tests/release/VERSION MODEL

MODEL is a stand-in's folder (`python -m tests.kit.standins hermes MODEL`). First put format files
that use any new keys in VERSION/formats, each with a .txt file of outputs, one a line.
Add what that release's server wrote: `bug-report.json` from the console, and in VERSION/store an
SQLite store of a conversation with an image, with its responses. Never write these files anew.
"""

import importlib
import json
import pkgutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml
from prometheus_client import generate_latest

from tests.release import surface
from toolwire import models
from toolwire.agent import Agent
from toolwire.parsers import format_names
from toolwire.server import create_app

CALL = {"index": 0, "id": "call_1", "function": {"name": "shout", "arguments": '{"text": "潮 é"}'}}
TURNS = [
    {"reasoning": "It needs a tool.", "content": "One moment.", "tool_calls": [CALL]},
    {"content": "Shouted 🙂"},
    {"content": "Another conversation."},
    {"content": 'Two lines,\r\nand "quotes".'},
]


class ScriptedBackend(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        delta = next(self.server.turns)
        choice = {
            "delta": delta,
            "finish_reason": "tool_calls" if "tool_calls" in delta else "stop",
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


class LineDumper(yaml.SafeDumper):
    """A line for each flag and name, so that two releases can be compared with diff."""

    def represent_mapping(self, tag, mapping, flow_style=None):
        return super().represent_mapping(tag, mapping, bool(mapping.keys() & {"takes", "labels"}))


def shout(text: str) -> str:
    return text.upper()


def write_memory(file):
    """Two conversations whose rows interleave. Returns the history of each."""
    file.unlink(missing_ok=True)
    with HTTPServer(("127.0.0.1", 0), ScriptedBackend) as server:
        server.turns = iter(TURNS)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        given = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "dummy"}
        agents = {
            name: Agent([shout], model="any", memory=file, conversation_id=name, **given)
            for name in ("default", "other")
        }
        for name, prompt in ("default", "Shout."), ("other", "Hello."), ("default", "And now?"):
            assert agents[name].run(prompt).is_complete
        server.shutdown()
    return {name: agent.history for name, agent in agents.items()}


def metrics_page():
    """An engine may add label values when it is imported."""
    for module in pkgutil.walk_packages(models.__path__, "toolwire.models."):
        importlib.import_module(module.name)
    return generate_latest().decode()


def main(folder, model):
    routes = create_app(model, engine="transformers").routes
    recorded = {
        "routes": sorted(f"{method} {route.path}" for route in routes for method in route.methods),
        "metrics": surface.metrics(metrics_page()),
        "commands": {name: surface.flags(parser) for name, parser in surface.commands().items()},
        "python": surface.python_names(),
        "options": surface.options(),
        "format names": format_names(),
        "format files": {
            file.name: surface.format_content(file)
            for file in sorted(folder.glob("formats/*.toml"))
        },
        "memory": write_memory(folder / "memory.sqlite"),
    }
    text = yaml.dump(surface.plain(recorded), Dumper=LineDumper, allow_unicode=True, width=1000)
    heading = "# Written by tests/release/record.py from the released code. Do not edit.\n"
    (folder / "surface.yaml").write_text(heading + text, "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
