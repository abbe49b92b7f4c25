"""The command, and a model whose rows are long enough for every type."""

import json
from types import SimpleNamespace

import pytest

from model import tiny_models


@pytest.fixture(scope="session")
def quantize(sluice):
    """Returns the path of the new file."""

    def run(source, out, kind="Q4_K_M", *flags):
        answer = json.loads(sluice("quantize", source, out, "--type", kind, "--json", *flags).stdout)
        assert (answer["path"], answer["type"], answer["bytes"]) == (str(out), kind, out.stat().st_size)
        return out

    return run


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """Every expert is chosen, so that no rounding can change the routing."""
    sizes = {"hidden_size": 256, "head_dim": 64, "moe_intermediate_size": 256, "num_hidden_layers": 4}
    model = tiny_models.build(tiny_models.RECIPES["qwen3_moe"].varied(**sizes, num_experts=5, num_experts_per_tok=5))
    root = tmp_path_factory.mktemp("wide")
    folder = tiny_models.save_folder(model, root / "my modèle")
    return SimpleNamespace(model=model, folder=folder, gguf=tiny_models.save_gguf(model, root / "exact.gguf"))
