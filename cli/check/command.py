"""`toolwire check`."""

import argparse
import asyncio
import json
import os
from collections.abc import Sequence

import httpx2

from toolwire.agent.loop.backend import LOCAL_URL
from toolwire.cli import UsageError, values
from toolwire.cli.check.endpoint import CheckedServer, find_api, new_client
from toolwire.cli.check.report import CheckReport, Ticker
from toolwire.cli.check.running import run_trials
from toolwire.cli.check.trials import TRIALS, CheckTrial
from toolwire.cli.printing import harmless

_OWN_FIELDS = ("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "stream", "n")


def main(argv: list[str]) -> int:
    flags = _parser().parse_args(argv)
    trials = [trial for trial in TRIALS if not flags.only or trial in flags.only]
    report, status = CheckReport(len(trials)), None
    try:
        asyncio.run(_check(flags, trials, report))
    except UsageError as error:
        if not report.results:
            raise UsageError(harmless(str(error))) from None
        report.stopped, status = str(error), 2
    except KeyboardInterrupt:
        if not report.results:
            raise
        report.stopped, status = "interrupted", 130
    print(report.as_json() if flags.output_format == "json" else report.as_text())
    counts = report.counts
    return status or (1 if counts["server"] else 3 if counts["unclear"] or counts["model"] else 0)


async def _check(
    flags: argparse.Namespace, trials: Sequence[CheckTrial], report: CheckReport
) -> None:
    url = _url(flags.base_url or os.environ.get("TOOLWIRE_BASE_URL") or LOCAL_URL)
    key = (flags.api_key or os.environ.get("TOOLWIRE_API_KEY") or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError("the API key holds characters that a header cannot carry")
    fields = {"temperature": 0, "max_tokens": flags.max_tokens} | flags.extra_body
    timeout, ticker = flags.timeout or None, Ticker(len(trials))
    async with new_client(key) as client:
        report.url, report.model = await find_api(client, url, flags.model, timeout)
        endpoint = CheckedServer(client, report.url, report.model, timeout, fields)
        ticker.begin(report)
        try:
            with ticker.bar:
                async for result in run_trials(endpoint, trials):
                    report.results.append(result)
                    ticker.show(result)
        finally:
            ticker.end()
    if len(report.results) < len(trials):
        report.stopped = "the first got no reply"


def _parser() -> argparse.ArgumentParser:
    parser = values.FlagParser(
        prog="toolwire check",
        description="Ask a live model for a few dozen tool calls, whole and streamed, and say what "
        "failed and why. Any OpenAI-compatible server will do.",
        epilog="Exit status: 0 if all passed, 1 if the server is at fault, 3 if there are only "
        "other failures, 2 if the check could not be done.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--base-url", metavar="URL", help=f"default: $TOOLWIRE_BASE_URL, or {LOCAL_URL}")
    add("--model", help="default: the first that the server lists")
    add("--api-key", metavar="KEY", help="default: $TOOLWIRE_API_KEY")
    add(
        "--timeout",
        type=values.seconds,
        default=120,
        metavar="SECONDS",
        help="for each reply; 0 waits for ever (default: %(default)s)",
    )
    add(
        "--max-tokens",
        type=values.positive,
        default=2048,
        metavar="N",
        help="for each reply (default: %(default)s)",
    )
    add(
        "--extra-body",
        type=_extra_body,
        default={},
        metavar="JSON",
        help="fields for every request; null leaves one out",
    )
    add("--only", type=_trials, action="extend", metavar="A,B", help="put only these trials")
    add("--output-format", choices=["text", "json"], default="text")
    return parser


def _url(text: str) -> str:
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL as error:
        raise UsageError(f"--base-url is not a URL: {error}") from None
    if url.userinfo or url.query or url.fragment:
        raise UsageError("--base-url takes no password or query; give a key with --api-key")
    if url.scheme not in ("http", "https") or not url.host:
        raise UsageError(f"--base-url starts with http:// or https:// and a host, unlike {text!r}")
    if not 0 <= (url.port or 0) < 1 << 16:
        raise UsageError(f"--base-url has the port {url.port}, and ports end at 65535")
    return str(url)


def _extra_body(text: str) -> dict[str, object]:
    fields = values.json_object(text)
    if own := [name for name in _OWN_FIELDS if name in fields]:
        raise argparse.ArgumentTypeError(f"the check sets {own[0]} itself")
    if fields.get("max_tokens") is not None:
        raise argparse.ArgumentTypeError("give max_tokens with --max-tokens")
    try:
        json.dumps(fields, allow_nan=False)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"cannot be sent as JSON: {error}") from None
    return fields


def _trials(text: str) -> list[CheckTrial]:
    known = {trial.name: trial for trial in TRIALS}
    names = text.replace(",", " ").split() or [text]
    if unknown := [name for name in names if name not in known]:
        message = f"no trial is called {unknown[0]!r}; choose from {', '.join(known)}"
        raise argparse.ArgumentTypeError(message)
    return [known[name] for name in names]
