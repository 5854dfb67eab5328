"""End a front end whose event loop hangs, so that whatever started it starts another.

Run as a script, this is the watchdog. A thread would need the interpreter's lock, which a front end
that hangs may hold.
"""

import os
import select
import signal
import sys
import time


def watch(front_end: int, seconds: float) -> None:
    """It counts silent seconds and reads no clock, so a pause of both processes does no harm."""
    for number in signal.SIGINT, signal.SIGTERM:  # It ends when its input does.
        signal.signal(number, signal.SIG_IGN)
    silence = 0
    while silence < seconds and os.getppid() == front_end:
        if not select.select([0], [], [], 1)[0]:
            silence += 1
        elif os.read(0, 4096):
            silence = 0
        else:
            return
    if os.getppid() == front_end:
        print(f"A front end has hung for {seconds:g} s, and is ended", file=sys.stderr, flush=True)
        os.kill(front_end, signal.SIGUSR2)  # It logs where its threads stand.
        time.sleep(0.5)
        os.kill(front_end, signal.SIGKILL)


if __name__ == "__main__":
    watch(int(sys.argv[1]), float(sys.argv[2]))
