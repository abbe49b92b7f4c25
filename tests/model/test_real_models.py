"""Real Granite and SmolLM2 against transformers in float32, and Granite in less memory than its weights take."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from model import reference

SAMPLE = Path(__file__).parents[2] / "bench" / "sample.txt"
TOKEN_COUNT = 1000
# A child's peak counts that of the process it was forked from, so a small one has to stand between it and torch.
REPORT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=sys.stderr)
"""


@pytest.fixture
def all_torch_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("fixture", ["smollm_dir", "granite_dir"])
def test_real_model_agrees_with_transformers(request, sluice, all_torch_threads, fixture):
    folder = request.getfixturevalue(fixture)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.encode(SAMPLE.read_text(encoding="utf-8"), add_special_tokens=False)[:TOKEN_COUNT]
    assert len(tokens) == TOKEN_COUNT
    text = tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
    assert all(part in text for part in ("def ", "вода", "水")), "the tokens must reach the code and other scripts"

    answer = json.loads(sluice("score", folder, "-", "--ids", "--json", stdin=json.dumps(tokens)).stdout)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    expected = reference.logprobs(model, tokens)

    perplexity = np.exp(-expected.mean())
    mean_error = np.abs(answer["logprobs"] - expected).mean()
    print(
        f"{model.config.model_type}: perplexity {answer['perplexity']:.4f} against {perplexity:.4f} "
        f"({answer['perplexity'] / perplexity - 1:+.3%}), mean difference of log-probabilities {mean_error:.5f}"
    )
    assert answer["perplexity"] == pytest.approx(perplexity, rel=0.005)
    assert mean_error < 0.03


def test_granite_gives_the_same_answer_within_one_gibibyte(sluice, build_dir, granite_dir):
    arguments = ["run", str(granite_dir), "Why is the sky blue?", "--temperature", "0", "--max-tokens", "32"]
    arguments += ["--device", "cpu", "--json"]
    ample = json.loads(sluice(*arguments, "--memory", "4G").stdout)
    command = [sys.executable, "-c", REPORT_PEAK, build_dir / "sluice", *arguments, "--memory", "1G"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    tight, peak_bytes = json.loads(result.stdout), int(result.stderr.split()[-1])

    print(f"peak {peak_bytes / 2**20:.0f} MiB: {tight['text']!r}")
    assert "scatter" in ample["text"].lower()
    assert (tight["tokens"], tight["logprobs"]) == (ample["tokens"], ample["logprobs"])
    assert peak_bytes < 2**30
