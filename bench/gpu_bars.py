"""A GPU that holds part of `shape`, and the timers of one that holds all of it, against the bars set for an H100."""

import math
import operator
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bench import models
from bench.equipment import Equipment
from bench.hardware import disk_bytes_per_s, forget_cached_pages
from bench.process import BenchError
from bench.report import Result, Row
from bench.traces import filled_up, read_trace

MIB, GIB = 2**20, 2**30
HYBRID_GPU_BYTES = 8 * GIB
HYBRID_PROMPT = 2048
TIERS_GPU_BYTES, TIERS_HOST_BYTES = 4 * GIB, 6 * GIB
WHOLE_GPU_BYTES = 22 * GIB  # what a card of 24 GB has free

RELATIONS: dict[str, Callable[[float, float], bool]] = {
    "at least": operator.ge,
    "at most": operator.le,
    "under": operator.lt,
    "within": lambda value, bar: abs(value) <= bar,
}


def against(measure: str, value: float | None, form: str, relation: str, bar: float, **details: Any) -> Row:
    row = {"measure": measure, "value": value, "bar": f"{relation} {bar:{form.lstrip('+')}}", **details}
    if value is None:
        return row | {"verdict": "NOT MEASURED"}
    return row | {"figure": format(value, form), "verdict": "met" if RELATIONS[relation](value, bar) else "MISSED"}


def speeds(turns: list[Any], part: str = "decode") -> list[float]:
    return [turn[f"{part}_tokens_per_s"] for turn in turns]


def speed_row(turns: list[Any], part: str, bar: float) -> Row:
    each = speeds(turns, part)
    return against(f"{part}, tokens/s", statistics.median(each), ",.1f", "at least", bar, turns=each)


