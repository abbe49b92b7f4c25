"""DeepSeek-V4."""

import json

import numpy as np
from safetensors.torch import load_file, save_file

from bench.gguf_file import settings
from model.families.deepseek_v3 import indexer_settings, routing_settings
from model.recipe import Recipe, renamed, rotary, usual_settings

POOLING = {"kv_proj": "kv", "gate_proj": "gate", "kv_norm": "norm", "position_bias": "ape.weight"}
MIXING = ("fn", "base", "scale")
NAMES = {
    "self_attn.sinks": "attn_sinks.weight",
    "self_attn.q_a_proj": "attn_q_a",
    "self_attn.q_a_norm": "attn_q_a_norm",
    "self_attn.q_b_proj": "attn_q_b",
    "self_attn.kv_proj": "attn_kv",
    "self_attn.kv_norm": "attn_kv_a_norm",
    "self_attn.o_a_proj": "attn_output_a",
    "self_attn.o_b_proj": "attn_output_b",
    "self_attn.compressor.indexer.q_b_proj": "indexer.attn_q_b",
    "self_attn.compressor.indexer.scorer.weights_proj": "indexer.proj",
    "mlp.gate.tid2eid": "ffn_gate_tid2eid.weight",
    **{f"self_attn.compressor.{part}": f"attn_compressor_{name}" for part, name in POOLING.items()},
    **{f"self_attn.compressor.indexer.{part}": f"indexer_compressor_{name}" for part, name in POOLING.items()},
    **{f"{place}_hc.{part}": f"hc_{place}_{part}.weight" for place in ("attn", "ffn") for part in MIXING},
    **{f"hc_head.hc_{part}": f"output_hc_{part}.weight" for part in MIXING},
}

EXPERTS = 6
# Under DeepSeek's names. The last ratio is that of a layer which predicts a further token.
PUBLISHED = {"compress_ratios": [0, 4, 128, 0], "num_hash_layers": 1, "qk_rope_head_dim": 16, "rope_theta": 300.0}
YARN = rotary("yarn", factor=8.0, original_max_position_embeddings=64)


def draw(name, shape, random):
    if name.endswith("tid2eid"):
        return np.argsort(random.random((shape[0], EXPERTS)))[:, : shape[1]]
    if name.endswith("weights_proj.weight"):  # small scores, whose ties the margin then covers on a GPU too
        return random.normal(0, 0.2 / shape[1] ** 0.5, shape)
    return random.uniform(0.5, 1.5, shape) if name.endswith(("scale", "sinks")) else None


def export(model):
    config = model.config
    own = {
        "feed_forward_length": None,
        "expert_gating_func": 4,
        "hash_layer_count": PUBLISHED["num_hash_layers"],
        "nextn_predict_layers": 1,
        "swiglu_clamp_exp": [config.swiglu_limit] * config.num_hidden_layers,
        "attention.sliding_window": config.sliding_window,
        "attention.q_lora_rank": config.q_lora_rank,
        "attention.output_group_count": config.o_groups,
        "attention.output_lora_rank": config.o_lora_rank,
        "attention.compress_ratios": PUBLISHED["compress_ratios"],
        "attention.compress_rope_freq_base": config.compress_rope_theta,
        "hyper_connection.count": config.hc_mult,
        "hyper_connection.sinkhorn_iterations": config.hc_sinkhorn_iters,
        "hyper_connection.epsilon": config.hc_eps,
        "rope.dimension_count": config.qk_rope_head_dim,
        "rope.freq_base": config.rope_theta,
        "rope.scaling.type": "yarn",
        "rope.scaling.factor": YARN["factor"],
        "rope.scaling.original_context_length": YARN["original_max_position_embeddings"],
    }
    values = usual_settings(config) | routing_settings(config) | indexer_settings(config) | own
    return settings("deepseek4", values), renamed(model, NAMES)


def republish(folder):
    """transformers restores most of DeepSeek's names for tensors, and none of those for settings."""
    names = {"model.": "", "embed_tokens": "embed", "hc_head.hc_": "hc_head_", ".attn.norm.": ".attn.kv_norm."}
    weights = load_file(folder / "model.safetensors")
    for saved, published in names.items():
        weights = {name.replace(saved, published): values.clone() for name, values in weights.items()}
    save_file(weights, folder / "model.safetensors")

    config = json.loads((folder / "config.json").read_text())
    for key in ("layer_types", "mlp_layer_types", "compress_rates", "rope_parameters", "partial_rotary_factor"):
        del config[key]
    scaling = {"type": "yarn"} | {key: value for key, value in YARN.items() if not key.startswith("rope_")}
    (folder / "config.json").write_text(json.dumps(config | PUBLISHED | {"rope_scaling": scaling}))


SETTINGS = PUBLISHED | {
    "num_hidden_layers": 3,
    "intermediate_size": ...,
    "num_key_value_heads": 1,
    "head_dim": 48,
    "q_lora_rank": 32,
    "o_groups": 2,
    "o_lora_rank": 48,
    "sliding_window": 21,
    "index_topk": 12,
    "index_n_heads": 8,
    "index_head_dim": 32,
    "rope_parameters": YARN,
    "compress_rope_theta": 900.0,
    "hc_sinkhorn_iters": 3,
    "hc_eps": 0.01,
    "swiglu_limit": 1.25,
    "moe_intermediate_size": 32,
    "n_routed_experts": EXPERTS,
    "num_experts_per_tok": 2,
}
RECIPES = {
    "deepseek_v4": Recipe(
        "deepseek_v4", SETTINGS, "the deepseek4 architecture", export=export, draw=draw, republish=republish
    )
}
