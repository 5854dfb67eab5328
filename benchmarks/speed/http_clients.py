"""The CPU that each HTTP client takes to read a token: python -m benchmarks.speed.http_clients."""

import asyncio
import json
import multiprocessing
import socket
import time

import aiohttp
import httpx2
import uvloop

STREAMS, TOKENS, STEP_SECONDS = 128, 300, 0.03
CHUNK = {"request_id": "x" * 40, "choices": [{"finish_reason": None, "token_ids": [1234]}]}


async def _write(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    line = b"data: %s\n\n" % json.dumps(CHUNK).encode()
    await reader.readuntil(b"\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n")
    for _ in range(TOKENS):
        writer.write(b"%x\r\n%s\r\n" % (len(line), line))
        await asyncio.sleep(STEP_SECONDS)
    writer.write(b"0\r\n\r\n")
    writer.close()


def _serve(listener: socket.socket) -> None:
    async def serve() -> None:
        await (await asyncio.start_server(_write, sock=listener, backlog=STREAMS)).serve_forever()

    uvloop.run(serve())


async def _measure(url: str) -> None:
    limits = httpx2.Limits(max_connections=None)
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session,
        httpx2.AsyncClient(trust_env=False, timeout=60, limits=limits) as client,
    ):

        async def with_aiohttp() -> None:
            async with session.get(url) as response:
                while await response.content.readany():
                    pass

        async def with_httpx2() -> None:
            async with client.stream("GET", url) as response:
                async for _ in response.aiter_raw():
                    pass

        for name, read in ("aiohttp", with_aiohttp), ("httpx2", with_httpx2):
            start = time.process_time()
            await asyncio.gather(*(read() for _ in range(STREAMS)))
            print(
                f"{name}: {1e6 * (time.process_time() - start) / STREAMS / TOKENS:.0f} µs a token"
            )


def main() -> None:
    with socket.create_server(("127.0.0.1", 0), backlog=STREAMS) as listener:
        multiprocessing.Process(target=_serve, args=(listener,), daemon=True).start()
        uvloop.run(_measure(f"http://127.0.0.1:{listener.getsockname()[1]}/"))


if __name__ == "__main__":
    main()
