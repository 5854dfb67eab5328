"""Receive the engine's steps without pyzmq's futures, which cost a tenth of a short turn's CPU."""

import asyncio
import os
from typing import Any

import zmq
import zmq.asyncio


def receive_directly(socket: zmq.asyncio.Socket) -> None:
    """For a PULL socket that one task will read, with `recv_multipart`."""
    plain: zmq.Socket[bytes] = zmq.Socket.shadow(socket.underlying)
    signalled, is_watched = asyncio.Event(), False

    async def receive(copy: bool) -> Any:
        nonlocal is_watched
        if not is_watched:
            is_watched = True
            _watch_during_this_task(plain.fileno(), signalled)
        # The descriptor only signals a change. Asking for the events resets it.
        while plain.get(zmq.EVENTS) != zmq.POLLIN:
            signalled.clear()
            await signalled.wait()
        return plain.recv_multipart(zmq.NOBLOCK, copy)

    setattr(socket, "recv_multipart", receive)  # noqa: B010


def _watch_during_this_task(descriptor: int, signalled: asyncio.Event) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    own = os.dup(descriptor)  # The socket is closed before its task ends.

    def stop(_: object) -> None:
        loop.remove_reader(own)
        os.close(own)

    loop.add_reader(own, signalled.set)
    if task:
        task.add_done_callback(stop)
