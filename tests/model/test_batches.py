"""Sequences that share steps and interleave their pages get the answers that each gets alone."""

import json
import subprocess

import numpy as np
import pytest

from model import reference


@pytest.mark.parametrize("backend", ["avx2", "avx512", "amx", "neon", "cuda"])
@pytest.mark.parametrize("name", ["qwen3_moe_dense_layers", "mixtral_window"])
def test_mixed_batches_agree_with_transformers(build_dir, scorer_for, tiny, backend, name):
    scorer_for(backend)
    case = tiny(name)
    texts = [case.tokens, case.tokens[:40], case.tokens[:100], case.tokens]
    device = ["--device", "cuda"] if backend == "cuda" else ["--isa", backend]
    command = [build_dir / "tests/engine_probe", "batch", case.gguf, *device]
    answers = json.loads(subprocess.check_output(command, input=json.dumps(texts), text=True))
    for index, answer in enumerate(answers):
        actual = np.array(answer, float)
        given = ~np.isnan(actual)
        assert given.sum() >= 8
        expected = np.asarray(case.expected)[: len(actual)]
        reference.assert_close(actual[given], expected[given], reference.TOLERANCE, f"sequence {index}")
