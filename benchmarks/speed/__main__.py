import argparse
import sys
from pathlib import Path

import openai

from benchmarks.arguments import positive
from benchmarks.speed.compare import GROUPS
from benchmarks.speed.live import run_agent
from benchmarks.speed.report import CHARTED, draw_chart, table
from benchmarks.speed.servers import SERVERS, VLLM_PARSERS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.speed",
        description="Compare toolwire with vLLM's front ends, or measure a running server.",
    )
    add = parser.add_argument_group("the comparison, with a scripted model").add_argument
    several = {"nargs": "+", "action": "extend"}
    add("--only", choices=GROUPS, help="groups of rows (default: each)", **several)
    add("--server", choices=SERVERS, help="default: those of each group", **several)
    add("--family", choices=VLLM_PARSERS, help="default: each", **several)
    add("--repeats", type=positive, default=3, help="runs per server (%(default)s)")
    add("--chart", type=Path, help="draw the front ends' ratios to this .svg or .png file")
    add = parser.add_argument_group("a running server, with its real model").add_argument
    add("--base-url", help="such as http://127.0.0.1:8000/v1")
    add("--model", help="default: the first that it lists")
    add("--api-key", default="unused", help="if the server wants one")
    add("--files", type=positive, default=10, help="of 1,000 tokens, as history (%(default)s)")
    add("--turns", type=positive, default=10, help="after the first (%(default)s)")
    add("--max-tokens", type=positive, default=1024, help="limit per reply (%(default)s)")
    args = parser.parse_args()
    if args.chart and not {"front-end", *CHARTED} <= {
        *(args.only or GROUPS),
        *(args.server or CHARTED),
    }:
        parser.error(f"--chart needs the group front-end, and the servers {', '.join(CHARTED)}")
    return args


def measure_running_server(args: argparse.Namespace) -> None:
    client = openai.OpenAI(base_url=args.base_url, api_key=args.api_key, max_retries=0)
    try:
        model = args.model or client.models.list().data[0].id
        print(run_agent(client, model, args.files, args.turns, args.max_tokens))
    except (openai.APIError, ValueError) as error:
        sys.exit(f"error: {args.base_url}: {error}")


def compare_front_ends(args: argparse.Namespace) -> None:
    for name in args.only or GROUPS:
        group, families = GROUPS[name], {}
        servers = list(dict.fromkeys(args.server or group.servers))
        # The images go to one model, whatever the family.
        for family in ["SmolVLM"] if name == "images" else args.family or VLLM_PARSERS:
            families[family] = figures = group.measure(servers, family, args.repeats)
            print(table(f"{name}, {family}", group.rows, group.peers, figures), "\n", flush=True)
        if args.chart and name == "front-end":
            draw_chart(families, args.chart)


if __name__ == "__main__":
    arguments = parse_arguments()
    (measure_running_server if arguments.base_url else compare_front_ends)(arguments)
