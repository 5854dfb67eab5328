"""Text that is piped to a command."""

import errno
import sys
import threading

from toolwire.agent import ToolError
from toolwire.agent.tools.text import MAX_TEXT_BYTES, decode
from toolwire.cli import UsageError
from toolwire.cli.agent import terminal

QUIET_SECONDS = 3


def read_piped() -> str:
    """Wait for the end, since a slow writer looks just like a pipe that nobody will write to."""
    if sys.stdin is None:
        return ""
    way_out = "Ctrl-D ends it" if terminal.has_terminal() else "--no-stdin goes on without it"
    notice = threading.Timer(QUIET_SECONDS, terminal.say, [f"Reading standard input; {way_out}."])
    notice.start()
    try:
        data = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1)
        if len(data) > MAX_TEXT_BYTES:
            raise UsageError(f"standard input is over {MAX_TEXT_BYTES >> 20} MiB")
        if "\0" in (text := decode(data, "standard input")):
            raise UsageError("standard input is not text: it holds NUL bytes")
        return text
    except ToolError as error:
        raise UsageError(error.message) from None
    except OSError as error:
        if error.errno not in (None, errno.EBADF):  # Not open for reading, as under nohup.
            raise UsageError(f"standard input: {error}") from None
        return ""
    finally:
        notice.cancel()
