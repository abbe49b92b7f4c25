"""What is particular to the families with recurrent blocks: their sizes, their limits and their other spellings."""

import json
import shutil

import pytest
import torch
import transformers

from model import reference
from model.families.recurrence import rewrite_config

PUBLISHED = [
    "Qwen--Qwen3-Next-80B-A3B",
    "Qwen--Qwen3.5-35B-A3B",
    "Qwen--Qwen3.5-397B-A17B",
    "nvidia--NVIDIA-Nemotron-3-Nano-30B-A3B-BF16",
    "nvidia--NVIDIA-Nemotron-3-Super-120B-A12B-FP8",
]


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_config_gives_the_values_that_transformers_holds(sluice, corpus, name):
    path = corpus / "configs" / f"{name}.json"
    config = transformers.AutoConfig.for_model(**json.loads(path.read_text())).get_text_config()
    with torch.device("meta"):
        weights = transformers.AutoModelForCausalLM.from_config(config).state_dict()
    answer = json.loads(sluice("plan", path, "--json", "--device", "cpu").stdout)
    assert answer["parameters"] == sum(values.numel() for values in weights.values())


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
