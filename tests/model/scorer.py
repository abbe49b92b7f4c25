"""Runs `sluice score` on one back end."""

import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from model.reference import assert_close

TOKEN_BY_TOKEN = ("--chunk", 1)


@dataclass(frozen=True)
class Scorer:
    sluice: Callable[..., Any]
    backend: str  # an instruction set, or "cuda"

    def run(self, model: Path, tokens: list[int], *flags: Any, check: bool = True) -> Any:
        device = ["--device", "cuda"] if self.backend == "cuda" else ["--device", "cpu", "--isa", self.backend]
        threads = [] if "--threads" in flags else ["--threads", 2]
        arguments = ["score", model, "-", "--ids", "--json", *device, *threads, *flags]
        return self.sluice(*arguments, stdin=json.dumps(tokens), check=check)

    def logprobs(self, model: Path, tokens: list[int], *flags: Any) -> np.ndarray:
        answer = json.loads(self.run(model, tokens, *flags).stdout)
        assert answer["tokens"] == tokens
        return np.array(answer["logprobs"], float)

    def each(self, tokens: list[int], runs: Sequence[tuple[Any, ...]]) -> list[np.ndarray]:
        """Scores each (model, *flags), side by side where there are cores for it: starting a GPU takes a while."""
        with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
            return list(pool.map(lambda run: self.logprobs(run[0], tokens, *run[1:]), runs))

    def check(self, models: Sequence[Path], tokens: list[int], expected: np.ndarray, tolerance: float) -> list[float]:
        """Holds each model to the reference, as one prefill and token by token. Returns each run's mean error."""
        runs = [(model, *flags) for model in models for flags in ((), TOKEN_BY_TOKEN)]
        answers = self.each(tokens, runs)
        for (model, *flags), actual in zip(runs, answers, strict=True):
            how = "token by token" if flags else "prefill"
            assert_close(actual, expected, tolerance, f"{model.name} on {self.backend}, {how}")
        return [float(np.abs(actual - expected).mean()) for actual in answers]
