"""The workloads. Engines take turns on the same file, threads and tokens, and each figure is a median."""

import random
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.advice import advice
from bench.embedding import embed
from bench.engines import LlamaBench, LlamaModule, Trial
from bench.equipment import Equipment
from bench.full_shape import full_shape
from bench.gpu_bars import GPU_WORKLOADS
from bench.hardware import disk_bytes_per_s, forget_cached_pages, read_through
from bench.memory_limit import memory_limit
from bench.models import make_shape
from bench.process import WORK_FOLDER, progress
from bench.quantising import quantize
from bench.random_blocks import BLOCK_TYPES
from bench.report import Result, Row
from bench.serving import SERVER_WORKLOADS
from bench.traces import experts_named_in, read_traces

QUALITY_TOKENS = 1000
CACHED_SHARES = (0.125, 0.25)
POLICIES = ("lru", "decayed", "ours", "belady")
# The peer's random tokens are drawn from below this, which every real vocabulary has.
RANDOM_TOKEN_LIMIT = 30000
# `shape` cut down until a model for each type is quick to write. A token still reads 295 million weights.
FORMAT_SIZES = {"layers": 4, "experts": 16, "vocabulary": 32768}


@dataclass
class Turns:
    """What the engines answered to one trial, turn by turn."""

    trial: Trial
    sluice: list[Any] = field(default_factory=list)
    peer: dict[bool, list[Any]] = field(default_factory=dict)  # by whether flash attention was on

    def typical(self, part: str) -> Any:
        """Sluice's turn of median speed; the slower of the middle two."""
        return sorted(self.sluice, key=lambda turn: turn[f"{part}_tokens_per_s"])[(len(self.sluice) - 1) // 2]

    def row(self, part: str) -> Row:
        speeds = [turn[f"{part}_tokens_per_s"] for turn in self.sluice]
        row = {"part": part, "tokens": self.trial.prompt if part == "prefill" else self.trial.generate}
        row |= {"sluice_tokens_per_s": statistics.median(speeds), "sluice_turns": speeds}
        row |= {"device": self.sluice[0].get("device")}
        if not self.peer:
            return row
        peer_speeds = {flash: [turn[part]["tokens_per_s"] for turn in turns] for flash, turns in self.peer.items()}
        best = max(peer_speeds, key=lambda flash: statistics.median(peer_speeds[flash]))
        return row | {
            "peer_tokens_per_s": statistics.median(peer_speeds[best]),
            "peer_turns": peer_speeds[best],
            "peer_tokens": min(turn[part]["tokens"] for turn in self.peer[best]),
            "peer_flash_attention": best,
            "ratio": statistics.median(speeds) / statistics.median(peer_speeds[best]),
        }


def with_limit(row: Row, limit_tokens_per_s: float) -> Row:
    share = row["sluice_tokens_per_s"] / limit_tokens_per_s
    return row | {"limit_tokens_per_s": limit_tokens_per_s, "share_of_limit": share}


def peer_notes(peer: LlamaModule | LlamaBench, rows: list[Row]) -> list[str]:
    if isinstance(peer, LlamaBench):
        notes = [f"The peer is {peer.program}, on random tokens of its own."]
    else:
        notes = [f"llama.cpp is {peer.description['version']}, with {' '.join(peer.description['features'])}."]
    for row in (row for row in rows if "peer_tokens" in row):
        note = f"Its {row['part']} was faster {'with' if row['peer_flash_attention'] else 'without'} flash attention"
        cut_short = row["peer_tokens"] < row["tokens"]
        notes.append(
            note + (f", and was stopped by --peer-seconds at token {row['peer_tokens']}." if cut_short else ".")
        )
    return notes


def trial_on(equipment: Equipment, model: Path, **conditions: Any) -> Trial:
    options = equipment.options
    return Trial(model, options.prompt, options.generate, options.threads, **conditions)


def tokens_for_peer(equipment: Equipment, trial: Trial) -> list[int]:
    count = trial.depth + max(trial.prompt, trial.generate)
    if trial.text:
        return equipment.sluice.tokens(trial.model, trial.text, count)
    return random.Random(0).choices(range(RANDOM_TOKEN_LIMIT), k=count)


def in_memory(equipment: Equipment, trial: Trial, peer: LlamaModule | LlamaBench | None, conditions: str) -> Result:
    tokens = tokens_for_peer(equipment, trial)
    turns = Turns(trial)
    for turn in range(equipment.options.repeats):
        progress(f"turn {turn + 1} of {equipment.options.repeats}")
        turns.sluice.append(equipment.sluice.speed(trial))
        if peer:
            for flash in (True, False):
                turns.peer.setdefault(flash, []).append(peer.speed(trial, tokens, flash))

    rows, notes = [], [f"Sluice ran on {turns.sluice[0]['device']}."]
    if trial.generate:
        # Noise can only lower a measured bandwidth, so the highest is the nearest to the hardware's.
        best = max(turns.sluice, key=lambda turn: turn["memory_bytes_per_s"])
        rows.append(with_limit(turns.row("decode"), best["limit_tokens_per_s"]))
        notes.append(
            f"The limit is memory's {best['memory_bytes_per_s'] / 1e9:,.1f} GB/s "
            f"over the {best['bytes_per_token'] / 1e6:,.0f} MB that a token reads."
        )
    if trial.prompt:
        rows.append(turns.row("prefill"))
    return Result(f"{trial.model.name}, {conditions}.", rows, notes + (peer_notes(peer, rows) if peer else []))


def ram(equipment: Equipment) -> Result:
    trial = trial_on(equipment, equipment.small, text=equipment.options.text)
    return in_memory(equipment, trial, equipment.peer(), "all in memory, on the tokens of a real text")


def cores(equipment: Equipment) -> Result:
    conditions = "a stand-in with random weights, all in memory, on random tokens"
    return in_memory(equipment, trial_on(equipment, equipment.shape), equipment.given_peer(gpu=False), conditions)


def gpu(equipment: Equipment) -> Result:
    trial = trial_on(equipment, equipment.shape, gpu=True)
    conditions = "a stand-in with random weights, all on the GPU, on random tokens"
    return in_memory(equipment, trial, equipment.given_peer(gpu=True), conditions)


def formats(equipment: Equipment) -> Result:
    peer, rows, notes = equipment.peer(), [], []
    WORK_FOLDER.mkdir(parents=True, exist_ok=True)
    for kind in BLOCK_TYPES:
        if kind.name in equipment.options.types:
            with tempfile.TemporaryDirectory(dir=WORK_FOLDER) as folder:
                model = Path(folder) / f"{kind.name}.gguf"
                make_shape(model, only_type=kind, **FORMAT_SIZES)
                result = in_memory(equipment, trial_on(equipment, model), peer, "")
            rows += [{"type": kind.name, **row} for row in result.rows]
            notes = [result.notes[0], *peer_notes(peer, [])]
    rows.sort(key=lambda row: row["part"])
    conditions = "Stand-ins with random weights, each with every matrix in one type, all in memory, on random tokens."
    return Result(conditions, rows, notes)


@dataclass
class ColdTurns(Turns):
    disk_bytes_per_s: list[float] = field(default_factory=list)  # measured before each of Sluice's turns
    peer_held_by: str = ""


def cold_turns(equipment: Equipment, trial: Trial, memory_bytes: int, trace: Path | None = None) -> ColdTurns:
    tokens = tokens_for_peer(equipment, trial)
    turns = ColdTurns(trial)
    for turn in range(equipment.options.repeats):
        progress(f"{'decode' if trial.generate else 'prefill'}, turn {turn + 1} of {equipment.options.repeats}")
        forget_cached_pages(trial.model)
        turns.disk_bytes_per_s.append(disk_bytes_per_s(trial.model))
        turns.sluice.append(equipment.sluice.speed(trial, trace))
        for flash in (True, False):
            forget_cached_pages(trial.model)
            with memory_limit(memory_bytes) as limit:
                answer = equipment.llama.speed(trial, tokens, flash, limit.launcher)
            turns.peer.setdefault(flash, []).append(answer)
            turns.peer_held_by = limit.method
    return turns


def disk_decode(equipment: Equipment, trial: Trial, memory_bytes: int) -> tuple[Row, str]:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace"
        turns = cold_turns(equipment, replace(trial, prompt=0), memory_bytes, trace)
        run = turns.typical("decode")
        cache_bytes = memory_bytes - run["dense_bytes"] - run["context_bytes"]
        rates = equipment.sluice.hit_rates(trace, experts_named_in(trace), "--bytes", cache_bytes)
    bandwidth = statistics.median(turns.disk_bytes_per_s)
    missed_bytes, profile = rates["decayed"]["missed_bytes_per_token"], run["decode"]
    peak_bytes = max(turn["peak_memory_bytes"] for turn in turns.sluice)
    row = with_limit(turns.row("decode"), bandwidth / missed_bytes) | {
        "disk_bytes_per_s": bandwidth,
        "missed_bytes_per_token": missed_bytes,
        "disk_bytes": profile["disk_bytes"],
        "wasted_bytes": profile["wasted_bytes"],
        "peak_memory_bytes": peak_bytes,
        "peer_held_by": turns.peer_held_by,
    }
    return row, (
        f"The limit is the disk's {bandwidth / 1e9:.2f} GB/s over the {missed_bytes / 1e6:.0f} MB a token that decayed "
        f"frequency would miss. Sluice read {profile['disk_bytes'] / trial.generate / 1e6:.0f} MB a token, "
        f"{profile['wasted_bytes'] / trial.generate / 1e6:.1f} MB of it prefetched in vain, "
        f"and its memory peaked at {peak_bytes / 2**20:,.0f} MiB."
    )


def disk_prefill(equipment: Equipment, trial: Trial, memory_bytes: int) -> tuple[Row, str]:
    turns = cold_turns(equipment, replace(trial, generate=0), memory_bytes)
    run = max(turns.sluice, key=lambda turn: turn["prefill"]["expert_reads"])
    reads, experts = run["prefill"]["expert_reads"], run["experts"]
    row = turns.row("prefill") | {"expert_reads": reads, "experts": experts, "peer_held_by": turns.peer_held_by}
    # A prompt of hundreds of tokens uses nearly every expert, so repeated reads would soon pass their number.
    verdict = "no more reads than experts" if reads <= experts else "SOME WERE READ TWICE"
    return row, (
        f"Sluice's prefill made {reads:,} reads of the model's {experts:,} experts ({verdict}), "
        f"{run['prefill']['disk_bytes'] / run['expert_bytes']:.1%} of their bytes."
    )


def disk(equipment: Equipment) -> Result:
    read_through(equipment.wide)
    memory_bytes = equipment.wide.stat().st_size // 3
    trial = trial_on(equipment, equipment.wide, text=equipment.options.text, memory_bytes=memory_bytes)
    parts = [(disk_decode, trial.generate), (disk_prefill, trial.prompt)]
    measured = [measure(equipment, trial, memory_bytes) for measure, tokens in parts if tokens]
    rows, notes = [row for row, _ in measured], [note for _, note in measured]
    notes += peer_notes(equipment.llama, rows)
    notes.append(f"It was held to its memory by {rows[0]['peer_held_by']}, with its repacking of weights off.")
    conditions = f"in {memory_bytes / 2**20:,.0f} MiB (a third of it), from a cold start, on the tokens of a real text"
    return Result(f"{trial.model.name}, a stand-in with real routing, {conditions}.", rows, notes)


def quality(equipment: Equipment) -> Result:
    model, options = equipment.small, equipment.options
    tokens = equipment.sluice.tokens(model, options.text, QUALITY_TOKENS)
    ours = equipment.sluice.perplexity(model, tokens, options.threads)
    theirs = equipment.llama.perplexity(model, tokens, options.threads)
    row = {"tokens": len(tokens), "sluice_perplexity": ours, "peer_perplexity": theirs, "ratio": ours / theirs}
    return Result(f"{model.name} on {options.text.name}; lower is better.", [row], peer_notes(equipment.llama, []))


def hit_rates(equipment: Equipment) -> Result:
    traces = read_traces(equipment.options.traces)
    rows: list[Row] = []
    for share in CACHED_SHARES:
        for trace in traces:
            with tempfile.NamedTemporaryFile("w") as file:
                print(trace.text(), end="", file=file, flush=True)
                rates = equipment.sluice.hit_rates(Path(file.name), trace.experts, "--share", share)
            hits = {policy: rates[policy]["hit_rate"] for policy in POLICIES}
            rows.append({"trace": trace.name, "tokens": len(trace.tokens), "share_cached": share, **hits})
        means = {policy: statistics.mean(row[policy] for row in rows[-len(traces) :]) for policy in POLICIES}
        closed = (means["ours"] - means["lru"]) / max(means["belady"] - means["lru"], 1e-9)
        rows.append({"trace": "mean", "share_cached": share, **means, "distance_closed": closed})
    return Result("The share of routed experts found in the cache, while decoding from an empty one.", rows, [])


WORKLOADS: dict[str, Callable[[Equipment], Result]] = {
    "ram": ram,
    "disk": disk,
    "quality": quality,
    "quantize": quantize,
    "cores": cores,
    "gpu": gpu,
    "formats": formats,
    "hit-rates": hit_rates,
    "advice": advice,
    "full-shape": full_shape,
    "embed": embed,
    **SERVER_WORKLOADS,
    **GPU_WORKLOADS,
}
