"""Gemma 4's text model, with experts."""

import torch

from bench.gguf_file import settings
from model.recipe import Recipe, renamed, rotary

NAMES = {
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "pre_feedforward_layernorm_2": "pre_ffw_norm_2",
    **{f"post_feedforward_layernorm{end}": f"post_ffw_norm{end}" for end in ("", "_1", "_2")},
    "layer_scalar": "layer_output_scale.weight",
    "router.proj": "ffn_gate_inp",
    "router.scale": "ffn_gate_inp.scale",
    "router.per_expert_scale": "ffn_down_exps.scale",
    "experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "experts.down_proj": "ffn_down_exps.weight",
}
LOCAL_HEAD, GLOBAL_HEAD = 32, 64


def export(model):
    config = model.config
    local = [kind == "sliding_attention" for kind in config.layer_types]
    values = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "embedding_length_per_layer_input": 0,
        "feed_forward_length": config.intermediate_size,
        "expert_count": config.num_experts,
        "expert_used_count": config.top_k_experts,
        "expert_feed_forward_length": config.moe_intermediate_size,
        "final_logit_softcapping": config.final_logit_softcapping,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": [2 if is_local else 1 for is_local in local],
        "attention.layer_norm_rms_epsilon": config.rms_norm_eps,
        "attention.shared_kv_layers": 0,
        "attention.sliding_window": config.sliding_window,
        "attention.sliding_window_pattern": local,
    }
    for end, kind, size in (("", "full_attention", GLOBAL_HEAD), ("_swa", "sliding_attention", LOCAL_HEAD)):
        values[f"rope.freq_base{end}"] = config.rope_parameters[kind]["rope_theta"]
        values |= {
            key + end: size for key in ("attention.key_length", "attention.value_length", "rope.dimension_count")
        }
    weights = renamed(model, NAMES, split_experts=False)
    weights["rope_freqs.weight"] = torch.where(torch.arange(GLOBAL_HEAD // 2) < GLOBAL_HEAD // 8, 1.0, 1e30)
    return settings("gemma4", values), weights


def draw(name, shape, random):
    if name.endswith(("q_norm.weight", "k_norm.weight")):
        return random.uniform(0.3, 0.6, shape)  # scores are not divided by the root of the head size
    if name.endswith("router.scale"):
        return random.uniform(4, 12, shape)
    return random.uniform(0.5, 1.5, shape) if name.endswith(("layer_scalar", "per_expert_scale")) else None


SETTINGS = {
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": 24,
    "head_dim": LOCAL_HEAD,
    "global_head_dim": GLOBAL_HEAD,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,
    "hidden_size_per_layer_input": 0,
    "enable_moe_block": True,
    "num_experts": 6,
    "top_k_experts": 2,
    "moe_intermediate_size": 48,
    "final_logit_softcapping": 5.0,
    "tie_word_embeddings": True,
    "rope_parameters": {
        "sliding_attention": rotary("default", rope_theta=100.0),
        "full_attention": rotary("proportional", partial_rotary_factor=0.25),
    },
}
RECIPES = {"gemma4": Recipe("gemma4_text", SETTINGS, export=export, draw=draw)}
