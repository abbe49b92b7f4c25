"""The server's forecast of decode speed against --memory, beside real runs under those budgets."""

import statistics
from dataclasses import dataclass
from typing import Any

from bench.equipment import Equipment
from bench.hardware import forget_cached_pages, read_through
from bench.process import BenchError, progress
from bench.report import Result, Row
from bench.server import serving

# Together they fill the 256 steps that the server keeps. The first only warms the cache, as it does the replay's.
QUESTIONS = [
    "Explain in detail how a refrigerator works.",
    "Write a long story about a lighthouse keeper who finds a letter.",
    "Write a Python class for a priority queue, with comments.",
    "Describe the causes of the French Revolution at length.",
]
ANSWER_TOKENS = 65


@dataclass(frozen=True)
class Run:
    tokens_per_s: float
    hit_rate: float
    advice: Any


def run_under(equipment: Equipment, memory_bytes: int) -> Run:
    progress(f"serving in {memory_bytes / 2**20:,.0f} MiB")
    forget_cached_pages(equipment.wide)
    with serving(equipment.sluice, equipment.wide, equipment.options.threads, "--memory", memory_bytes) as server:
        for question in QUESTIONS:
            request = {"messages": [{"role": "user", "content": question}], "max_tokens": ANSWER_TOKENS}
            server.ask("/v1/chat/completions", request | {"temperature": 0.7, "seed": 1})
        profile, events = server.ask("/profile"), server.ask("/profile/trace")["traceEvents"]
    if profile["advice"] is None or profile["advice"]["memory_bytes"] != memory_bytes:
        raise BenchError(f"the server gave no advice for {memory_bytes:,} bytes. Is that much memory free?")
    turns = profile["turns"][1:]
    tokens = sum(turn["completion_tokens"] - 1 for turn in turns)
    steps = [event["args"] for event in events if event["name"] == "decode step"][-tokens:]
    hits, misses = (sum(step[count] for step in steps) for count in ("expert_hits", "expert_misses"))
    return Run(tokens / sum(turn["decode_s"] for turn in turns), hits / (hits + misses), profile["advice"])


def compare(equipment: Equipment, memory_bytes: int) -> list[Row]:
    """One forecast, and a run at its smallest budget, at its largest, and at every second one between."""
    first = run_under(equipment, memory_bytes)
    points = first.advice["points"]
    rows = []
    for index, point in enumerate(points):
        is_present = point["memory_bytes"] == memory_bytes
        if is_present or index % 2 == 0 or index == len(points) - 1:
            run = first if is_present else run_under(equipment, point["memory_bytes"])
            row = {"memory_mib": point["memory_bytes"] / 2**20, "advice": run.advice}
            row |= {"forecast_hit_rate": point["hit_rate"], "hit_rate": run.hit_rate}
            row |= {"forecast_tokens_per_s": point["tokens_per_s"], "sluice_tokens_per_s": run.tokens_per_s}
            rows.append(row | {"error": point["tokens_per_s"] / run.tokens_per_s - 1})
    return rows


def advice(equipment: Equipment) -> Result:
    read_through(equipment.wide)
    memory_bytes = equipment.wide.stat().st_size // 3 // 2**20 * 2**20
    turns = [compare(equipment, memory_bytes) for _ in range(equipment.options.repeats)]
    rows = []
    for same_budget in zip(*turns, strict=True):
        errors = [row["error"] for row in same_budget]
        rows.append(same_budget[errors.index(statistics.median_high(errors))] | {"errors": errors})
    [text] = [row["advice"]["text"] for row in rows if row["advice"]["memory_bytes"] == memory_bytes]
    conditions = (
        f"{equipment.wide.name}, a stand-in with real routing. The forecast was made in a third of its size, "
        f"{memory_bytes / 2**20:,.0f} MiB; each other row is a fresh server that answered the same questions."
    )
    worst = max(abs(row["error"]) for row in rows)
    return Result(conditions, rows, [f'The advice was "{text}".', f"The largest error is {worst:.0%}."])
