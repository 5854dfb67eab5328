"""The model-written, model-labelled cases in tests/cases."""

import json
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "cases"


def load(*names):
    files = [FOLDER / f"{name}.jsonl" for name in names]
    return [json.loads(line) for f in files for line in f.read_text("utf-8").split("\n") if line]


def same_json(left, right):
    """Equality that tells 1 from true and from 1.0."""
    return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)
