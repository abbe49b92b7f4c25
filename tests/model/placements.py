"""Finds the budgets that put a model in each placement, by asking `plan`, and checks that a run was in it."""

import json
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from model.reference import assert_close

MIB = 2**20
# All on the GPU; experts across GPU and RAM; across GPU, RAM and disk; some layers on the CPU.
PLACEMENTS = ["whole", "ram", "disk", "layers"]
# The first is too large for the CPU to take part in, and leaves a second of 13 tokens, which is not.
LARGE_CHUNK = 136
# The share of experts that each memory caches. With the two together, some are left on disk.
GPU_SHARES, RAM_SHARES = (0.2, 0.5), (0.12, 0.35)
MOST_PROBES = 16

Plan = dict[str, Any]


def side_of(value: float, bounds: tuple[float, float]) -> int:
    return -1 if value < bounds[0] else int(value > bounds[1])


def judge_gpu_share(plan: Plan) -> int:
    return -1 if plan["gpu"]["cpu_layers"] > 0 else side_of(plan["gpu"]["cached_share"], GPU_SHARES)


def judge_ram_share(plan: Plan) -> int:
    return side_of(plan["expert_cache_bytes"] / plan["expert_bytes"], RAM_SHARES)


def judge_layers(plan: Plan) -> int:
    """With layers to spare on either side, since another chunk, or a server, divides the budget a little otherwise."""
    return -side_of(plan["gpu"]["cpu_layers"], (3, plan["gpu"]["layers"] - 2))


def least_memory_bytes(refusal: str) -> int:
    """The least --memory, which `serve` names only in its refusal."""
    found = re.search(r"Give it (\d+)M", refusal)
    assert found, refusal
    return int(found[1]) * MIB


