import argparse
import sys
import time
from pathlib import Path

import openai

from benchmarks.arguments import positive
from benchmarks.fleet import scenarios
from benchmarks.fleet.live import run_fleets
from benchmarks.speed.bystander import CASES
from benchmarks.speed.live import run_agent
from benchmarks.speed.parts import PARTS
from benchmarks.speed.report import CHARTED
from benchmarks.speed.servers import SERVERS, VLLM_PARSERS
from benchmarks.turns.live import run_turns


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description="Compare toolwire with vLLM's front ends, or measure a running server.",
    )
    traces = "recorded conversations, as .jsonl or .jsonl.xz: for turns and stalls, or --base-url"
    parser.add_argument("--traces", type=Path, nargs="+", metavar="FILE", help=traces)
    add = parser.add_argument_group("the comparison, with a scripted model").add_argument
    several = {"nargs": "+", "action": "extend"}
    add("--only", choices=PARTS, help="parts (default: each)", **several)
    add("--server", choices=SERVERS, help="default: those of each part", **several)
    add("--family", choices=VLLM_PARSERS, help="default: each", **several)
    add("--client", choices=CASES, help="of the part hostile (default: each)", **several)
    add("--repeats", type=positive, default=3, help="runs per server (%(default)s)")
    add("--chart", type=Path, help="draw the front ends' ratios to this .svg or .png file")
    add = parser.add_argument_group("a running server, with its real model").add_argument
    add("--base-url", help="such as http://127.0.0.1:8000/v1")
    add("--model", help="default: the first that it lists")
    add("--api-key", default="unused", help="if the server wants one")
    add("--files", type=positive, default=10, help="of 1,000 tokens, as history (%(default)s)")
    add("--turns", type=positive, default=10, help="after the first (%(default)s)")
    add("--max-tokens", type=positive, default=1024, help="limit per reply (%(default)s)")
    scenarios.add_arguments(parser)
    args = parser.parse_args()
    if lacking := [str(path) for path in args.traces or () if not path.is_file()]:
        parser.error(f"--traces: there is no file {lacking[0]}")
    if args.chart and not {"front-end", *CHARTED} <= {
        *(args.only or PARTS),
        *(args.server or CHARTED),
    }:
        parser.error(f"--chart needs the part front-end, and the servers {', '.join(CHARTED)}")
    return args


def measure_running_server(args: argparse.Namespace) -> None:
    client = openai.OpenAI(base_url=args.base_url, api_key=args.api_key, max_retries=0)
    try:
        model = args.model or client.models.list().data[0].id
        if args.only == ["fleet"]:
            print(run_fleets(client, model, args))
        elif args.traces:
            print(run_turns(client, model, args.traces, args.max_tokens))
        else:
            print(run_agent(client, model, args.files, args.turns, args.max_tokens))
    except (openai.APIError, ValueError) as error:
        sys.exit(f"error: {args.base_url}: {error}")


def run_parts(args: argparse.Namespace) -> None:
    """Only the tables go to stdout."""
    for name in args.only or PARTS:
        start = time.monotonic()
        print(f"## {name}\n\n{PARTS[name](args)}\n", flush=True)
        print(f"{name} took {time.monotonic() - start:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    arguments = parse_arguments()
    (measure_running_server if arguments.base_url else run_parts)(arguments)
