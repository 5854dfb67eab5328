"""Serve one model's real weights with vLLM and with toolwire in turn, and ask each the same."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

import openai
from transformers import AutoTokenizer

from benchmarks.accuracy.asking import ask_all
from benchmarks.accuracy.questions import Question
from benchmarks.accuracy.results import Results, Settings
from benchmarks.accuracy.typed_questions import TypedQuestion
from tests.kit.server import running

SERVERS = ("toolwire", "vllm-grammars", "vllm-plain")
MAX_MODEL_LENGTH = 8192
TIMEOUT_SECONDS = 3600


def commands(parser: str, plain_parser: str, reasoning_parser: str | None) -> dict[str, list[str]]:
    """Each server's program and flags."""
    vllm = ["vllm", "--enable-auto-tool-choice"]
    if reasoning_parser:
        vllm += "--reasoning-parser", reasoning_parser
    grammars = [*vllm, "--tool-call-parser", parser, "--tool-strict-level", "parameter"]
    plain = [*vllm, "--tool-call-parser", plain_parser, "--tool-strict-level", "auto"]
    own = ["toolwire", "--engine-timeout", "0"]  # On a busy CPU, one step can take minutes.
    return dict(zip(SERVERS, (own, grammars, plain), strict=True))


def answer(
    path: Path,
    command: list[str],
    questions: list[Question | TypedQuestion],
    settings: Settings,
    concurrency: int,
) -> Results:
    """Start the server only if its file lacks an answer. Files in one folder share their logits."""
    # The port changes with every start, so the command stands for the address.
    results = Results.resume(path, replace(settings, base_url=" ".join(command)))
    if all(results.answered(question.id) for question in questions):
        return results
    logits = path.parent.resolve() / "logits"
    logits.mkdir(exist_ok=True)
    env = {"REPLAY_WEIGHTS": "1", "REPLAY_LOGITS": str(logits), "VLLM_USE_RUST_FRONTEND": "0"}
    program, *flags = *command, "--max-model-len", str(MAX_MODEL_LENGTH)
    decode = AutoTokenizer.from_pretrained(settings.model).decode
    print(f"starting {path.stem}", file=sys.stderr)
    with running(settings.model, *flags, program=program, env=env) as server:
        client = openai.AsyncOpenAI(
            base_url=server.base_url, api_key="unused", timeout=TIMEOUT_SECONDS, max_retries=0
        )
        asyncio.run(ask_all(client, questions, results, concurrency, decode))
    return results
