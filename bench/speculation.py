"""Answers with n-gram drafts against the same answers without: on editing a given file, and on prose."""

import statistics
from pathlib import Path
from typing import Any

from bench.equipment import Equipment
from bench.hardware import forget_cached_pages, read_through
from bench.process import BenchError, progress
from bench.report import Result, Row

SOURCE = """\
import csv
from pathlib import Path


def read_orders(path):
    with Path(path).open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["status"] != "cancelled"]


def totals_by_customer(orders):
    totals = {}
    for order in orders:
        amount = float(order["price"]) * int(order["quantity"])
        totals[order["customer"]] = totals.get(order["customer"], 0.0) + amount
    return totals


def print_report(path, limit=10):
    totals = totals_by_customer(read_orders(path))
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    for customer, amount in ranked[:limit]:
        print(f"{customer:<30} {amount:>12.2f}")
"""
# By task: its prompt, and its bar.
TASKS = {
    "edit": (f"```python\n{SOURCE}```\n\nRename `totals` to `sums` in this file, and print the whole file.", 1.5),
    "prose": ("Write a short essay on why rivers shaped the growth of early cities.", 0.97),
}


def speed(answer: Any) -> float:
    return float((answer["profile"]["completion_tokens"] - 1) / answer["profile"]["decode_s"])


def compare(equipment: Equipment, model: Path, task: str, memory_bytes: int | None) -> Row:
    prompt, bar = TASKS[task]
    options = equipment.options
    flags = [*equipment.sluice.cpu_flags(options.threads), "--temperature", 0, "--max-tokens", 2 * options.generate]
    flags += ["--memory", memory_bytes] if memory_bytes else []
    turns: dict[str, list[Any]] = {"off": [], "ngram": []}
    for turn in range(options.repeats):
        # Each goes first in turn, so that a drift favours neither.
        for kind, answers in sorted(turns.items(), reverse=turn % 2 == 0):
            progress(f"{task}, turn {turn + 1}, --speculate {kind}")
            (forget_cached_pages if memory_bytes else read_through)(model)
            answers.append(equipment.sluice.ask("run", model, "-", *flags, "--speculate", kind, stdin=prompt))
    if any(answer["tokens"] != turns["off"][0]["tokens"] for answer in turns["ngram"]):
        raise BenchError(f"drafts changed the answer to '{task}'.")
    plain, drafted = (statistics.median(map(speed, answers)) for answers in turns.values())
    profile = turns["ngram"][0]["profile"]
    return {
        "measure": task,
        "figure": f"{profile['completion_tokens'] / profile['forwards']:.2f} tokens a forward; {plain:.1f}/s without",
        "bar": f"{bar} times",
        "verdict": "met" if drafted >= bar * plain else "missed",
        "tokens": profile["completion_tokens"],
        "sluice_tokens_per_s": drafted,
        "ratio": drafted / plain,
        "draft_tokens": [answer["profile"]["draft_tokens"] for answer in turns["ngram"]],
        "disk_bytes": {kind: [answer["profile"]["disk_bytes"] for answer in each] for kind, each in turns.items()},
        "turns": {kind: list(map(speed, answers)) for kind, answers in turns.items()},
    }


def in_memory(equipment: Equipment) -> Result:
    rows = [compare(equipment, equipment.small, task, None) for task in TASKS]
    return Result(f"Greedy answers of {equipment.small.name}, all in memory, with n-gram drafts.", rows, [])


def from_disk(equipment: Equipment) -> Result:
    model = equipment.wide
    rows = [compare(equipment, model, task, model.stat().st_size // 3) for task in TASKS]
    return Result(f"Greedy answers of {model.name} in a third of its size, with n-gram drafts.", rows, [])


SPECULATION_WORKLOADS = {"speculation": in_memory, "speculation-disk": from_disk}