class Budgets:
    """A plan opens the GPU, which takes a second, so each search starts from what the last one learnt."""

    def __init__(self, sluice: Callable[..., Any]) -> None:
        self.sluice = sluice
        self.found: dict[tuple[Path, str, int], tuple[Any, ...]] = {}
        self.plans: dict[tuple[Any, ...], Plan] = {}
        # What the GPU's budget must have beyond the weights that it is to hold.
        self.spare_bytes = {"ram": 768 * MIB}

    def plan(self, model: Path, *flags: Any) -> Plan:
        """A budget too small to open the GPU in counts as one that is refused."""
        if (key := (model, *flags)) not in self.plans:
            result = self.sluice("plan", model, "--json", *flags, check=False)
            assert result.returncode in (0, 1), result.stderr
            self.plans[key] = {"refusal": result.stderr} if result.returncode else json.loads(result.stdout)
        return self.plans[key]

    def search(self, model: Path, flags: tuple[Any, ...], guess_bytes: int, judge: Callable[[Plan], int]) -> int:
        """The value of the last of `flags` that `judge` finds neither too low (-1) nor too high (1)."""
        tried: dict[int, int] = {}
        story = []
        for probe in range(MOST_PROBES):
            budget = max(guess_bytes // MIB, 1) * MIB
            plan = self.plan(model, "--device", "cuda", *flags, budget, "--chunk", LARGE_CHUNK)
            side = -1 if plan["refusal"] or not plan["gpu"] else judge(plan)
            story.append(f"{budget // MIB}M: {plan['refusal'] or (plan['gpu'], plan['expert_cache_bytes'])}")
            if side == 0:
                print(f"{model.name} with {flags[-1]} {story[-1]}; {probe + 1} plans")
                return budget
            tried[side] = budget
            guess_bytes = sum(tried.values()) // 2 if len(tried) == 2 else budget - side * (32 * MIB << probe)
        pytest.fail(f"no {flags[-1]} satisfies {judge.__name__} for {model.name}:\n" + "\n".join(story), pytrace=False)

    def search_gpu(self, model: Path, flags: tuple[Any, ...], placement: str) -> tuple[Any, ...]:
        sizes = self.plan(model, "--device", "cpu")
        if placement == "ram":
            weight_bytes, judge = sizes["dense_bytes"] + sizes["expert_bytes"] // 3, judge_gpu_share
        else:
            weight_bytes, judge = sizes["dense_bytes"] // 2, judge_layers
        guess_bytes = weight_bytes + self.spare_bytes.get(placement, self.spare_bytes["ram"])
        budget = self.search(model, (*flags, "--gpu-memory"), guess_bytes, judge)
        self.spare_bytes[placement] = budget - weight_bytes
        return (*flags, "--gpu-memory", budget)

    def search_host(self, model: Path, flags: tuple[Any, ...]) -> tuple[Any, ...]:
        starved = self.plan(model, "--device", "cuda", *flags, "--memory", MIB, "--chunk", LARGE_CHUNK)
        guess_bytes = least_memory_bytes(starved["refusal"]) + starved["expert_bytes"] // 6
        return (*flags, "--memory", self.search(model, (*flags, "--memory"), guess_bytes, judge_ram_share))

    def flags(self, model: Path, placement: str, context: int = 256) -> tuple[Any, ...]:
        """For any command, beside --device cuda and a chunk of up to LARGE_CHUNK. The last is the budget searched."""
        key, common = (model, placement, context), ("--threads", 4, "--context", context)
        if key not in self.found:
            if placement == "whole":
                self.found[key] = common
            elif placement == "disk":
                self.found[key] = self.search_host(model, self.flags(model, "ram", context))
            else:
                self.found[key] = self.search_gpu(model, common, placement)
        return self.found[key]


def assert_sources(profile: dict[str, Any], placement: str, misses: str = "auto") -> None:
    """The experts of a turn that decoded came from where the placement, and --misses, say."""
    hits, crossed, on_cpu = profile["gpu_hits"], profile["experts_crossed"], profile["experts_on_cpu"]
    if placement == "whole":
        assert (hits, crossed, on_cpu, profile["pcie_bytes"], profile["disk_bytes"]) == (0, 0, 0, 0, 0), profile
    elif placement != "layers":
        assert hits > 0 and crossed + on_cpu > 0, profile
        assert profile["pcie_bytes"] > 0 or crossed == 0, profile
        assert {"auto": 0, "cpu": crossed, "gpu": on_cpu}[misses] == 0, profile
        assert profile["disk_bytes"] > 0 or placement != "disk", profile


def assert_placed(sluice: Callable[..., Any], model: Path, flags: tuple[Any, ...], placement: str, misses: str) -> None:
    """`score` does not say where it ran, but `bench` does, and plans as it does."""
    workload = ["--prompt", 0, "--generate", 48, "--chunk", LARGE_CHUNK]
    run = json.loads(sluice("bench", model, "--json", "--device", "cuda", *flags, *workload).stdout)
    gpu = run["gpu"]
    assert gpu["cpu_layers"] < gpu["layers"] and (gpu["cpu_layers"] > 0) == (placement == "layers"), gpu
    if placement != "layers":
        assert (run["experts"] > 0 and gpu["cached_share"] < 1) == (placement != "whole"), gpu
    decode = run["decode"]
    assert_sources(decode, placement, misses)
    assert decode["disk_bytes"] == 0 or placement != "ram", decode
    if placement in ("ram", "disk"):
        uses = decode["gpu_hits"] + decode["experts_crossed"] + decode["experts_on_cpu"]
        assert uses == decode["expert_hits"] + decode["expert_misses"], decode


BATCHES = 0  # as a chunk: three sequences, in steps that mix their prompts and single tokens
# Whole on the GPU; experts from disk on the CPU, and from RAM on the GPU; some layers on the CPU.
FORCED_PLACEMENTS = [
    {"chunk": BATCHES},
    {"chunk": 1, "cpu_layers": 0, "misses": "cpu"},
    {"chunk": 256, "cpu_layers": 0, "misses": "gpu", "ram_share": 1},
    {"chunk": 37, "cpu_layers": 1},
]


def assert_close_in_every_placement(
    build_dir: Path, gpu: str, model: Path, tokens: list[int], expected: np.ndarray, tolerance: float
) -> None:
    """For a model too small for any budget to divide. `gpu` is "cuda" or "stand-in"."""
    usual = {"gpu_bytes": 2**31 if gpu == "cuda" else 2**27, "cuda": gpu == "cuda", "ram_share": 0, "misses": "auto"}
    trials = [usual | {"event": "none", "loads_all": False, "starved": False} | each for each in FORCED_PLACEMENTS]
    request = json.dumps({"tokens": tokens, "trials": trials})
    answer = subprocess.check_output([build_dir / "tests/tiers_probe", model], input=request, text=True, timeout=300)
    for placement, result in zip(FORCED_PLACEMENTS, json.loads(answer), strict=True):
        actual = np.array(result["logprobs"], float)
        given = np.array([value is not None for value in result["logprobs"]])
        assert given.sum() >= (min(8, len(tokens) // 8) if placement["chunk"] == BATCHES else len(given))
        assert_close(actual[given], expected[given], tolerance, f"{model.name}, {placement}")
