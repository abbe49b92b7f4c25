"""What the recipes of families with recurrent blocks share."""

import json

import numpy as np


def draw(name, shape, random):
    """Heads that remember for anything from two tokens to hundreds, so that a state lost between steps shows."""
    if name.endswith("A_log"):
        return random.permutation(np.linspace(-4, 0, shape[0]))
    if name.endswith("dt_bias"):
        return random.uniform(-2, 0, shape)
    if name.endswith(".D"):
        return random.uniform(0.2, 1, shape)
    return None


def scan_names(module):
    own = {"conv1d": "ssm_conv1d", "dt_bias": "ssm_dt.bias", "A_log": "ssm_a", "D": "ssm_d", "norm": "ssm_norm"}
    return {f"{module}.{name}": role for name, role in (own | {"in_proj": "ssm_in", "out_proj": "ssm_out"}).items()}


def scan_settings(heads, groups, key_size, value_size, taps):
    values = {"time_step_rank": heads, "group_count": groups, "state_size": key_size, "conv_kernel": taps}
    return {f"ssm.{key}": value for key, value in (values | {"inner_size": heads * value_size}).items()}


def attention_layers(config):
    heads = [config.num_key_value_heads if kind == "full_attention" else 0 for kind in config.layer_types]
    return {"attention.head_count_kv": heads}


def change(weights, endings, function):
    weights.update({name: function(values) for name, values in weights.items() if name.endswith(endings)})


def convert_scans(weights):
    change(weights, "ssm_a", lambda values: -values.exp())
    change(weights, "ssm_conv1d.weight", lambda values: values[:, 0])


def convert_mamba(weights, groups):
    convert_scans(weights)
    change(weights, ("ssm_a", "ssm_d"), lambda values: values[:, None])
    change(weights, "ssm_norm.weight", lambda values: values.reshape(groups, -1))


def rewrite_config(folder, rewrite):
    path = folder / "config.json"
    path.write_text(json.dumps(rewrite(json.loads(path.read_text()))))
