"""A server as a team would run it, and requests of each kind for it."""

import base64
import json
from contextlib import aclosing, contextmanager

import numpy

from tests.kit.in_process import _checkpoint
from tests.kit.long_loops import ASKS_FOR_SUMMARY
from tests.kit.scripted import ScriptedEngine
from tests.kit.several import Fate, serving_list
from tests.server.console.kit import KEY, OTHER_KEY, call, get, recorded, user
from tests.server.helpers import wait_until
from tests.server.turns.fitting.kit import READ, items
from toolwire.models.chat import Model
from toolwire.models.checkpoint.recipe import recipe_of
from toolwire.models.embedder import Embedder
from toolwire.models.encoding.pooled import PooledEncoder
from toolwire.models.engines.pooling.base import PoolerFacts
from toolwire.models.request.errors import TaskLostError

RESPONSES, SECRET = "/v1/responses", "dummy-mcp-secret"
NAMES = f"platform: {{key: {KEY}}}\nsearch: {{key: {OTHER_KEY}, models: [helper, embedder]}}\n"
LOSING_SEED = 13


class Drafting(ScriptedEngine):
    """It reports drafts, and loses a task of a certain seed after the first step."""

    has_lost = False

    async def generate(self, task):
        self.has_lost = is_lost = task.sampling.seed == LOSING_SEED and not self.has_lost
        async with aclosing(super().generate(task)) as steps:
            async for step in steps:
                step.drafts = step.finish and (8, 6)
                yield step
                if is_lost:
                    raise TaskLostError("it has stopped")


class Lengths:
    """A text's vector holds its length."""

    name = "scripted"

    def load(self):
        return PoolerFacts(max_length=256, width=1, batch_tokens=1000)

    def pool(self, inputs):
        return numpy.array([[len(each.ids)] for each in inputs], numpy.float32)

    def health(self):
        return "ready"

    def close(self):
        pass


def _coder(listed, folder):
    checkpoint = _checkpoint(listed.source, None, ())
    return Model(checkpoint, Drafting(checkpoint, folder, 4096), listed.options)


def _embedder(listed, _):
    recipe = recipe_of(listed.source, ())
    return Embedder(recipe, PooledEncoder(recipe, (), None), Lengths(), listed.options)


@contextmanager
def serving_team(stand_in, keys, shop):
    keys.write_text(NAMES)
    fates = {"coder": Fate(), "embedder": Fate()}
    fates["coder"].opening, fates["embedder"].opening = _coder, _embedder
    text = f"""
record-requests: 100
api-keys-file: {keys}
allowed-mcp-hosts: ["{shop.host}"]
max-tool-rounds: 3
models:
  - {{model: {stand_in("hermes")}, served-model-name: coder}}
  - {{model: {stand_in("llama-json")}, served-model-name: [helper, claude-haiku-*]}}
  - {{model: sentence-transformers/all-MiniLM-L6-v2, served-model-name: embedder}}
"""
    with serving_list(text, fates) as server:
        server.shop, server.keys = shop, keys
        wait_until(lambda: set(states(server).values()) == {"ready"})
        yield server


def states(server, key=KEY):
    models = get(server, "/console/status", key)[1]["models"]
    return {model["names"][0]: model["state"] for model in models}


def with_shop(server, given, approval="never", **more):
    """A Responses body whose MCP server has a secret in each place that can hold one."""
    shop = {"type": "mcp", "server_label": "shop", "require_approval": approval}
    shop |= {"server_url": f"{server.shop.origin}/key/{SECRET}/mcp?key={SECRET}"}
    shop |= {"authorization": SECRET, "headers": {"X-Key": SECRET}}
    return {"model": "coder", "input": given, "tools": [shop], **more}


def tool_loop(server):
    """Three rounds. The second has a call that fails."""
    calls = call("shop__stock", item="tea"), call("shop__order", item="moon")
    return with_shop(server, f"Is there tea? {server.cue(*calls, 'There is tea.')}")


def long_history(server, count, summary="Ten pages are read.", **more):
    cue = server.cue("Done.", instead={ASKS_FOR_SUMMARY: f"{summary} {server.cue('Done.')}"})
    given = json.loads(json.dumps(items(count)).replace("CUE", cue))
    return {"model": "coder", "input": given, "tools": [READ], **more}


def with_file(data):
    url = f"data:application/pdf;base64,{base64.b64encode(data).decode()}"
    file = {"type": "input_file", "filename": "menu.pdf", "file_data": url}
    return {"model": "helper", "input": [user([file, {"type": "input_text", "text": "Sum up."}])]}


def record_of(server, body, path=RESPONSES, key=KEY):
    return recorded(server, body, path, key)
