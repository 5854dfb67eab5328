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


FREEZING = """
import gc, weakref
from toolwire.models.allocator import keep_collections_short

class Node: pass

keep_collections_short()
cycle = Node()
cycle.itself, alive = cycle, weakref.ref(cycle)
ballast = b"x" * (400 << 20)
gc.collect()  # It has grown, so this is a thaw.
cache = [[] for _ in range(1_500_000)]
gc.collect()
assert len(gc.get_objects()) < 750_000, "a collection would still walk the cache"
del cycle
gc.collect()
assert alive()
del cache, ballast
gc.collect()
ballast = b"x" * (400 << 20)
gc.collect()
assert not alive(), "a frozen cycle has outlived the growth of the process"
"""


def test_collections_leave_out_a_large_cache_and_still_find_old_cycles():
    assert subprocess.run([sys.executable, "-c", FREEZING], timeout=60).returncode == 0


# The result is made last, and so lies behind the pixels on its thread's heap.
LARGE_IMAGES = """
import io, psutil
from PIL import Image
from toolwire.models.prompt.images.expansion import Picture
from toolwire.models.prompt.images.processing import Processed, ProcessedImages

size = lambda: psutil.Process().memory_info().rss >> 20
Image.new("1", (6000, 6000)).save(file := io.BytesIO(), "PNG")
images = ProcessedImages(lambda *_: Processed(None, b"x" * (4 << 20), 1), 1, True)
start = size()
for name in "abc":
    images.get(Picture(name, file.getvalue(), memoryview(b"")))
assert size() - start < 60, size() - start
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_a_large_image_leaves_no_memory_behind():
    assert subprocess.run([sys.executable, "-c", LARGE_IMAGES], timeout=60).returncode == 0
