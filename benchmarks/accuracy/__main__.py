import argparse
import asyncio
import sys
from pathlib import Path

import openai

from benchmarks.accuracy import comparing, questions, typed_questions
from benchmarks.accuracy.asking import ask_all
from benchmarks.accuracy.questions import Question
from benchmarks.accuracy.report import report
from benchmarks.accuracy.results import Results, Settings
from benchmarks.accuracy.typed_questions import TypedQuestion
from benchmarks.arguments import positive


def count(text: str) -> int:
    return int(text) and positive(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.accuracy",
        description="Count a server's valid and correct tool calls and typed answers.",
    )
    commands = parser.add_subparsers(required=True)

    add = (asked := argparse.ArgumentParser(add_help=False)).add_argument
    add("--seed", type=int, default=0, help="picks the questions (%(default)s)")
    add("--max-tokens", type=positive, default=256, help="limit per reply (%(default)s)")
    add("--thinking", action="store_true", help="let the model reason first")

    about = "serve a model on the CPU with toolwire, and with vLLM with and without grammars"
    add = (serving := commands.add_parser("compare", parents=[asked], help=about)).add_argument
    serving.set_defaults(command=compare)
    add("folder", type=Path, help="keeps the replies and the logits; a later run resumes")
    add("--model", required=True, help="its name on the hub, or its folder's absolute path")
    add("--parser", required=True, help="vLLM's --tool-call-parser; it must have a grammar")
    add("--plain-parser", help="the one for the run without grammars (default: the same)")
    add("--reasoning-parser", help="vLLM's, for a model that reasons")
    add("--again", choices=comparing.SERVERS, action="append", default=[], help="ask it anew")
    add("--only", choices=comparing.SERVERS, action="append", help="leave out the other servers")
    add("--count", type=count, default=300, help="BFCL's questions to ask (%(default)s)")
    add("--typed", type=count, default=240, help="typed questions to ask (%(default)s)")
    add("--concurrency", type=positive, default=32, help="requests at once (%(default)s)")

    asking = commands.add_parser("run", parents=[asked], help="ask a server, then report")
    add = asking.add_argument
    asking.set_defaults(command=run)
    add("results", type=Path, help="the file to write, or to resume")
    add("--base-url", required=True, help="such as http://127.0.0.1:8000/v1")
    add("--model", required=True, help="the name that the server knows it by")
    add("--api-key", default="unused", help="if the server wants one")
    add("--count", type=count, default=40, help="BFCL's questions to ask (%(default)s)")
    add("--typed", type=count, default=24, help="typed questions to ask (%(default)s)")
    add("--concurrency", type=positive, default=1, help="requests at once (%(default)s)")
    add("--timeout", type=positive, default=1800, help="seconds per request (%(default)s)")

    add = (reading := commands.add_parser("report", help="score files side by side")).add_argument
    reading.set_defaults(command=show)
    add("results", type=Path, nargs="+", help="the first is compared with the others")
    return parser.parse_args()


def settings_of(args: argparse.Namespace, base_url: str) -> Settings:
    return Settings(
        base_url=base_url,
        model=args.model,
        bfcl=questions.BFCL_VERSION,
        seed=args.seed,
        max_tokens=args.max_tokens,
        thinking=args.thinking,
    )


def sample_of(args: argparse.Namespace) -> list[Question | TypedQuestion]:
    calls = questions.sample(questions.load(), args.count, args.seed)
    return [*typed_questions.generate(args.typed, args.seed), *calls]


def compare(args: argparse.Namespace) -> None:
    sample = sample_of(args)
    parsers = args.parser, args.plain_parser or args.parser, args.reasoning_parser
    runs = []
    for name, command in comparing.commands(*parsers).items():
        if args.only and name not in args.only:
            continue
        path = args.folder / f"{name}.jsonl"
        if name in args.again:
            path.unlink(missing_ok=True)
        runs.append(
            comparing.answer(path, command, sample, settings_of(args, ""), args.concurrency)
        )
    conclude(sample, runs)


def run(args: argparse.Namespace) -> None:
    sample = sample_of(args)
    settings = settings_of(args, args.base_url.rstrip("/"))
    results = Results.resume(args.results, settings)
    client = openai.AsyncOpenAI(
        base_url=settings.base_url, api_key=args.api_key, timeout=args.timeout, max_retries=0
    )
    try:
        asyncio.run(ask_all(client, sample, results, args.concurrency))
    except* openai.APIError as errors:
        sys.exit(f"error: {settings.base_url}: {errors.exceptions[0]}")
    conclude(sample, [results])


def known_to(runs: list[Results]) -> list[Question | TypedQuestion]:
    seeds, most = {run.settings.seed for run in runs}, typed_questions.MAX_COUNT
    return [*questions.load(), *(q for seed in seeds for q in typed_questions.generate(most, seed))]


def conclude(sample: list[Question | TypedQuestion], runs: list[Results]) -> None:
    print(report(known_to(runs), runs))
    if failed := sum(not run.answered(question.id) for run in runs for question in sample):
        sys.exit(f"error: {failed} of the requests failed; run again to repeat them")


def show(args: argparse.Namespace) -> None:
    runs = [Results.read(path) for path in args.results]
    print(report(known_to(runs), runs))


if __name__ == "__main__":
    arguments = parse_arguments()
    try:
        arguments.command(arguments)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
