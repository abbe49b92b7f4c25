"""The README's figures: each placement beside its peers, its limit and its bar.

No one machine suits all rows. So they are kept in docs/speed.json, a run replaces those that it measures, and the
README's table and chart are then made from that file.
"""

import statistics
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bench import scoreboard
from bench.engines import LlamaBench, Trial
from bench.equipment import Equipment
from bench.gpu_bars import HYBRID_GPU_BYTES
from bench.hardware import read_through
from bench.process import progress
from bench.report import Result
from bench.scoreboard import IK, LLAMA, Figure
from bench.workloads import cold_turns, disk_decode, tokens_for_peer

DECODE_TOKENS, SHORT_PROMPT, LONG_PROMPT, LONGEST_PROMPT = 128, 512, 2048, 4096
CPU_DEPTH, GPU_DEPTH = 8192, 16384
# ik_llama.cpp's fastest, with and without its repacking of weights.
IK_FLAGS = [("-thp", "1", "-rtr", repack) for repack in ("1", "0")]

Setting = Callable[[], Any]  # runs one turn of a peer


def long_text(equipment: Equipment, folder: Path) -> Path:
    """The text, repeated until it is enough for every row."""
    text = equipment.options.text
    tokens = len(equipment.sluice.ask("tokenize", equipment.small, text))
    path = folder / "text"
    path.write_text(text.read_text("utf-8") * (2 + (CPU_DEPTH + DECODE_TOKENS) // max(tokens, 1)), "utf-8")
    return path


def median_speed(turns: list[Any], part: str) -> float:
    return float(statistics.median(turn[f"{part}_tokens_per_s"] for turn in turns))


def best_limit(turns: list[Any]) -> float:
    """Noise can only lower a measured bandwidth, so the highest is the nearest to the hardware's."""
    return float(max(turn["limit_tokens_per_s"] for turn in turns))


def peer_settings(equipment: Equipment, trial: Trial, folder: Path) -> dict[str, list[Setting]]:
    tokens, llama = tokens_for_peer(equipment, trial), replace(equipment.llama, states=folder)
    peers: dict[str, list[Setting]] = {LLAMA: [partial(llama.speed, trial, tokens, flash) for flash in (True, False)]}
    if program := equipment.options.ik_bench:
        benches = [LlamaBench(program, flags) for flags in IK_FLAGS]
        peers[IK] = [partial(bench.speed, trial, tokens, flash) for bench in benches for flash in (True, False)]
    return peers


def race(equipment: Equipment, trial: Trial, part: str, folder: Path) -> tuple[list[Any], dict[str, float]]:
    """Sluice's turns, and each peer's median. A peer tries every setting in its first turn, and keeps the fastest."""
    settings, ours = peer_settings(equipment, trial, folder), []
    theirs: dict[str, list[float]] = {name: [] for name in settings}
    for turn in range(equipment.options.repeats):
        progress(f"{part} at depth {trial.depth}, turn {turn + 1} of {equipment.options.repeats}")
        ours.append(equipment.sluice.speed(trial))
        for name, candidates in settings.items():
            speeds = [setting()[part]["tokens_per_s"] for setting in candidates]
            theirs[name].append(max(speeds))
            settings[name] = [candidates[speeds.index(max(speeds))]]
    return ours, {name: statistics.median(speeds) for name, speeds in theirs.items()}


def ram_rows(equipment: Equipment, folder: Path) -> Iterator[Figure]:
    decode = Trial(equipment.small, 0, DECODE_TOKENS, equipment.options.threads, long_text(equipment, folder))
    turns, peers = race(equipment, decode, "decode", folder)
    device, limit = turns[0]["device"], best_limit(turns)
    bar = min(1.2 * max(peers.values()), 0.9 * limit)
    yield Figure("ram", "decode", device, median_speed(turns, "decode"), peers, limit, bar)

    turns, peers = race(equipment, replace(decode, prompt=SHORT_PROMPT, generate=0), "prefill", folder)
    bar = max(1.2 * max(peers.values()), 2 * peers[LLAMA])
    yield Figure("ram", f"prefill of {SHORT_PROMPT}", device, median_speed(turns, "prefill"), peers, None, bar)

    turns, peers = race(equipment, replace(decode, depth=CPU_DEPTH), "decode", folder)
    speed, bar = median_speed(turns, "decode"), 1.3 * max(peers.values())
    yield Figure("ram", f"decode at depth {CPU_DEPTH:,}", device, speed, peers, best_limit(turns), bar)


def disk_rows(equipment: Equipment, folder: Path) -> Iterator[Figure]:
    read_through(equipment.wide)
    memory_bytes = equipment.wide.stat().st_size // 3
    in_ram = Trial(equipment.wide, LONG_PROMPT, 0, equipment.options.threads, long_text(equipment, folder))
    cold = replace(in_ram, memory_bytes=memory_bytes)
    row, note = disk_decode(equipment, replace(cold, generate=DECODE_TOKENS), memory_bytes)
    peer, limit = row["peer_tokens_per_s"], row["limit_tokens_per_s"]
    note += f" llama.cpp's figure is of its first {row['peer_tokens']} tokens."
    bar = min(5 * peer, 0.95 * limit)
    yield Figure("disk", "decode", row["device"], row["sluice_tokens_per_s"], {LLAMA: peer}, limit, bar, note)

    turns = cold_turns(equipment, cold, memory_bytes)
    row, bandwidth = turns.row("prefill"), statistics.median(turns.disk_bytes_per_s)
    unhindered = median_speed([equipment.sluice.speed(in_ram) for _ in turns.sluice], "prefill")
    of_disk = LONG_PROMPT * bandwidth / turns.sluice[0]["expert_bytes"]
    limit, peers = min(unhindered, of_disk), {LLAMA: row["peer_tokens_per_s"]}
    note = (
        f"With all in memory Sluice reaches {unhindered:,.1f}, and the disk would allow {of_disk:,.0f}. "
        f"llama.cpp's figure is of its first {row['peer_tokens']} tokens."
    )
    part = f"prefill of {LONG_PROMPT:,}"
    yield Figure("disk", part, row["device"], row["sluice_tokens_per_s"], peers, limit, 0.9 * limit, note)


def against_record(equipment: Equipment, workload: str, trial: Trial, **records: tuple[float, float]) -> list[Figure]:
    """For `prefill` or `decode` on `shape`: llama.cpp 0c1e570's figure on an H100 machine, and the bar for one."""
    turns = [equipment.sluice.speed(trial) for _ in range(equipment.options.repeats)]
    titles = {"prefill": f"prefill of {trial.prompt:,}", "decode": "decode"}
    titles["decode"] += f" at depth {trial.depth:,}" if trial.depth else ""
    titles["decode"] += f", {trial.streams} streams" if trial.streams > 1 else ""
    limits = {"prefill": None, "decode": best_limit(turns) if trial.generate else None}
    return [
        Figure(workload, titles[part], turns[0]["device"], median_speed(turns, part), {LLAMA: peer}, limits[part], bar)
        for part, (peer, bar) in records.items()
    ]


def shape_trial(equipment: Equipment, **conditions: Any) -> Trial:
    return replace(Trial(equipment.shape, SHORT_PROMPT, DECODE_TOKENS, equipment.options.threads), **conditions)


def cores_rows(equipment: Equipment, folder: Path) -> Iterator[Figure]:
    yield from against_record(equipment, "cores", shape_trial(equipment), decode=(18.9, 35), prefill=(91.5, 400))


def gpu_rows(equipment: Equipment, folder: Path) -> Iterator[Figure]:
    measure, trial = partial(against_record, equipment, "gpu"), partial(shape_trial, equipment, gpu=True)
    yield from measure(trial(), decode=(302, 750), prefill=(6871, 14000))
    yield from measure(trial(prompt=LONGEST_PROMPT, generate=0), prefill=(11956, 28000))
    yield from measure(trial(prompt=0, depth=GPU_DEPTH), decode=(231, 500))
    yield from measure(trial(prompt=0, streams=8), decode=(873, 1600))
    yield from measure(trial(prompt=0, streams=32), decode=(1193, 3500))


def hybrid_rows(equipment: Equipment, folder: Path) -> Iterator[Figure]:
    trial = shape_trial(equipment, prompt=LONG_PROMPT, gpu=True, gpu_memory_bytes=HYBRID_GPU_BYTES)
    yield from against_record(equipment, "hybrid", trial, decode=(41.4, 100), prefill=(4737, 6000))


GROUPS = {"disk": disk_rows, "ram": ram_rows, "cores": cores_rows, "gpu": gpu_rows, "hybrid": hybrid_rows}


def headline(equipment: Equipment) -> Result:
    figures = scoreboard.read()
    for group in equipment.options.rows:
        with tempfile.TemporaryDirectory() as folder:
            for figure in GROUPS[group](equipment, Path(folder)):
                figures = scoreboard.replaced(figures, replace(figure, turns=equipment.options.repeats))
                scoreboard.write(figures)  # at once, so that an interruption loses no row
    scoreboard.publish(figures)
    notes = [f"{figure.title}: {figure.note}" for figure in figures if figure.note]
    return Result("Also in README.md, docs/speed.json and docs/speed.svg.", [each.row() for each in figures], notes)
