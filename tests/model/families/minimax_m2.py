"""MiniMax-M2."""

from bench.gguf_file import settings
from model.recipe import Recipe, renamed, rotary, usual_settings


def export(model):
    config = model.config
    own = {
        "rope.dimension_count": config.head_dim // 2,
        "expert_gating_func": 2,
        "expert_feed_forward_length": config.intermediate_size,
    }
    weights = renamed(model, {"mlp.e_score_correction_bias": "exp_probs_b.bias"})
    return settings("minimax-m2", usual_settings(config) | own), weights


SETTINGS = {
    "intermediate_size": 48,
    "head_dim": 32,
    "num_local_experts": 8,
    "num_experts_per_tok": 3,
    "rope_parameters": rotary("default", partial_rotary_factor=0.5),
}
RECIPES = {"minimax_m2": Recipe("minimax_m2", SETTINGS, export=export)}
