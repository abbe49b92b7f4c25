"""Reads GGUF files with the gguf package, and runs llama.cpp on them."""

import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from model.test_tiny_models import read_saved_logprobs

SAMPLE = Path(__file__).parents[2] / "bench" / "sample.txt"


def keys_of(path: Path) -> dict[str, tuple[list[gguf.GGUFValueType], Any]]:
    """Each key's types and value."""
    fields = gguf.GGUFReader(path).fields
    return {key: (field.types, field.contents()) for key, field in fields.items() if not key.startswith("GGUF.")}


def tensors_of(path: Path) -> dict[str, gguf.ReaderTensor]:
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def floats_of(tensor: gguf.ReaderTensor) -> np.ndarray:
    return gguf.dequantize(tensor.data, tensor.tensor_type).astype(np.float64).ravel()


def relative_error(tensor: gguf.ReaderTensor, exact: gguf.ReaderTensor) -> float:
    values = floats_of(exact)
    return float(np.linalg.norm(floats_of(tensor) - values) / (np.linalg.norm(values) or 1))


def run(*command: object, stdin: bytes = b"") -> bytes:
    result = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]
    return result.stdout


def llama_logprobs(perplexity: Path, model: Path, count: int = 64) -> tuple[list[int], np.ndarray]:
    """The sample's first tokens, and the log-probabilities of those past the middle."""
    saved = model.with_suffix(".logits")
    flags = ["-c", count, "-b", count, "--chunks", 1, "-t", 1, "-fa", "off", "--no-warmup", "--save-all-logits", saved]
    run(perplexity, "-m", model, "-f", SAMPLE, *flags)
    tokens, rows = read_saved_logprobs(saved)
    return tokens, rows[range(len(rows)), tokens[count // 2 + 1 :]]
