"""What is particular to the families with recurrent blocks: their limits, spellings and layouts."""

import shutil

import gguf
import numpy as np
import pytest

from model import reference
from model.families.recurrence import rewrite_config
from model.tiny_models import RECIPES, build, save_folder


def changed(case, tmp_path, **settings):
    folder = shutil.copytree(case.folder, tmp_path / "changed")
    rewrite_config(folder, lambda config: config | settings)
    return folder


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("qwen3_next", {"linear_conv_kernel_dim": 5}, "linear_conv_kernel_dim as 5, but Sluice handles 1 to 4"),
        ("qwen3_next", {"linear_num_key_heads": 4}, "6 recurrent heads in 4 groups"),
        ("qwen3_next", {"linear_value_head_dim": 24}, "linear_value_head_dim of 24, which is not a multiple of 16"),
        ("qwen3_next", {"full_attention_interval": 2}, "has no tensor for blk.1.attn_q.weight"),
        ("lfm2_moe", {"layer_types": ["conv", "sliding_attention", "conv"]}, "the type 'sliding_attention'"),
        ("lfm2_moe", {"layer_types": None}, "does not say which layers have attention"),
        ("granite_hybrid", {"mamba_d_state": 256}, "mamba_d_state as 256, but Sluice handles 1 to 128"),
        ("granite_hybrid", {"time_step_limit": [0.01, {"__float__": "Infinity"}]}, "a time_step_limit other than"),
        ("nemotron_h", {"time_step_limit": [0.0, 0.5]}, "a time_step_limit other than"),
        ("nemotron_h", {"hybrid_override_pattern": "M*EM?"}, "the type '?'"),
        ("nemotron_h", {"mlp_hidden_act": "gelu"}, "mlp_hidden_act other than relu2"),
    ],
)
def test_unsupported_setting_is_refused_by_name(sluice, tiny, tmp_path, name, settings, reason):
    result = sluice("plan", changed(tiny(name), tmp_path, **settings), "--device", "cpu", check=False)
    assert result.returncode == 1 and reason in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("granite_hybrid", {"mamba_d_head": "auto"}),
        ("lfm2_moe", {"tie_embedding": True, "tie_word_embeddings": False}),
        (
            "nemotron_h",
            {
                "hybrid_override_pattern": None,
                "layers_block_type": ["linear_attention", "full_attention", "moe", "mamba", "moe"],
            },
        ),
    ],
)
def test_other_spelling_of_a_config_is_the_same_model(scorer_for, tiny, tmp_path, name, settings):
    case = tiny(name)
    (actual,) = scorer_for("scalar").each(case.tokens, [(changed(case, tmp_path, **settings),)])
    reference.assert_close(actual, case.expected, reference.TOLERANCE, name)


def tensors_of(path):
    return {each.name: gguf.dequantize(each.data, each.tensor_type) for each in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize("name", ["qwen3_5_moe", "nemotron_h_latent", "granite_hybrid_dense"])
def test_quantised_folder_has_the_layout_of_a_published_gguf(sluice, tiny, tmp_path, name):
    sluice("quantize", tiny(name).folder, tmp_path / "written.gguf", "--type", "Q8_0", "--threads", 1)
    written, published = tensors_of(tmp_path / "written.gguf"), tensors_of(tiny(name).gguf)
    assert written.keys() == published.keys()
    for key, values in published.items():
        np.testing.assert_allclose(written[key], values, atol=0.01 * np.abs(values).max(), err_msg=key, strict=True)


def test_uneven_attention_layers_run_but_are_not_written_as_gguf(sluice, scorer_for, tmp_path):
    model = build(RECIPES["qwen3_5"].varied(layer_types=["full_attention", "linear_attention"]))
    folder, tokens = save_folder(model, tmp_path / "uneven"), list(range(40, 52))
    scorer_for("scalar").check([folder], tokens, reference.logprobs(model, tokens), reference.TOLERANCE)
    result = sluice("quantize", folder, tmp_path / "written.gguf", check=False)
    assert result.returncode == 1 and "uneven order" in result.stderr
