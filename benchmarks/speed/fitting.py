"""How much of a long loop's prompts vLLM's engine finds cached, under each way of fitting them."""

import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from benchmarks.speed.figures import markdown
from benchmarks.speed.servers import NO_DRAFTS
from tests.kit import standins
from tests.kit.long_loops import CONTEXT, TURNS, WAYS
from tests.kit.server import running

_HEADER = (
    "Way",
    "Prompt tokens cached",
    "Turns that found their prompt cached",
    "Prompt tokens a turn",
)


def measure(args: Namespace) -> str:
    """No way gains from another: each page ends in a cue of its own."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        standins.write(standins.STAND_INS["hermes"], Path(folder))
        with running(folder, "--max-model-len", str(CONTEXT), *NO_DRAFTS) as server:
            for name, loop in WAYS.items():
                print(f"fitting, {name}", file=sys.stderr)
                tally = loop(server, TURNS)
                shares = f"{tally.cached / tally.tokens:.1%}", f"{tally.hits / TURNS:.1%}"
                rows.append([name, *shares, f"{tally.tokens / TURNS:,.0f}"])
    return markdown(_HEADER, rows)
