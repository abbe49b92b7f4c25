"""Small models for the commands to run."""

import pytest

from model import tiny_models


@pytest.fixture(scope="session")
def chatty(tmp_path_factory):
    """A tiny mixture of experts with a chat template, in a folder with an awkward name."""
    model = tiny_models.build(tiny_models.RECIPES["qwen3_moe"])
    return tiny_models.save_folder(model, tmp_path_factory.mktemp("app") / "my modèle")


@pytest.fixture(scope="session")
def hungry(tmp_path_factory):
    """150 MB of experts and 32 KiB of context for each token, so that both press on a small budget."""
    recipe = tiny_models.QWEN3_MOE.varied(
        hidden_size=128,
        num_attention_heads=8,
        num_key_value_heads=8,
        head_dim=256,
        moe_intermediate_size=512,
        num_hidden_layers=4,
        num_experts=48,
        max_position_embeddings=8192,
    )
    return tiny_models.save_gguf(tiny_models.build(recipe), tmp_path_factory.mktemp("app") / "hungry.gguf")
