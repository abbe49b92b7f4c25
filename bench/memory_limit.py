"""Holds a program that maps its model to a given amount of memory, page cache included."""

import contextlib
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.hardware import memory_figure_bytes
from bench.process import BenchError

CGROUPS = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Limit:
    method: str  # for the report
    launcher: list[str]  # goes before the program's own command line


def cgroup_places() -> Iterator[tuple[Path, str]]:
    """Where a memory cgroup might be made, and the name of its limit's file there."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        if "memory" in controllers.split(","):
            yield CGROUPS / "memory" / own, "memory.limit_in_bytes"
        elif not controllers and (CGROUPS / "cgroup.controllers").exists():
            # Version 2 gives no controller to the children of a cgroup that holds processes, so ours gets a sibling.
            yield CGROUPS / own.parent, "memory.max"


def make_cgroup(limit_bytes: int) -> Path | None:
    for parent, limit_file in cgroup_places():
        cgroup = parent / f"sluice-bench-{os.getpid()}"
        try:
            cgroup.mkdir()
        except OSError:
            continue
        try:
            with (cgroup / limit_file).open("r+") as file:
                file.write(str(limit_bytes))
            return cgroup
        except OSError:
            cgroup.rmdir()
    return None


def writing_first(value: str, path: Path) -> list[str]:
    """A launcher that writes a shell word to a file and then becomes the program."""
    return ["sh", "-c", f'echo {value} > "$0" && exec "$@"', str(path)]


@contextlib.contextmanager
def all_other_memory_taken(limit_bytes: int) -> Iterator[Limit]:
    if memory_figure_bytes("SwapTotal") > 0:
        raise BenchError("llama.cpp cannot be held to its memory: no cgroup can be made, and swap is on. Run as root.")
    surplus_bytes = memory_figure_bytes("MemAvailable") - limit_bytes
    if surplus_bytes <= 0:
        raise BenchError(f"this workload needs {limit_bytes / 2**30:.1f} GiB of free memory. Use a smaller model.")
    with mmap.mmap(-1, surplus_bytes, mmap.MAP_PRIVATE | mmap.MAP_POPULATE):
        # Should memory run out, the kernel ends the program under test before any bystander.
        yield Limit("taking up all other memory", writing_first("1000", Path("/proc/self/oom_score_adj")))


@contextlib.contextmanager
def memory_limit(limit_bytes: int) -> Iterator[Limit]:
    cgroup = make_cgroup(limit_bytes)
    if cgroup is None:
        with all_other_memory_taken(limit_bytes) as limit:
            yield limit
        return
    try:
        yield Limit("a cgroup", writing_first("$$", cgroup / "cgroup.procs"))
    finally:
        cgroup.rmdir()
