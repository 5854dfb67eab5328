import asyncio

import psutil
import pytest
import zmq
import zmq.asyncio

from toolwire.models.engines.vllm.output_socket import receive_directly


@pytest.fixture
def ends():
    with (
        zmq.asyncio.Context() as context,
        context.socket(zmq.PULL) as receiver,
        zmq.Context.shadow(context).socket(zmq.PUSH) as sender,
    ):
        receiver.bind("inproc://steps")
        sender.connect("inproc://steps")
        receive_directly(receiver)
        yield sender, receiver


def test_messages_arrive_in_order_whether_they_wait_or_are_waited_for(ends):
    sender, receiver = ends
    messages = [[b"step", b"%d" % number] for number in range(30)]

    async def read():
        return [await receiver.recv_multipart(copy=True) for _ in messages]

    async def main():
        reading = asyncio.create_task(read())
        for number, message in enumerate(messages):
            sender.send_multipart(message)
            if number % 3:
                await asyncio.sleep(0.001)
        return await asyncio.wait_for(reading, 30)

    assert asyncio.run(main()) == messages


def test_a_cancelled_reader_leaves_no_descriptor(ends):
    async def main():
        before = psutil.Process().num_fds()
        reading = asyncio.create_task(ends[1].recv_multipart(copy=True))
        await asyncio.sleep(0)
        reading.cancel()
        await asyncio.wait([reading])
        return psutil.Process().num_fds() - before

    assert asyncio.run(main()) <= 0
