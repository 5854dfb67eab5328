"""How the benchmarks size a process."""

import psutil


def own_memory(process: psutil.Process) -> int:
    """Without the pages of libraries: the kernel drops idle ones, which would hide a leak."""
    memory = process.memory_info()
    return memory.rss - memory.shared
