"""The back ends that this machine has, and the tiny models, each made once."""

import functools
import platform
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from model import reference, tiny_models
from model.scorer import Scorer

INSTRUCTION_SETS = ["scalar", "avx2", "avx512", "amx", "neon"]


@pytest.fixture(scope="session", autouse=True)
def one_torch_thread():
    """Tiny matrices gain nothing from threads, and lose much to them on a busy machine."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """By recipe name: the model, its folder and GGUF, tokens to score and their log-probabilities."""
    root = tmp_path_factory.mktemp("tiny")

    @functools.cache
    def make(name):
        model = tiny_models.build(tiny_models.RECIPES[name])
        tokens = reference.decisive_tokens(model)
        return SimpleNamespace(
            model=model,
            folder=tiny_models.save_folder(model, root / name),
            gguf=tiny_models.save_gguf(model, root / f"{name}.gguf"),
            tokens=tokens,
            expected=reference.logprobs(model, tokens),
        )

    return make


def is_unavailable(backend, refusal):
    if backend != "cuda":
        return "this processor" in refusal
    # Where there is a driver, a refusal that speaks of the GPU is a fault.
    return "built without CUDA" in refusal or ("GPU" in refusal and not Path("/dev/nvidiactl").exists())


@pytest.fixture(scope="session")
def scorer_for(sluice, tiny):
    """A back end's Scorer. Skips where Sluice says that the hardware is missing; any other refusal fails."""

    @functools.cache
    def trial(backend):
        return Scorer(sluice, backend).run(tiny("llama").folder, [1, 2], check=False)

    def find(backend):
        result = trial(backend)
        if result.returncode != 0 and is_unavailable(backend, result.stderr):
            pytest.skip(result.stderr.strip())
        assert result.returncode == 0, result.stderr
        return Scorer(sluice, backend)

    return find


def emulated_neon_scorer(build_dir):
    probe = build_dir / "tests/arm/cross/engine_probe"
    if not probe.exists():
        pytest.skip("NEON needs an Arm processor, or qemu-user and g++-aarch64-linux-gnu when CMake configures")

    def run(*args, stdin, check):
        command = ["qemu-aarch64", probe, *map(str, args)]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=check)

    return Scorer(run, "neon")


@pytest.fixture(params=[*INSTRUCTION_SETS, "cuda"])
def scorer(request, scorer_for, build_dir):
    if request.param == "neon" and platform.machine() != "aarch64":
        return emulated_neon_scorer(build_dir)
    return scorer_for(request.param)


@pytest.fixture(params=INSTRUCTION_SETS)
def cpu_scorer(request, scorer_for):
    return scorer_for(request.param)
