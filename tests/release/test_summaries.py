"""A compaction item of each version opens whole. Clients keep them for as long as they like."""

import json
import re
from pathlib import Path

from tests.kit.in_process import serving
from tests.server.dialects.kit import call
from tests.server.turns.fitting.kit import seen, user
from toolwire.server.dialects.shared.summaries import VERSION

SAID = ["Be brief.", "Chart the coast.", "<|vision_start|>", "The harbour is 潮 é deep."]
SAID += ["Gives the tides.", "Use metres.", "Looking.", "Bergen", "12 metres", "CUE"]


def test_each_version_is_read_whole(seeing_stand_in):
    pattern = ".*".join(map(re.escape, SAID))
    with serving(seeing_stand_in("qwen"), max_length=4096) as server:
        for version in range(1, VERSION + 1):
            file = Path(__file__).with_name("summaries") / f"version-{version}.json"
            body = {"input": [json.loads(file.read_text()), user("CUE")]}
            reply, prompt, *_ = seen(server, "/v1/responses", body, call("sea__tides"))
            assert re.search(pattern, prompt, re.S), prompt
            assert (reply["output"][-1]["namespace"], reply["output"][-1]["name"]) == (
                "sea",
                "tides",
            )
