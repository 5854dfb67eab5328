import platform
import subprocess
import sys

import pytest

# What is kept lies between what is freed, so glibc returns none of it by itself.
PROGRAM = """
import time, psutil
from toolwire.models.allocator import return_freed_memory

size = lambda: psutil.Process().memory_info().rss >> 20
start = size()
blocks = [b"x" * length for _ in range(2000) for length in (100_000, 1000)]
del blocks[::2]
assert size() - start > 150
return_freed_memory()
while size() - start > 50:
    time.sleep(0.05)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_freed_memory_goes_back_to_the_system():
    assert subprocess.run([sys.executable, "-c", PROGRAM], timeout=60).returncode == 0
