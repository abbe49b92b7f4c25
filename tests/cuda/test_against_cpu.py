"""CUDA against the float32 CPU back end, on four layers of a large model's shape with random weights."""

import json

import numpy as np
import pytest
from gguf import GGMLQuantizationType as TensorType

from bench import models
from bench.random_blocks import BLOCK_TYPES

TYPES = ["Q4_K_M", "F32", "F16", "BF16", *(kind.name for kind in BLOCK_TYPES)]
TOKENS = 100
# One size for each of the product kernels: single rows, eight tokens at a time, and tiles.
CHUNKS = [1, 7, TOKENS]


@pytest.fixture(params=TYPES)
def model(request, tmp_path):
    """Between 0.6 and 12.5 GB, so it goes as soon as its test is done."""
    path = tmp_path / "shape.gguf"
    models.make_shape(path, layers=4, only_type=None if request.param == "Q4_K_M" else TensorType[request.param])
    yield path
    path.unlink()


def test_log_probabilities_agree_with_the_cpu(sluice, model, record_property):
    tokens = np.random.default_rng(0).integers(models.VOCABULARY_SIZE, size=TOKENS + 1).tolist()

    def score(*flags):
        result = sluice(
            "score", model, "-", "--ids", "--json", "--context", 256, *flags, stdin=json.dumps(tokens), check=False
        )
        if "the GPU's free memory" in result.stderr:
            pytest.skip(result.stderr.strip())
        assert result.returncode == 0, result.stderr
        return np.array(json.loads(result.stdout)["logprobs"], float)

    on_gpu = {chunk: score("--device", "cuda", "--chunk", chunk) for chunk in CHUNKS}
    expected = score("--device", "cpu", "--isa", "scalar")
    assert expected.std() > 0.5, "the tokens are too equally likely for a difference to show"
    for chunk, actual in on_gpu.items():
        difference = float(np.abs(actual - expected).mean())
        record_property(f"mean_difference_with_chunk_{chunk}", difference)
        assert difference < 0.03, f"with --chunk {chunk}"
    assert np.array_equal(score("--device", "cuda", "--chunk", TOKENS), on_gpu[TOKENS]), "a second run differs"
