"""Sluice and its peers, each asked for the same trial."""

import json
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.process import WORK_FOLDER, BenchError, json_of, output_of, progress

LLAMA_REQUIREMENT = "llama-cpp-python==0.3.38"
NATIVE_BUILD = "-DGGML_NATIVE=ON"
AVX2_BUILD = "-DGGML_NATIVE=OFF -DGGML_AVX=ON -DGGML_AVX2=ON -DGGML_FMA=ON -DGGML_F16C=ON -DGGML_BMI2=ON"


@dataclass(frozen=True)
class Trial:
    """A prefill and a decode, each from a context of `depth` tokens. A count of 0 leaves that part out."""

    model: Path
    prompt: int
    generate: int
    threads: int
    text: Path | None = None  # whose first tokens are fed; random ones without it
    gpu: bool = False
    memory_bytes: int | None = None  # with a limit, the start is cold
    gpu_memory_bytes: int | None = None
    depth: int = 0
    streams: int = 1


@dataclass(frozen=True)
class Sluice:
    build_dir: Path
    isa: str | None

    def ask(self, *arguments: object, stdin: str = "") -> Any:
        return json_of([self.build_dir / "sluice", *arguments, "--json"], stdin)

    def cpu_flags(self, threads: int) -> list[object]:
        return ["--device", "cpu", "--threads", threads, *(["--isa", self.isa] if self.isa else [])]

    def tokens(self, model: Path, text: Path, count: int) -> list[int]:
        tokens: list[int] = self.ask("tokenize", model, text)
        if len(tokens) < count:
            raise BenchError(f"{text} has {len(tokens)} tokens, but {count} are needed. Give a longer --text.")
        return tokens[:count]

    def speed(self, trial: Trial, trace: Path | None = None) -> Any:
        flags = ["--device", "cuda", "--threads", trial.threads] if trial.gpu else self.cpu_flags(trial.threads)
        limits = {"--memory": trial.memory_bytes, "--gpu-memory": trial.gpu_memory_bytes}
        shape = {"--text": trial.text, "--depth": trial.depth, "--batch": trial.streams, "--trace": trace}
        for name, value in (limits | shape).items():
            flags += [name, value] if value else []
        return self.ask("bench", trial.model, "--prompt", trial.prompt, "--generate", trial.generate, *flags)

    def perplexity(self, model: Path, tokens: list[int], threads: int) -> float:
        answer = self.ask("score", model, "-", "--ids", *self.cpu_flags(threads), stdin=json.dumps(tokens))
        return float(answer["perplexity"])

    def hit_rates(self, trace: Path, experts: int, *flags: object) -> Any:
        return json_of([self.build_dir / "hit_rates", trace, "--experts", experts, *flags])


@dataclass(frozen=True)
class LlamaModule:
    """llama.cpp through llama-cpp-python, which lets us choose the tokens."""

    python: Path
    limit_s: float  # for one part of a trial
    states: Path | None = None  # a folder in which a deep context is kept for the next turn

    def ask(self, job: str, launcher: Sequence[str] = (), **arguments: Any) -> Any:
        # -I keeps this folder and the benchmark's own PYTHONPATH out of the worker's imports.
        command = [*launcher, self.python, "-I", Path(__file__).with_name("llama_worker.py")]
        return json_of(command, json.dumps({"job": job, **arguments}, default=str))

    @cached_property
    def description(self) -> dict[str, Any]:
        answer: dict[str, Any] = self.ask("describe")
        return answer | {"features": re.findall(r"(\w+) = 1\b", answer["features"])}

    def speed(self, trial: Trial, tokens: list[int], flash_attention: bool, launcher: Sequence[str] = ()) -> Any:
        """{"prefill" and "decode": {"tokens", "tokens_per_s"}}"""
        # Repacking copies the weights out of the mapping, which a small memory cannot hold.
        in_memory = trial.memory_bytes is None
        loading = {"model": trial.model, "threads": trial.threads, "gpu": trial.gpu, "repack": in_memory}
        start, rest = tokens[: trial.depth], tokens[trial.depth :]
        parts = {"start": start, "prefill": rest[: trial.prompt], "decode": rest[: trial.generate]}
        state = self.states and self.states / f"{trial.model.stem}-{trial.depth}-{flash_attention}"
        arguments: dict[str, Any] = loading | parts | {"flash_attention": flash_attention, "state": state}
        return self.ask("speed", launcher, warm=in_memory, limit_s=self.limit_s, **arguments)

    def perplexity(self, model: Path, tokens: list[int], threads: int) -> float:
        loading: dict[str, Any] = {"threads": threads, "flash_attention": True, "repack": True, "gpu": False}
        return float(self.ask("perplexity", model=model, text_tokens=tokens, **loading))


@dataclass(frozen=True)
class LlamaBench:
    """The llama-bench program of llama.cpp or of a fork. It draws its own random tokens."""

    program: Path
    flags: tuple[str, ...] = ()

    def speed(self, trial: Trial, tokens: list[int], flash_attention: bool, launcher: Sequence[str] = ()) -> Any:
        flags: list[object] = ["-m", trial.model, "-t", trial.threads, "-ngl", 999 if trial.gpu else 0, *self.flags]
        flags += ["-fa", int(flash_attention), "-r", 1, "-o", "json", "-p", trial.prompt]
        # Only ik_llama.cpp is asked for a depth, and this is its flag.
        flags += ["-n", 0, "-gp", f"{trial.depth},{trial.generate}"] if trial.depth else ["-n", trial.generate]
        parts = {}
        for run in json_of([*launcher, self.program, *flags]):
            name = "decode" if run["n_gen"] else "prefill"
            parts[name] = {"tokens": run["n_gen"] or run["n_prompt"], "tokens_per_s": run["avg_ts"]}
        return parts


def built_llama_python(avx2_only: bool) -> Path:
    """The Python of an environment in which llama.cpp was compiled here, made on first use."""
    folder = WORK_FOLDER / ("llama-avx2" if avx2_only else "llama-native")
    python, finished = folder / "bin" / "python", folder / LLAMA_REQUIREMENT
    if not finished.exists():
        progress(f"compiling llama.cpp into {folder}; this takes several minutes")
        output_of([sys.executable, "-m", "venv", "--clear", folder])
        # pip's cache would hand back a wheel that was compiled with other flags, or on another processor.
        install = [python, "-m", "pip", "install", "--no-cache-dir", "--no-binary", "llama-cpp-python"]
        output_of([*install, LLAMA_REQUIREMENT], variables={"CMAKE_ARGS": AVX2_BUILD if avx2_only else NATIVE_BUILD})
        finished.touch()
    return python
