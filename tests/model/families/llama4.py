"""Llama 4's text model."""

from bench.gguf_file import settings
from model.recipe import USUAL_NAMES, Recipe, renamed, usual_settings

NAMES = {name.replace("mlp.", "feed_forward."): role for name, role in USUAL_NAMES.items()}
NAMES["feed_forward.router"] = "ffn_gate_inp"


def export(model):
    weights = {}
    for name, stored in renamed(model, NAMES, split_experts=False).items():
        values = stored.transpose(1, 2) if name.endswith("exps.weight") else stored
        if "gate_up" in name:
            weights[name.replace("gate_up", "gate")], weights[name.replace("gate_up", "up")] = values.chunk(2, dim=1)
        else:
            weights[name] = values
    config = model.config
    own = {
        "feed_forward_length": config.intermediate_size_mlp,
        "expert_feed_forward_length": config.intermediate_size,
        "interleave_moe_layer_step": config.interleave_moe_layer_step,
        # Published files leave these three at the values that llama.cpp takes whatever a file says.
        "attention.sliding_window": config.attention_chunk_size,
        "attention.temperature_length": config.floor_scale,
        "attention.temperature_scale": config.attn_scale,
    }
    return settings("llama4", usual_settings(config) | own), weights


SETTINGS = {
    "num_hidden_layers": 4,
    "head_dim": 16,
    "intermediate_size": 48,
    "intermediate_size_mlp": 112,
    "interleave_moe_layer_step": 2,
    "num_local_experts": 4,
    "attention_chunk_size": 40,
    "floor_scale": 32,
    "attn_scale": 0.4,
}
FIXED = {"attention_chunk_size": 8192, "floor_scale": 8192, "attn_scale": 0.1}
RECIPES = {"llama4": Recipe("llama4_text", SETTINGS, export=export, as_llama_cpp=FIXED, margin=0.02)}
