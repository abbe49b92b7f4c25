"""DeepSeek-V3 and those built like it: Kimi K2, GLM-4.7-Flash, and with an indexer DeepSeek-V3.2 and GLM-5."""

import dataclasses
import json
from functools import partial

from bench.gguf_file import settings
from model.recipe import Recipe, renamed, rotary, usual_settings

NAMES = {
    "self_attn.q_a_proj": "attn_q_a",
    "self_attn.q_a_layernorm": "attn_q_a_norm",
    "self_attn.q_b_proj": "attn_q_b",
    "self_attn.kv_a_proj_with_mqa": "attn_kv_a_mqa",
    "self_attn.kv_a_layernorm": "attn_kv_a_norm",
    "self_attn.kv_b_proj": "attn_kv_b",
    "self_attn.indexer.wq_b": "indexer.attn_q_b",
    "self_attn.indexer.wk": "indexer.attn_k",
    "self_attn.indexer.k_norm": "indexer.k_norm",
    "self_attn.indexer.weights_proj": "indexer.proj",
}


def routing_settings(config):
    return {
        "expert_shared_count": config.n_shared_experts,
        "expert_weights_scale": config.routed_scaling_factor,
        "expert_weights_norm": config.norm_topk_prob,
    }


def indexer_settings(config):
    return {
        "attention.indexer.head_count": config.index_n_heads,
        "attention.indexer.key_length": config.index_head_dim,
        "attention.indexer.top_k": config.index_topk,
    }


def latent_settings(config):
    rope = config.rope_parameters
    values = usual_settings(config) | routing_settings(config)
    values |= {
        "vocab_size": config.vocab_size,
        "leading_dense_block_count": 1,
        "expert_gating_func": 2,
        "expert_group_count": config.n_group,
        "expert_group_used_count": config.topk_group,
        "attention.q_lora_rank": config.q_lora_rank,
        "attention.kv_lora_rank": config.kv_lora_rank,
        "attention.key_length": config.qk_head_dim,
        "attention.value_length": config.v_head_dim,
        "rope.dimension_count": config.qk_rope_head_dim,
        "rope.scaling.yarn_beta_fast": rope.get("beta_fast"),
        "rope.scaling.yarn_log_multiplier": 0.1 * rope["mscale_all_dim"] if "mscale_all_dim" in rope else None,
    }
    if hasattr(config, "index_topk"):
        values |= indexer_settings(config)
    if "shared" in getattr(config, "indexer_types", []):
        values["attention.indexer.types"] = [kind == "full" for kind in config.indexer_types]
    return values


def export_whole(model):
    """As the first GGUFs have it, with one matrix for keys and values."""
    return settings("deepseek2", latent_settings(model.config)), renamed(model, NAMES)


def export(model, architecture="deepseek2"):
    config = model.config
    weights = renamed(model, NAMES)
    for layer in range(config.num_hidden_layers):
        both = weights.pop(f"blk.{layer}.attn_kv_b.weight").unflatten(0, (config.num_attention_heads, -1))
        weights[f"blk.{layer}.attn_k_b.weight"] = both[:, : config.qk_nope_head_dim].mT
        weights[f"blk.{layer}.attn_v_b.weight"] = both[:, config.qk_nope_head_dim :]
    sizes = {
        "attention.head_count_kv": 1,
        "attention.key_length": config.kv_lora_rank + config.qk_rope_head_dim,
        "attention.value_length": config.kv_lora_rank,
        "attention.key_length_mla": config.qk_head_dim,
        "attention.value_length_mla": config.v_head_dim,
    }
    return settings(architecture, latent_settings(config) | sizes), weights


def as_kimi(folder):
    """transformers has no class of its own for Kimi K2."""
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_type": "kimi_k2"}))


def yarn(**more):
    return rotary("yarn", factor=8.0, original_max_position_embeddings=64, mscale=1.0, mscale_all_dim=1.0, **more)


SETTINGS = {
    # llama.cpp has one epsilon for all norms, where transformers fixes that of the two inside attention.
    "rms_norm_eps": 1e-5,
    "num_key_value_heads": 4,
    "q_lora_rank": 96,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 16,
    "v_head_dim": 48,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 32,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
}
GROUPS = {"n_routed_experts": 12, "num_experts_per_tok": 3, "n_group": 4, "topk_group": 2, "rope_parameters": yarn()}
INDEXER = {"index_topk": 40, "index_n_heads": 8, "index_head_dim": 32}

GLM_5 = Recipe(
    "glm_moe_dsa",
    SETTINGS | INDEXER,
    export=partial(export, architecture="glm-dsa"),
    as_llama_cpp={"index_topk": 512},  # it loads the indexer, but attends to every token
)
RECIPES = {
    "deepseek_v3": Recipe("deepseek_v3", SETTINGS | GROUPS, export=export),
    "kimi_k2": Recipe(
        "deepseek_v3",
        SETTINGS | {"rope_parameters": yarn(beta_fast=2.0)},
        export=export_whole,
        republish=as_kimi,
        as_llama_cpp={"rope_parameters": yarn()},  # it ignores yarn_beta_fast
    ),
    "glm4_moe_lite": Recipe("glm4_moe_lite", SETTINGS | {"n_shared_experts": 2, "v_head_dim": 64}, export=export),
    "deepseek_v32": Recipe(
        "deepseek_v32",
        SETTINGS | GROUPS | INDEXER,
        "the deepseek32 architecture",
        export=partial(export, architecture="deepseek32"),
    ),
    "glm_moe_dsa": GLM_5,
    "glm_moe_dsa_shared": dataclasses.replace(
        GLM_5.varied("layers without an indexer", num_hidden_layers=3, indexer_types=["full", "shared", "full"]),
        as_llama_cpp=None,
    ),
}
