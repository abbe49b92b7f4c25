"""gpt-oss."""

from bench.gguf_file import settings
from model.recipe import Recipe, renamed, rotary, usual_settings

NAMES = {
    "post_attention_layernorm": "post_attention_norm",
    "self_attn.sinks": "attn_sinks.weight",
    "mlp.router": "ffn_gate_inp",
    "mlp.experts.gate_up_proj_bias": "ffn_gate_up_exps.bias",
    "mlp.experts.down_proj_bias": "ffn_down_exps.bias",
}


def export(model):
    weights = {}
    for name, stored in renamed(model, NAMES, split_experts=False).items():
        values = stored.transpose(1, 2) if name.endswith("exps.weight") else stored
        if "gate_up" in name:
            weights[name.replace("gate_up", "gate")] = values[:, 0::2]
            weights[name.replace("gate_up", "up")] = values[:, 1::2]
        else:
            weights[name] = values
    config = model.config
    own = {"attention.sliding_window": config.sliding_window, "expert_feed_forward_length": config.intermediate_size}
    return settings("gpt-oss", usual_settings(config) | own), weights


def draw(name, shape, random):
    """Gates and ups large enough to meet the clamp, and sinks that take a real share."""
    spreads = {"gate_up_proj": 0.5, "down_proj": 0.012, "sinks": 2.0}
    spread = spreads.get(name.split(".")[-1])
    return spread * random.standard_normal(shape) if spread else None


YARN = rotary("yarn", factor=4.0, original_max_position_embeddings=128, truncate=False)
SETTINGS = {
    "intermediate_size": 96,
    "head_dim": 32,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "sliding_window": 24,
    "rope_parameters": YARN,
}
ROUNDED_RAMP = {"rope_parameters": YARN | {"truncate": True}}
RECIPES = {"gpt_oss": Recipe("gpt_oss", SETTINGS, export=export, draw=draw, as_llama_cpp=ROUNDED_RAMP)}
