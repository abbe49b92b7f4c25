"""LFM2-MoE."""

from bench.gguf_file import settings
from model.families import recurrence
from model.recipe import Recipe, renamed, usual_settings

NAMES = {
    "embedding_norm": "token_embd_norm",
    "operator_norm": "attn_norm",
    "ffn_norm": "ffn_norm",
    "self_attn.out_proj": "attn_output",
    "self_attn.q_layernorm": "attn_q_norm",
    "self_attn.k_layernorm": "attn_k_norm",
    **{f"conv.{part}": f"shortconv.{part}" for part in ("in_proj", "conv", "out_proj")},
    "feed_forward.w1": "ffn_gate",
    "feed_forward.w3": "ffn_up",
    "feed_forward.w2": "ffn_down",
    "feed_forward.gate": "ffn_gate_inp",
    "feed_forward.expert_bias": "exp_probs_b.bias",
    "feed_forward.experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "feed_forward.experts.down_proj": "ffn_down_exps.weight",
}


def export(model):
    config = model.config
    own = {
        "shortconv.l_cache": config.conv_L_cache,
        "leading_dense_block_count": config.num_dense_layers,
        "expert_gating_func": 2,
    }
    weights = renamed(model, NAMES)
    recurrence.change(weights, "shortconv.conv.weight", lambda values: values[:, 0])
    return settings("lfm2moe", usual_settings(config) | recurrence.attention_layers(config) | own), weights


def republish(folder):
    """A config may leave the tie to its default."""
    recurrence.rewrite_config(folder, lambda config: config | {"tie_word_embeddings": None})


SETTINGS = {
    "num_hidden_layers": 3,
    "layer_types": ["conv", "full_attention", "conv"],
    "num_dense_layers": 1,
    "moe_intermediate_size": 48,
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "rms_norm_eps": ...,
    "norm_eps": 0.02,
    "tie_word_embeddings": True,
}
RECIPES = {"lfm2_moe": Recipe("lfm2_moe", SETTINGS, export=export, republish=republish)}
