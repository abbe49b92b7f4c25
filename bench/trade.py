"""The curve of --prefer-cached: speed from disk on `wide`, and perplexity on real Granite with as much of it cached."""

import statistics
from pathlib import Path
from typing import Any

from bench.equipment import Equipment
from bench.hardware import forget_cached_pages
from bench.process import progress
from bench.report import Result, Row


def hit_rate(profile: Any) -> float:
    return float(profile["expert_hits"] / (profile["expert_hits"] + profile["expert_misses"]))


def cache_plan(equipment: Equipment, model: Path, tokens: int) -> tuple[int, int]:
    """The bytes of the model's experts, and of all else in the budget halfway through that many tokens."""
    flags = [*equipment.sluice.cpu_flags(equipment.options.threads), "--context", tokens, "--speculate", "off"]
    least = equipment.sluice.ask("plan", model, *flags, "--memory", 1)
    budget_bytes = least["minimum_memory_bytes"] + least["expert_bytes"] // 4
    plan = equipment.sluice.ask("plan", model, *flags, "--memory", budget_bytes)
    other_bytes = budget_bytes - plan["expert_cache_bytes"] + plan["context_bytes_per_token"] * tokens // 2
    return plan["expert_bytes"], other_bytes


def decode(equipment: Equipment, memory_bytes: int, margin: float) -> Any:
    options = equipment.options
    flags = [*equipment.sluice.cpu_flags(options.threads), "--memory", memory_bytes, "--prefer-cached", margin]
    forget_cached_pages(equipment.wide)
    workload = ["--prompt", 0, "--generate", options.generate, "--text", options.text]
    return equipment.sluice.ask("bench", equipment.wide, *workload, *flags)


def score(equipment: Equipment, cached_share: float, margins: list[float]) -> list[Any]:
    options, model = equipment.options, equipment.small
    tokens = len(equipment.sluice.ask("tokenize", model, options.text))
    expert_bytes, other_bytes = cache_plan(equipment, model, tokens)
    flags = [*equipment.sluice.cpu_flags(options.threads), "--memory", other_bytes + int(cached_share * expert_bytes)]
    scores = []
    for margin in margins:
        progress(f"perplexity at a margin of {margin}")
        scores.append(equipment.sluice.ask("score", model, options.text, *flags, "--prefer-cached", margin))
    return scores


def standard_error(scored: Any, exact: Any) -> float:
    changes = [ours - theirs for ours, theirs in zip(scored["logprobs"], exact["logprobs"], strict=True)]
    return float(statistics.stdev(changes) / len(changes) ** 0.5)


def trade(equipment: Equipment) -> Result:
    options = equipment.options
    margins = sorted({0, *options.margins})
    memory_bytes = equipment.wide.stat().st_size // 3
    turns: list[list[Any]] = [[] for _ in margins]
    for turn in range(options.repeats):
        for margin, runs in zip(margins, turns, strict=True):
            progress(f"turn {turn + 1}, decode at a margin of {margin}")
            runs.append(decode(equipment, memory_bytes, margin))
    expert_bytes, other_bytes = cache_plan(equipment, equipment.wide, options.generate)
    cached_share = (memory_bytes - other_bytes) / expert_bytes
    scores = score(equipment, cached_share, margins)

    speeds = [[run["decode_tokens_per_s"] for run in runs] for runs in turns]
    rows: list[Row] = [
        {
            "margin": margin,
            "hit_rate": hit_rate(runs[0]["decode"]),
            "sluice_tokens_per_s": statistics.median(speed),
            "sluice_turns": speed,
            "ratio": statistics.median(speed) / statistics.median(speeds[0]),
            "sluice_perplexity": scored["perplexity"],
            "perplexity_rise": scored["perplexity"] / scores[0]["perplexity"] - 1,
            "standard_error": standard_error(scored, scores[0]),
            "scored_hit_rate": hit_rate(scored["profile"]),
        }
        for margin, runs, speed, scored in zip(margins, turns, speeds, scores, strict=True)
    ]
    conditions = (
        f"Decode of {equipment.wide.name}, a stand-in with real routing, as in disk. Perplexity of "
        f"{equipment.small.name} over {len(scores[0]['logprobs']):,} tokens of {options.text.name}, fed one by one. "
        f"Both have room for {cached_share:.0%} of their experts."
    )
    return Result(conditions, rows, [])
