"""Qwen3-Next and Qwen3.5."""

import re

import safetensors.torch
import torch

from bench.gguf_file import settings
from model.families import recurrence
from model.recipe import Recipe, renamed, rotary, usual_settings

PROJECTIONS = {"qkvz": "ssm_in", "ba": "ssm_ba", "qkv": "attn_qkv", "z": "attn_gate", "a": "ssm_alpha", "b": "ssm_beta"}
NAMES = {
    **recurrence.scan_names("linear_attn"),
    **{f"linear_attn.in_proj_{part}": role for part, role in PROJECTIONS.items()},
    "post_attention_layernorm": "post_attention_norm",
}


def draw(name, shape, random):
    if "norm" in name and "linear_attn" not in name:
        return random.uniform(-0.5, 0.5, shape)
    return recurrence.draw(name, shape, random)


def export_either(model):
    config = model.config
    weights = renamed(model, NAMES)
    recurrence.convert_scans(weights)
    weights |= {name: values + 1 for name, values in weights.items() if "norm" in name and "ssm_norm" not in name}
    own = recurrence.scan_settings(
        config.linear_num_value_heads,
        config.linear_num_key_heads,
        config.linear_key_head_dim,
        config.linear_value_head_dim,
        config.linear_conv_kernel_dim,
    )
    own["full_attention_interval"] = config.layer_types.index("full_attention") + 1
    own["rope.dimension_count"] = int(config.head_dim * config.rope_parameters["partial_rotary_factor"])
    own["expert_shared_feed_forward_length"] = getattr(config, "shared_expert_intermediate_size", None)
    return usual_settings(config) | own, weights


def export_qwen3_next(model):
    """The first layer stays as the earliest GGUFs have all of them."""
    config = model.config
    values, weights = export_either(model)
    shared = config.linear_num_value_heads // config.linear_num_key_heads * config.linear_value_head_dim
    for name in [name for name in weights if "ssm_in" in name][1:]:
        groups = weights.pop(name).unflatten(0, (config.linear_num_key_heads, -1))
        *inputs, gates = (
            part.flatten(0, 1) for part in groups.split(2 * [config.linear_key_head_dim] + 2 * [shared], 1)
        )
        weights[name.replace("ssm_in", "attn_qkv")] = torch.cat(inputs)
        weights[name.replace("ssm_in", "attn_gate")] = gates
    return settings("qwen3next", values), weights


def export_qwen3_5(model):
    config = model.config
    values, weights = export_either(model)
    groups, heads = config.linear_num_key_heads, config.linear_num_value_heads
    keys = 2 * groups * config.linear_key_head_dim

    def tiled(rows):
        return rows.unflatten(0, (groups, heads // groups, -1)).transpose(0, 1).flatten(0, 2)

    recurrence.change(weights, ("attn_gate.weight", "alpha.weight", "beta.weight", "ssm_a", "ssm_dt.bias"), tiled)
    recurrence.change(
        weights, ("qkv.weight", "conv1d.weight"), lambda rows: torch.cat([rows[:keys], tiled(rows[keys:])])
    )
    recurrence.change(weights, "ssm_out.weight", lambda rows: tiled(rows.T).T)
    values["rope.dimension_sections"] = [*config.rope_parameters["mrope_section"], 0]
    return settings("qwen35moe" if "moe" in config.model_type else "qwen35", values), weights


def republish_qwen3_next(folder):
    recurrence.rewrite_config(folder, lambda config: config | {"layer_types": None, "full_attention_interval": 3})


def republish_qwen3_5(folder):
    """Inside a multimodal model, with stacked experts, beside tensors that text does not need."""
    path = folder / "model.safetensors"
    if not path.exists():
        return
    saved = safetensors.torch.load_file(path)
    weights = {re.sub(r"^model\.(language_model\.)?", "model.language_model.", name): saved[name] for name in saved}
    for experts in [name.removesuffix("0.up_proj.weight") for name in weights if name.endswith(".0.up_proj.weight")]:
        count = sum(name.startswith(experts) for name in weights) // 3
        gate, up, down = (
            torch.stack([weights.pop(f"{experts}{index}.{part}_proj.weight") for index in range(count)])
            for part in ("gate", "up", "down")
        )
        weights |= {f"{experts}gate_up_proj": torch.cat([gate, up], 1), f"{experts}down_proj": down}
    weights["model.visual.patch_embed.proj.weight"] = torch.ones(4, 3, 2, 2, 2)
    weights["mtp.layers.0.input_layernorm.weight"] = torch.ones(64)
    safetensors.torch.save_file(weights, path, {"format": "pt"})
    recurrence.rewrite_config(
        folder, lambda config: {"model_type": config["model_type"].removesuffix("_text"), "text_config": config}
    )


MIXERS = {
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "linear_attention", "full_attention", "linear_attention"],
    "head_dim": 32,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
}
EXPERTS = {
    "moe_intermediate_size": 32,
    "shared_expert_intermediate_size": 48,
    "num_experts": 6,
    "num_experts_per_tok": 2,
}
SECTIONS = {"rope_parameters": rotary("default", partial_rotary_factor=0.25, mrope_section=[2, 1, 1])}
QWEN3_5 = {"export": export_qwen3_5, "draw": draw, "republish": republish_qwen3_5}
RECIPES = {
    "qwen3_next": Recipe(
        "qwen3_next", MIXERS | EXPERTS, export=export_qwen3_next, draw=draw, republish=republish_qwen3_next
    ),
    "qwen3_5_moe": Recipe("qwen3_5_moe_text", MIXERS | EXPERTS | SECTIONS | {"intermediate_size": ...}, **QWEN3_5),
    "qwen3_5": Recipe(
        "qwen3_5_text",
        MIXERS | SECTIONS | {"num_hidden_layers": 2, "layer_types": MIXERS["layer_types"][1:3]},
        **QWEN3_5,
    ),
}
