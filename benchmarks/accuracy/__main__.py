import argparse
import asyncio
import sys
from pathlib import Path

import openai

from benchmarks.accuracy import questions
from benchmarks.accuracy.asking import ask_all
from benchmarks.accuracy.report import report
from benchmarks.accuracy.results import Results, Settings
from benchmarks.arguments import positive


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.accuracy",
        description="Count a server's valid and correct tool calls on BFCL's questions.",
    )
    commands = parser.add_subparsers(required=True)

    add = (asking := commands.add_parser("run", help="ask a server, then report")).add_argument
    asking.set_defaults(command=run)
    add("results", type=Path, help="the file to write, or to resume")
    add("--base-url", required=True, help="such as http://127.0.0.1:8000/v1")
    add("--model", required=True, help="the name that the server knows it by")
    add("--api-key", default="unused", help="if the server wants one")
    add("--count", type=positive, default=40, help="questions to ask (%(default)s)")
    add("--seed", type=int, default=0, help="picks the questions (%(default)s)")
    add("--max-tokens", type=positive, default=256, help="limit per reply (%(default)s)")
    add("--thinking", action="store_true", help="let the model reason first")
    add("--concurrency", type=positive, default=1, help="requests at once (%(default)s)")
    add("--timeout", type=positive, default=1800, help="seconds per request (%(default)s)")

    add = (reading := commands.add_parser("report", help="score one file, or two")).add_argument
    reading.set_defaults(command=show)
    add("results", type=Path)
    add("other", type=Path, nargs="?", help="a second file, to compare")
    return parser.parse_args()


def run(args: argparse.Namespace) -> None:
    everything = questions.load()
    sample = questions.sample(everything, args.count, args.seed)
    settings = Settings(
        base_url=args.base_url.rstrip("/"),
        model=args.model,
        bfcl=questions.BFCL_VERSION,
        seed=args.seed,
        max_tokens=args.max_tokens,
        thinking=args.thinking,
    )
    results = Results.resume(args.results, settings)
    client = openai.AsyncOpenAI(
        base_url=settings.base_url, api_key=args.api_key, timeout=args.timeout, max_retries=0
    )
    try:
        asyncio.run(ask_all(client, sample, results, args.concurrency))
    except* openai.APIError as errors:
        sys.exit(f"error: {settings.base_url}: {errors.exceptions[0]}")
    print(report(everything, [results]))
    if failed := sum(not results.answered(question.id) for question in sample):
        sys.exit(f"error: {failed} of the requests failed; run again to repeat them")


def show(args: argparse.Namespace) -> None:
    runs = [Results.read(path) for path in (args.results, args.other) if path]
    print(report(questions.load(), runs))


if __name__ == "__main__":
    arguments = parse_arguments()
    try:
        arguments.command(arguments)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
