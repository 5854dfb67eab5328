"""A browser agent's turns on SmolVLM's processor, with a scripted model."""

import itertools
import statistics
import sys
from collections.abc import Iterator, Sequence

from benchmarks.speed.figures import Figures, Row
from benchmarks.speed.servers import SERVERS, Subject
from tests.kit.client import Json
from tests.kit.pictures import SMOLVLM, UNSPLIT, chat_part, screenshot, text_part
from tests.kit.server import running

ROWS = {
    "earlier": Row("All processes: CPU for a turn with 20 earlier screenshots", "{:.0f} ms"),
    "and_new": Row("All processes: CPU for such a turn with one new screenshot", "{:.0f} ms"),
}
EARLIER, TURNS = 20, 10


def measure(names: Sequence[str], family: str, repeats: int) -> dict[str, Figures]:
    """The family is SmolVLM's, whichever is asked for. The servers get the same screenshots."""
    files = [screenshot(seed=seed) for seed in range((EARLIER + TURNS) * repeats)]
    figures = {}
    for name in (name for name in names if name != "remote"):
        print(f"images, {SERVERS[name].label}", file=sys.stderr)
        env = {"VLLM_USE_RUST_FRONTEND": str(int(SERVERS[name].is_rust))}
        with running(
            SMOLVLM, *UNSPLIT, *SERVERS[name].flags, program=SERVERS[name].program, env=env
        ) as server:
            subject, unused = Subject(server, family), iter(files)
            runs = [_conversation(subject, unused) for _ in range(repeats)]
        figures[name] = {row: statistics.median(run[row] for run in runs) for row in ROWS}
    return figures


def _conversation(subject: Subject, files: Iterator[bytes]) -> Figures:
    server, messages = subject.server, list[Json]()
    cue = server.cue("I will open the next page.")

    def turn(*new: bytes) -> int:
        messages.append({"role": "user", "content": [*map(chat_part, new), text_part(cue)]})
        reply = server.chat(messages=messages, stream=True)
        if reply.finish != "stop":
            raise RuntimeError(f"a turn has failed: {reply.error}")
        messages.append({"role": "assistant", "content": reply.content})
        return int(reply.usage["prompt_tokens"])

    def cpu_ms(new: int) -> float:
        """Each turn goes on from the same 20 screenshots, with a step of its own."""
        before = subject.cpu_seconds()
        for step in range(TURNS):
            messages[2 * EARLIER :] = [
                {"role": "user", "content": f"Step {step}."},
                {"role": "assistant", "content": "Done."},
            ]
            if turn(*itertools.islice(files, new)) < 64 * (EARLIER + new):
                raise RuntimeError("the screenshots have not reached the prompt")
        return 1000 * (subject.cpu_seconds() - before) / TURNS

    for file in itertools.islice(files, EARLIER):
        turn(file)
    return {"earlier": cpu_ms(0), "and_new": cpu_ms(1)}
