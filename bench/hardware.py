"""What this machine is, and how fast its disk reads."""

import contextlib
import mmap
import os
import platform
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.process import BenchError

DISK_BLOCK_BYTES = 4 * 2**20
DISK_READERS = 8
DISK_TRIAL_S = 3.0


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "model name":
            return value.strip()
    return platform.machine()


def memory_figure_bytes(name: str) -> int:
    """One line of /proc/meminfo, such as MemAvailable."""
    lines = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return int(lines[name].split()[0]) * 1024


def forget_cached_pages(path: Path) -> None:
    with path.open("rb") as file:
        os.fdatasync(file.fileno())  # the kernel keeps pages that it has yet to write
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read_through(path: Path) -> None:
    """A cloud disk may fetch each block from far away on its first use, at a small fraction of its later speed."""
    forget_cached_pages(path)
    with path.open("rb", buffering=0) as file:
        while file.read(DISK_BLOCK_BYTES):
            pass


def disk_bytes_per_s(path: Path) -> float:
    """Reads large blocks of the file in random order, past the page cache, and none of them twice."""
    offsets = list(range(0, path.stat().st_size, DISK_BLOCK_BYTES))
    random.shuffle(offsets)
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    except OSError as error:
        raise BenchError(f"cannot read {path} with O_DIRECT ({error.strerror}). Put it on a local disk.") from error

    def read_share(reader: int) -> int:
        total_bytes = 0
        with mmap.mmap(-1, DISK_BLOCK_BYTES, mmap.MAP_PRIVATE) as aligned:
            with contextlib.suppress(OSError):  # small pages split each read into many requests, but will do
                aligned.madvise(mmap.MADV_HUGEPAGE)
            for offset in offsets[reader::DISK_READERS]:
                total_bytes += os.preadv(descriptor, [aligned], offset)
                if time.perf_counter() - start > DISK_TRIAL_S:
                    break
        return total_bytes

    try:
        start = time.perf_counter()
        with ThreadPoolExecutor(DISK_READERS) as pool:
            return sum(pool.map(read_share, range(DISK_READERS))) / (time.perf_counter() - start)
    finally:
        os.close(descriptor)
