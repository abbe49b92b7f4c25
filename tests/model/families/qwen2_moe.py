"""Qwen2-MoE."""

from bench.gguf_file import settings
from model.recipe import Recipe, renamed, usual_settings


def export(model):
    own = {"expert_shared_feed_forward_length": model.config.shared_expert_intermediate_size}
    return settings("qwen2moe", usual_settings(model.config) | own), renamed(model)


SETTINGS = {
    "moe_intermediate_size": 48,
    "shared_expert_intermediate_size": 80,
    "num_experts": 6,
    "num_experts_per_tok": 2,
}
RECIPES = {"qwen2_moe": Recipe("qwen2_moe", SETTINGS, export=export)}
