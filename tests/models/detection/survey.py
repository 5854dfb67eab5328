"""Judge every public template: python -m tests.models.detection.survey [PATTERN] [--way WAY]."""

import argparse
import logging
import re
import sys
import time
from collections import Counter
from pathlib import Path

from tests.kit.corpus import public_templates
from tests.models.detection.judge import judge
from tests.models.prompt.helpers import byte_checkpoint
from toolwire.models.detection.detect import detect
from toolwire.models.request.errors import LoadError

WAYS = {
    "released": {},
    "no-tokens": {"tokens": False},
    "renamed": {"formats": [], "seed": 2},
    "renamed-no-tokens": {"formats": [], "seed": 1, "tokens": False},
}
TARGET = 0.95


def survey(templates, way):
    """Print each template that does not read back, then the totals. Say whether they will do."""
    counts, methods = Counter(), Counter()
    for name, source in templates.items():
        try:
            result = judge(source, **WAYS[way])
        except LoadError as error:
            print(f"  {name} is refused: {error}")
            continue
        if not result.counts:
            continue
        found = result.detection
        methods[found.method] += 1
        counts.update(all=1, read=not result.faults, silent=bool(result.faults) > found.is_guess)
        if result.faults or (found.is_guess and result.has_calls):
            print(f"  {name}: {found.format.name}, {found.method}. {' '.join(found.notes)}")
            for probe, fault in list(result.faults.items())[:1]:
                print(f"      {len(result.faults)} failed; {probe}: {fault}")
    share = counts["read"] / counts["all"]
    print(f"{way}: {counts['read']} of {counts['all']} read back ({share:.1%}), ", end="")
    print(f"{counts['silent']} fail without a warning; {dict(methods)}", flush=True)
    return share >= TARGET and not counts["silent"]


def timing(templates):
    """The first start also loads the built-in formats."""
    for label, formats in ("released", None), ("inferred", []):
        seconds = {}
        for name, source in templates.items():
            try:
                checkpoint = byte_checkpoint(source)
                start = time.process_time()
                detect(checkpoint, {}, None, formats=formats)
            except LoadError:
                continue
            seconds[name] = time.process_time() - start
        ordered, slowest = sorted(seconds.values()), max(seconds, key=seconds.get)
        print(f"{label}: first {next(iter(seconds.values())):.2f} s, ", end="")
        print(f"median {ordered[len(ordered) // 2]:.2f} s, most {ordered[-1]:.2f} s ({slowest})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the names, as in llama.cpp/Qwen")
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument("--time", action="store_true", help="measure detection instead")
    parser.add_argument("--folder", type=Path, help="judge its .jinja files instead")
    flags = parser.parse_args()
    logging.disable()
    files = sorted(flags.folder.glob("*.jinja")) if flags.folder else ()
    found = {file.stem: file.read_text("utf-8") for file in files} if files else public_templates()
    chosen = {name: text for name, text in found.items() if re.search(flags.pattern, name)}
    if flags.time:
        timing(chosen)
    else:
        sys.exit(sum(not survey(chosen, way) for way in flags.way or WAYS))
