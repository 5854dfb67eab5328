"""What grammars cost a server: under load, with tools that it has not seen, and in memory."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks import unseen
from benchmarks.memory import own_memory
from benchmarks.speed import material
from benchmarks.speed.figures import Figures, Row
from benchmarks.speed.servers import Subject
from tests.kit.client import Json, Reply

REQUESTS, FILE_CHARACTERS = 128, 2000
READ = "read_file", {"path": "a.py"}
SET_COUNTS, SMALL_SET = (150, 600), 5

ROWS = {
    "token_cpu": Row(f"CPU per token, {REQUESTS} requests", "{:.0f} µs"),
    "token_rate": Row("Tokens a second", "{:,.0f}"),
    "first_call": Row("The server's first call", "{:,.0f} ms"),
    "new_20": Row("A call with 20 new tools", "{:,.0f} ms"),
    "new_200": Row("With 200 new tools", "{:,.0f} ms"),
    "one_more": Row("With one tool more than those", "{:,.0f} ms"),
    "new_called": Row("With 20 new tools, to one of the new ones", "{:,.0f} ms"),
}
MEMORY_ROWS = {
    f"{part}_{count}": Row(f"{label} growth over {count} new tool sets", "{:,.0f} MB")
    for part, label in (("engine", "The engine's"), ("front_end", "The front end's"))
    for count in SET_COUNTS
}


def first_call(subject: Subject) -> Figures:
    return {"first_call": call_ms(subject, material.tools())}


def measure(subject: Subject) -> Figures:
    def new_set(count: int) -> list[Json]:
        return [*material.tools(2), *unseen.tools(count - 2)]

    figures = _many_requests(subject)
    small, large, called = ([new_set(count) for _ in range(3)] for count in (20, 200, 20))
    times = {
        "new_20": [call_ms(subject, tools) for tools in small],
        "new_200": [call_ms(subject, tools) for tools in large],
        "one_more": [call_ms(subject, [*tools, *unseen.tools(1)]) for tools in large],
        # A server that compiles a tool when it is called would look too good by the others alone.
        "new_called": [call_ms(subject, tools, unseen.call_to(tools[-1])) for tools in called],
    }
    return figures | {name: statistics.median(each) for name, each in times.items()}


def memory_growth(subject: Subject) -> Figures:
    def sizes() -> tuple[int, int]:
        front_end = own_memory(subject.front_end)
        return sum(map(own_memory, subject.processes())) - front_end, front_end

    def use_new_set(number: int) -> None:
        tools = unseen.tools(SMALL_SET)
        call_ms(subject, tools, unseen.call_to(tools[number % SMALL_SET]))

    use_new_set(0)  # What a server builds once, for its first grammar, is no growth.
    start, figures, done = sizes(), {}, 0
    for count in SET_COUNTS:
        with ThreadPoolExecutor(4) as pool:
            done += len(list(pool.map(use_new_set, range(done, count))))
        for part, now, then in zip(("engine", "front_end"), sizes(), start, strict=True):
            figures[f"{part}_{count}"] = (now - then) / 2**20
    return figures


def call_ms(subject: Subject, tools: list[Json], call: tuple[str, Json] = READ) -> float:
    """Until the end of a short call, so that work that is put off until the call still counts."""
    body = scripted_call(subject, tools, call, per_step=8)
    start = time.perf_counter()
    _ask(subject, body, call)
    return 1000 * (time.perf_counter() - start)


def scripted_call(
    subject: Subject, tools: list[Json], call: tuple[str, Json], per_step: int
) -> Json:
    cue = subject.server.cue(material.model_output(subject.family, *call), per_step=per_step)
    messages = [{"role": "user", "content": cue}]
    return {"model": subject.server.model, "messages": messages, "tools": tools}


def _many_requests(subject: Subject) -> Figures:
    call = "write_file", {"path": "a.py", "content": material.fixed_source(FILE_CHARACTERS)}
    body = scripted_call(subject, material.tools(), call, per_step=1)
    before, start = subject.cpu_seconds(), time.perf_counter()
    with ThreadPoolExecutor(REQUESTS) as pool:
        replies = list(pool.map(lambda _: _ask(subject, body, call), range(REQUESTS)))
    seconds, spent = time.perf_counter() - start, subject.cpu_seconds() - before
    tokens = sum(reply.usage["completion_tokens"] for reply in replies)
    return {"token_cpu": 1e6 * spent / tokens, "token_rate": tokens / seconds}


def _ask(subject: Subject, body: Json, call: tuple[str, Json]) -> Reply:
    reply = subject.server.chat(**body)
    if [(each["name"], json.loads(each["arguments"])) for each in reply.calls] != [call]:
        raise RuntimeError(f"the call did not arrive as the model wrote it: {reply!r:.500}")
    return reply
