"""GLM-4.5 to 4.7."""

from bench.gguf_file import settings
from model.recipe import Recipe, renamed, rotary, usual_settings


def export(model):
    config = model.config
    own = {
        "rope.dimension_count": config.head_dim // 2,
        "expert_shared_count": config.n_shared_experts,
        "leading_dense_block_count": config.first_k_dense_replace,
        "expert_gating_func": 2,
        "expert_weights_scale": config.routed_scaling_factor,
        "expert_weights_norm": config.norm_topk_prob,
        "block_count": config.num_hidden_layers + 1,
        "nextn_predict_layers": 1,
    }
    weights = renamed(model, {"post_attention_layernorm": "post_attention_norm"})
    # As published, one more layer predicts a further token. Nothing here runs it.
    last, predictor = f"blk.{config.num_hidden_layers - 1}.", f"blk.{config.num_hidden_layers}."
    weights |= {name.replace(last, predictor): values for name, values in weights.items() if name.startswith(last)}
    norm = weights["output_norm.weight"]
    weights |= {f"{predictor}nextn.{name}.weight": norm for name in ("enorm", "hnorm")}
    weights[f"{predictor}nextn.eh_proj.weight"] = norm.new_zeros(len(norm), 2 * len(norm))
    return settings("glm4moe", usual_settings(config) | own), weights


SETTINGS = {
    "num_hidden_layers": 3,
    "head_dim": 32,
    "attention_bias": True,
    "use_qk_norm": True,
    "moe_intermediate_size": 48,
    "n_routed_experts": 8,
    "num_experts_per_tok": 2,
    "routed_scaling_factor": 1.5,
    "rope_parameters": rotary("default", partial_rotary_factor=0.5),
}
RECIPES = {"glm4_moe": Recipe("glm4_moe", SETTINGS, export=export)}
