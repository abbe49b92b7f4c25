"""Nemotron-H."""

from bench.gguf_file import settings
from model.families import recurrence
from model.recipe import Recipe, renamed, usual_settings

NAMES = {
    **recurrence.scan_names("mixer"),
    **{f"mixer.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mixer.{part}_proj": f"ffn_{part}" for part in ("up", "down")},
    **{f"mixer.experts.{part}_proj": f"ffn_{part}_exps.weight" for part in ("up", "down")},
    **{f"mixer.shared_experts.{part}_proj": f"ffn_{part}_shexp" for part in ("up", "down")},
    "embeddings": "token_embd",
    "norm_f": "output_norm",
    "norm": "attn_norm",
    "mixer.o_proj": "attn_output",
    "mixer.gate": "ffn_gate_inp",
    "mixer.gate.e_score_correction_bias": "exp_probs_b.bias",
    "mixer.fc1_latent_proj": "ffn_latent_down",
    "mixer.fc2_latent_proj": "ffn_latent_up",
}


def export(model):
    config = model.config
    weights = renamed(model, NAMES)
    recurrence.convert_mamba(weights, config.n_groups)
    values = usual_settings(config) | recurrence.attention_layers(config)
    values |= recurrence.scan_settings(
        config.mamba_num_heads, config.n_groups, config.ssm_state_size, config.mamba_head_dim, config.conv_kernel
    )
    widths = {"mlp": config.intermediate_size, "moe": config.moe_intermediate_size}
    values["feed_forward_length"] = [widths.get(kind, 0) for kind in config.layer_types]
    values["rope.scaling.finetuned"] = False
    if "moe" not in config.layer_types:
        return settings("nemotron_h", {key: values[key] for key in values if "expert" not in key}), weights
    values |= {
        "expert_shared_feed_forward_length": config.moe_shared_expert_intermediate_size,
        "expert_shared_count": config.n_shared_experts,
        "expert_weights_norm": config.norm_topk_prob,
        "expert_weights_scale": config.routed_scaling_factor,
        "expert_group_count": config.n_group,
        "expert_group_used_count": config.topk_group,
        "moe_latent_size": config.moe_latent_size,
    }
    return settings("nemotron_h_moe", values), weights


def recipe(pattern, **own):
    def republish(folder):
        spelled = {
            "layers_block_type": None,
            "hybrid_override_pattern": pattern,
            "time_step_limit": [0.0, float("inf")],
        }
        recurrence.rewrite_config(folder, lambda config: config | spelled)

    shared = {
        "hybrid_override_pattern": pattern,
        "num_hidden_layers": ...,
        "rope_parameters": ...,
        "rms_norm_eps": ...,
        "layer_norm_epsilon": 0.02,
        "head_dim": 32,
        "mamba_num_heads": 6,
        "mamba_head_dim": 16,
        "n_groups": 2,
        "ssm_state_size": 32,
        "chunk_size": 32,
        "moe_intermediate_size": 48,
        "moe_shared_expert_intermediate_size": 80,
        "n_routed_experts": 6,
        "routed_scaling_factor": 1.5,
    }
    return Recipe("nemotron_h", shared | own, export=export, draw=recurrence.draw, republish=republish)


RECIPES = {
    "nemotron_h_dense": recipe("M-*-M"),
    "nemotron_h": recipe("M*EME"),
    "nemotron_h_latent": recipe("ME*E", moe_latent_size=32),
}
