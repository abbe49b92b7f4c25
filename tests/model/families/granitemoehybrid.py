"""Granite 4."""

from bench.gguf_export import neighbour_order
from bench.gguf_file import settings
from model.families import recurrence
from model.recipe import Recipe, renamed, usual_settings

NAMES = {
    **recurrence.scan_names("mamba"),
    "block_sparse_moe.router": "ffn_gate_inp",
    "block_sparse_moe.experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "block_sparse_moe.experts.down_proj": "ffn_down_exps.weight",
}


def export(model):
    config = model.config
    suffix = "_shexp" if config.num_local_experts else ""
    shared = {"shared_mlp.input_linear": f"ffn_up{suffix}", "shared_mlp.output_linear": f"ffn_down{suffix}"}
    weights = renamed(model, NAMES | shared)
    for name in [name for name in weights if name.endswith(f"ffn_up{suffix}.weight")]:
        weights[name.replace("ffn_up", "ffn_gate")], weights[name] = weights[name].chunk(2)
    recurrence.convert_mamba(weights, config.mamba_n_groups)
    size = config.hidden_size // config.num_attention_heads
    recurrence.change(weights, ("attn_q.weight", "attn_k.weight"), lambda rows: rows[neighbour_order(len(rows), size)])
    own = recurrence.scan_settings(
        config.mamba_n_heads, config.mamba_n_groups, config.mamba_d_state, config.mamba_d_head, config.mamba_d_conv
    )
    own |= {
        "expert_shared_feed_forward_length": config.shared_intermediate_size,
        "attention.scale": config.attention_multiplier,
        "embedding_scale": config.embedding_multiplier,
        "residual_scale": config.residual_multiplier,
        "logit_scale": config.logits_scaling,
        "rope.dimension_count": size,
        "rope.scaling.finetuned": config.position_embedding_type == "rope",
    }
    return settings("granitehybrid", usual_settings(config) | recurrence.attention_layers(config) | own), weights


def republish(folder):
    names = {"linear_attention": "mamba", "full_attention": "attention"}
    recurrence.rewrite_config(
        folder, lambda config: config | {"layer_types": [names[kind] for kind in config["layer_types"]]}
    )


SETTINGS = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "position_embedding_type": "nope",
    "mamba_n_heads": 4,
    "mamba_d_state": 16,
    "mamba_chunk_size": 32,
    "intermediate_size": 48,
    "shared_intermediate_size": 80,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "tie_word_embeddings": True,
    "attention_multiplier": 0.17,
    "embedding_multiplier": 2.5,
    "residual_multiplier": 0.6,
    "logits_scaling": 1.5,
}
GRANITE = Recipe("granitemoehybrid", SETTINGS, export=export, draw=recurrence.draw, republish=republish, margin=0.02)
RECIPES = {
    "granite_hybrid_dense": GRANITE.varied(
        num_local_experts=0, num_experts_per_tok=0, intermediate_size=80, position_embedding_type="rope"
    ),
    "granite_hybrid": GRANITE,
}