def typical(turns: list[Any]) -> Any:
    """The turn of median decode speed; the slower of the middle two."""
    return sorted(turns, key=lambda turn: turn["decode_tokens_per_s"])[(len(turns) - 1) // 2]


def gpu_hit_rate(turn: Any) -> float:
    decode = turn["decode"]
    uses = decode["gpu_hits"] + decode["experts_crossed"] + decode["experts_on_cpu"]
    if uses == 0:
        raise BenchError(f"this workload needs a GPU that holds only some experts, but its placement is {turn['gpu']}.")
    return float(decode["gpu_hits"] / uses)


def sources_note(turn: Any) -> str:
    decode, tokens = turn["decode"], turn["decode"]["completion_tokens"]
    return (
        f"The GPU cached {turn['gpu']['cached_share']:.1%} of the experts and hit {gpu_hit_rate(turn):.1%}. For each "
        f"token, {decode['experts_crossed'] / tokens:.1f} crossed, the CPU computed "
        f"{decode['experts_on_cpu'] / tokens:.1f}, {decode['pcie_bytes'] / tokens / 1e6:.0f} MB went over PCIe and "
        f"{decode['disk_bytes'] / tokens / 1e6:.0f} MB came from disk."
    )


def with_memory_bars(result: Result, turns: list[Any], budget_bytes: int) -> Result:
    """Adds what every run is held to. The worst turn counts."""

    def peak_mib(name: str) -> float | None:
        return max((turn["nvml"][name] / MIB for turn in turns if turn["nvml"][name]), default=None)

    own, rise = peak_mib("own_peak_bytes"), peak_mib("rise_bytes")
    allocations = max(turn["gpu"]["decode_allocations"] for turn in turns)
    rows = [
        against("allocations from the driver in decode", allocations, "d", "at most", 0),
        against("peak GPU memory, MiB", own or rise, ",.0f", "at most", budget_bytes / MIB, own=own, rise=rise),
    ]
    listed = f"listed the process with {own:,.0f} MiB" if own else "did not list the process"
    notes = [f"NVML {listed}, and saw the GPU's use rise by {rise:,.0f} MiB."] if rise else []
    conditions = f"{result.conditions} A stand-in with random weights, on {turns[0]['device']}."
    return Result(conditions, result.rows + rows, result.notes + notes)


def hybrid_flags(equipment: Equipment) -> list[object]:
    return ["--gpu-memory", HYBRID_GPU_BYTES, "--context", max(HYBRID_PROMPT, equipment.options.generate)]


def hybrid_turns(equipment: Equipment) -> list[Any]:
    flags = [*hybrid_flags(equipment), "--prompt", HYBRID_PROMPT, "--generate", equipment.options.generate]
    return equipment.gpu.shared_turns(equipment.options.repeats, *flags)


def hybrid(equipment: Equipment) -> Result:
    turns = hybrid_turns(equipment)
    predicted = equipment.gpu.ask("plan", *hybrid_flags(equipment))["predicted_decode_tokens_per_s"]
    error = predicted / statistics.median(speeds(turns)) - 1 if predicted else None
    rows = [
        speed_row(turns, "decode", 75),
        speed_row(turns, "prefill", 5500),
        against("error of `plan`", error, "+.0%", "within", 0.25, predicted_tokens_per_s=predicted),
    ]
    notes = [sources_note(typical(turns)), *([f"`plan` predicted {predicted:.1f} tokens/s."] if predicted else [])]
    conditions = f"8 GiB of the GPU and the rest in RAM; random tokens, {HYBRID_PROMPT:,} of them in the prefill."
    return with_memory_bars(Result(conditions, rows, notes), turns, HYBRID_GPU_BYTES)


def skewed(equipment: Equipment) -> Result:
    options = equipment.options
    source = read_trace(options.routing)
    if (len(source.expert_bytes), source.experts) != (models.SHAPE_LAYERS, models.EXPERTS):
        raise BenchError(f"{options.routing} is not a trace of Qwen3-30B-A3B, whose shape `skewed` runs.")
    trace = filled_up(source, models.CHOSEN_EXPERTS)
    trace = replace(trace, tokens=trace.tokens[: options.generate])
    with tempfile.TemporaryDirectory() as folder:
        routing = Path(folder) / "routing"
        routing.write_text(trace.text())
        flags = [*hybrid_flags(equipment), "--prompt", 0, "--generate", len(trace.tokens), "--routing", routing]
        turns = [equipment.gpu.ask("bench", *flags) for _ in range(options.repeats)]
        run = typical(turns)
        cache = ["--bytes", run["gpu"]["expert_cache_bytes"], "--filled", 1]
        simulated = equipment.sluice.hit_rates(routing, trace.experts, *cache)["beside_gpu"]["hit_rate"]
    speed, even = statistics.median(speeds(turns)), statistics.median(speeds(hybrid_turns(equipment)))
    points = 100 * (gpu_hit_rate(run) - simulated)
    rows = [
        against("decode, times that of `hybrid`", speed / even, ".2f", "at least", 1.5, turns=speeds(turns)),
        against("GPU hit rate less the simulated one, points", points, "+.1f", "within", 5, simulated=simulated),
    ]
    notes = [f"{speed:.1f} tokens/s against {even:.1f}. The policy's simulated hit rate is {simulated:.1%}."]
    conditions = f"As `hybrid`, routed by {len(trace.tokens)} tokens of {options.routing.name}, filled up to 8 experts."
    return with_memory_bars(Result(conditions, rows, [*notes, sources_note(run)]), turns, HYBRID_GPU_BYTES)


def tiers(equipment: Equipment) -> Result:
    options = equipment.options
    tokens = options.tiers_generate or options.generate
    flags = ["--gpu-memory", TIERS_GPU_BYTES, "--memory", TIERS_HOST_BYTES, "--prompt", 0, "--generate", tokens]
    turns, bandwidths = [], []
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace"
        for _ in range(options.tiers_repeats or options.repeats):
            forget_cached_pages(equipment.shape)
            bandwidths.append(disk_bytes_per_s(equipment.shape))
            turns.append(equipment.gpu.ask("bench", *flags, "--trace", trace))
        # A disk's speed drifts, so it is measured on both sides of every turn.
        bandwidths.append(disk_bytes_per_s(equipment.shape))
        run = typical(turns)
        cache_bytes = TIERS_GPU_BYTES + TIERS_HOST_BYTES - run["dense_bytes"] - run["context_bytes"]
        rates = equipment.sluice.hit_rates(trace, models.EXPERTS, "--bytes", cache_bytes)
    missed_bytes = rates["decayed"]["missed_bytes_per_token"]
    speed, bandwidth = statistics.median(speeds(turns)), statistics.median(bandwidths)
    limit = bandwidth / missed_bytes
    host_mib = max(turn["peak_memory_bytes"] for turn in turns) / MIB
    rows = [
        against("decode, share of the disk's limit", speed / limit, ".1%", "at least", 0.85, turns=speeds(turns)),
        against("peak RAM, MiB", host_mib, ",.0f", "at most", TIERS_HOST_BYTES / MIB),
    ]
    notes = [
        f"{speed:.2f} tokens/s. The limit of {limit:.2f} is the disk's {bandwidth / 1e9:.2f} GB/s over the "
        f"{missed_bytes / 1e6:.0f} MB a token that decayed frequency would miss in {cache_bytes / GIB:.2f} GiB.",
        sources_note(run),
    ]
    conditions = f"4 GiB of the GPU, 6 GiB of RAM and the rest on disk; {tokens} random tokens from a cold start."
    return with_memory_bars(Result(conditions, rows, notes), turns, TIERS_GPU_BYTES)


def timers(equipment: Equipment) -> Result:
    options = equipment.options
    flags = ["--gpu-memory", WHOLE_GPU_BYTES, "--prompt", 0, "--generate", options.timers_generate]
    turns: dict[str, list[Any]] = {"off": [], "phases": []}
    for pair in range(options.timers_repeats or options.repeats):
        # Each goes first in turn, so that a drift favours neither.
        for setting in sorted(turns, reverse=pair % 2 == 1):
            turns[setting].append(equipment.gpu.ask("bench", *flags, "--gpu-timers", setting))
    timed = turns["phases"]
    if timed[0]["gpu"]["cached_share"] < 1:
        raise BenchError(
            f"this workload needs a GPU that holds all of the model, but its placement is {timed[0]['gpu']}."
        )
    costs = [off / on - 1 for off, on in zip(speeds(turns["off"]), speeds(timed), strict=True)]
    rows = [
        speed_row(timed, "decode", 450),
        against("cost of the timers", statistics.mean(costs), "+.2%", "under", 0.01, turns=costs),
    ]
    notes = [f"At most {max(turn['gpu']['unread_steps'] for turn in timed)} steps of a run went unread."]
    if len(costs) > 1:
        error = statistics.stdev(costs) / math.sqrt(len(costs))
        notes.append(f"The cost is the mean of {len(costs)} pairs of runs, with a standard error of {error:.2%}.")
    conditions = f"All on the GPU; {options.timers_generate:,} random tokens, with and without timers in turn."
    return with_memory_bars(Result(conditions, rows, notes), timed + turns["off"], WHOLE_GPU_BYTES)


# `tiers` comes last, as it empties the page cache that the others load from.
GPU_WORKLOADS = {"hybrid": hybrid, "skewed": skewed, "timers": timers, "tiers": tiers}
