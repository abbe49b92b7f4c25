"""What the families with latent attention need beyond the tests that take up every recipe."""

import dataclasses
import json
import shutil

import gguf
import numpy as np
import pytest
from safetensors.torch import load_file, save_file

from model import reference
from model.tiny_models import RECIPES, build, save_folder, save_gguf


def score(sluice, model, tokens, *flags, check=True):
    arguments = ["score", model, "-", "--ids", "--json", "--device", "cpu", *flags]
    return sluice(*arguments, stdin=json.dumps(tokens), check=check)


def logprobs(sluice, model, tokens, *flags):
    return np.array(json.loads(score(sluice, model, tokens, *flags).stdout)["logprobs"])


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("deepseek_v3", {"n_group": 1, "topk_group": 1}),
        ("deepseek_v32", {"index_topk": 41}),
        ("glm_moe_dsa_shared", {"indexer_types": ["full"] * 3}),
        ("deepseek_v4", {"index_topk": 13}),
        ("deepseek_v4", {"hc_sinkhorn_iters": 1}),
        ("deepseek_v4", {"swiglu_limit": 10.0}),
    ],
)
def test_fault_would_show(tiny, name, fault):
    case = tiny(name)
    error = np.abs(reference.logprobs(build(RECIPES[name].varied(**fault)), case.tokens) - case.expected).max()
    assert error > 2 * reference.TOLERANCE


def test_queries_of_full_rank_and_halves_that_turn_together(sluice, tmp_path):
    model = build(RECIPES["deepseek_v3"].varied(q_lora_rank=None, rope_interleave=False, num_hidden_layers=1))
    tokens = list(range(70))
    actual = logprobs(sluice, save_folder(model, tmp_path), tokens)
    reference.assert_close(actual, reference.logprobs(model, tokens), reference.TOLERANCE, "full-rank queries")


@pytest.mark.parametrize("name", ["deepseek_v3", "deepseek_v4"])
@pytest.mark.parametrize("backend", ["scalar", "avx2", "cuda"])
def test_eight_bit_rows_change_little(scorer_for, tiny, backend, name):
    case, scorer = tiny(name), scorer_for(backend)
    errors = np.abs(
        scorer.logprobs(case.gguf, case.tokens, "--attention-memory", "8bit", "--chunk", 37) - case.expected
    )
    assert reference.MEAN_TOLERANCE / 2 < errors.mean() < 0.03


def test_deepseek_v4_as_transformers_saves_it(sluice, tiny, tmp_path):
    case = tiny("deepseek_v4")
    case.model.save_pretrained(tmp_path)
    assert "compress_ratios" not in json.loads((tmp_path / "config.json").read_text())
    shutil.copy(case.folder / "tokenizer.json", tmp_path)
    assert list(logprobs(sluice, tmp_path, case.tokens)) == list(logprobs(sluice, case.folder, case.tokens))


@pytest.mark.parametrize("name", ["deepseek_v32", "glm_moe_dsa_shared", "deepseek_v4"])
def test_quantised_file_is_laid_out_as_a_published_one(sluice, tiny, tmp_path, name):
    """llama.cpp cannot check these. Ours leave out the layer that predicts a further token."""
    case = tiny(name)
    sluice("quantize", case.folder, tmp_path / "q.gguf", "--type", "Q8_0")
    ours, published = gguf.GGUFReader(tmp_path / "q.gguf"), gguf.GGUFReader(case.gguf)

    def outline(file):
        return {t.name: (list(t.shape), t.data.tolist() if t.data.dtype == np.int32 else None) for t in file.tensors}

    assert outline(ours) == outline(published)
    # With one group of experts, nothing reads how many are used.
    unread = ("nextn_predict_layers", *(["group_used_count"] if getattr(case.model.config, "n_group", 1) == 1 else []))
    for key, field in published.fields.items():
        if not key.startswith(("GGUF.", "tokenizer.")) and not key.endswith(unread):
            value = field.contents()[:-1] if key.endswith("compress_ratios") else field.contents()
            assert np.array_equal(ours.fields[key].contents(), value), key


@pytest.mark.parametrize("entry", [[0, 6], [2, 2], [-1, 0]])
def test_table_of_experts_is_checked(sluice, tiny, tmp_path, entry):
    folder = shutil.copytree(tiny("deepseek_v4").folder, tmp_path / "model")
    weights = {name: values.clone() for name, values in load_file(folder / "model.safetensors").items()}
    table = weights["layers.0.ffn.gate.tid2eid"]
    table[7] = table.new_tensor(entry)
    save_file(weights, folder / "model.safetensors")
    result = score(sluice, folder, [1, 2], check=False)
    assert result.returncode == 1 and "token 7" in result.stderr


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("deepseek_v3", {"kv_lora_rank": 1024}, "kv_lora_rank"),
        ("deepseek_v3", {"topk_method": "greedy"}, "topk_method"),
        ("deepseek_v3", {"scoring_func": "softmax"}, "softmax"),
        ("deepseek_v3", {"attention_bias": True}, "biases"),
        ("deepseek_v32", {"index_n_heads": 128}, "index_n_heads"),
        ("glm_moe_dsa", {"indexer_types": ["shared", "full"]}, "first layer"),
        ("deepseek_v4", {"compress_ratios": [0, 4]}, "compress_ratios"),
        ("deepseek_v4", {"compress_ratios": [0, 4, 64]}, "compress_ratios"),
        ("deepseek_v4", {"hc_mult": 8}, "hc_mult"),
    ],
)
def test_setting_beyond_the_limits_is_refused_by_name(sluice, tiny, tmp_path, name, change, named):
    config = json.loads((tiny(name).folder / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    result = sluice("plan", tmp_path, "--device", "cpu", check=False)
    assert result.returncode == 1 and named in result.stderr, result.stderr


def test_deepseek_v2_is_not_taken_for_v3(sluice, tmp_path):
    """Their GGUFs share an architecture, and those of V2 name no score for the router."""
    recipe = RECIPES["deepseek_v3"]

    def export(model):
        settings, weights = recipe.export(model)
        del settings["deepseek2.expert_gating_func"]
        return settings, weights

    path = save_gguf(build(dataclasses.replace(recipe, export=export)), tmp_path / "v2.gguf")
    result = score(sluice, path, [1, 2], check=False)
    assert result.returncode == 1 and "DeepSeek-V2" in result.stderr
