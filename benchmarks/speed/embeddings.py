"""Many clients with one text each, against sentence-transformers encoding those texts in turn."""

import asyncio
import random
import statistics
import time
from argparse import Namespace
from collections.abc import Iterator

import aiohttp
import uvloop

from benchmarks.speed.figures import markdown
from tests.kit.server import running

MODEL, CLIENTS, BULK = "sentence-transformers/all-MiniLM-L6-v2", 32, 2000
# Each kind of text with its least and most words, and how many are sent.
KINDS = {"Queries": (4, 16, 640), "Sentences": (10, 40, 320), "Passages": (60, 180, 96)}
WORDS = """the a of in how does server request model which returns error when file is not found
configuration token embedding retrieval, city river bank interest rate protein folding. 1987 why"""
HEADER = "Texts", "In turn, texts/s", f"{CLIENTS} clients, texts/s", "Ratio"


def measure(args: Namespace) -> str:
    from sentence_transformers import SentenceTransformer

    library, rows = SentenceTransformer(MODEL), []

    def in_turn(texts: list[str]) -> float:
        start = time.perf_counter()
        for text in texts:
            library.encode(text)
        return len(texts) / (time.perf_counter() - start)

    with running(MODEL, "--engine", "transformers", "--api-key", "one", "two") as server:
        url = f"{server.base_url}/embeddings"
        for kind, (least, most, count) in KINDS.items():
            texts = _texts(least, most, count)
            runs = [
                (in_turn(texts), uvloop.run(_together(url, texts))) for _ in range(args.repeats)
            ]
            alone, together = map(statistics.median, zip(*runs, strict=True))
            label = f"{kind}, {least} to {most} words"
            rows.append([label, f"{alone:.0f}", f"{together:.0f}", f"{together / alone:.1f}×"])
        waits, seconds = uvloop.run(_beside_bulk(url))
    return (
        f"{markdown(HEADER, rows)}\n\nWhile one key's {BULK:,} sentences took {seconds:.1f} s, "
        f"another key's single texts took {1000 * statistics.median(waits):.0f} ms each, "
        f"and {1000 * max(waits):.0f} ms at most."
    )


def _texts(least: int, most: int, count: int) -> list[str]:
    chance, words = random.Random(0), WORDS.split()
    return [" ".join(chance.choices(words, k=chance.randint(least, most))) for _ in range(count)]


async def _embed(session: aiohttp.ClientSession, url: str, given: object, key: str) -> float:
    body, start = {"input": given, "encoding_format": "base64"}, time.perf_counter()
    async with session.post(url, json=body, headers={"Authorization": f"Bearer {key}"}) as reply:
        reply.raise_for_status()
        await reply.read()
    return time.perf_counter() - start


async def _together(url: str, texts: list[str]) -> float:
    async def client(left: Iterator[str]) -> None:
        for text in left:
            await _embed(session, url, text, "one")

    async with aiohttp.ClientSession() as session:
        left, start = iter(texts), time.perf_counter()
        await asyncio.gather(*(client(left) for _ in range(CLIENTS)))
        return len(texts) / (time.perf_counter() - start)


async def _beside_bulk(url: str) -> tuple[list[float], float]:
    async with aiohttp.ClientSession() as session:
        bulk, waits = asyncio.create_task(_embed(session, url, _texts(10, 40, BULK), "one")), []
        while not bulk.done():
            waits.append(await _embed(session, url, "Where is the bank?", "two"))
        return waits, bulk.result()
