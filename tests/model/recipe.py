"""What makes a tiny model of one family. A module in families/ lists some as RECIPES, and all tests take them up."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.gguf_file import Metadata

Weights = dict[str, torch.Tensor]


@dataclasses.dataclass(frozen=True)
class Recipe:
    model_type: str
    settings: dict[str, Any]  # over tiny_models.COMMON; `...` removes one of those
    beyond_llama_cpp: str = ""  # what llama.cpp ignores or refuses in this model, if anything
    # From the model to a published GGUF's settings and tensors, where bench/gguf_export lacks the family.
    export: Callable[[Any], tuple[Metadata, Weights]] | None = None
    # From a tensor's name in transformers, its shape and a generator to its values; None for the usual ones.
    draw: Callable[[str, tuple[int, ...], np.random.Generator], Any] | None = None
    # Makes a folder that transformers saved into one as published.
    republish: Callable[[Path], None] | None = None
    # The settings with which transformers computes what llama.cpp makes of the GGUF.
    as_llama_cpp: Mapping[str, Any] | None = None
    margin: float = 0.004  # with `export`: by how much every top-k's last choice leads the first one left out

    def varied(self, beyond_llama_cpp: str = "", **settings: Any) -> "Recipe":
        return dataclasses.replace(self, settings=self.settings | settings, beyond_llama_cpp=beyond_llama_cpp)


def rotary(rope_type: str, **settings: Any) -> dict[str, Any]:
    return {"rope_type": rope_type, "rope_theta": 300.0, **settings}


USUAL_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate": "ffn_gate_inp",
    "mlp.gate.e_score_correction_bias": "exp_probs_b.bias",
    "mlp.shared_expert_gate": "ffn_gate_inp_shexp",
    "mlp.experts.gate_up_proj": "ffn_gate_up_exps.weight",
    "mlp.experts.down_proj": "ffn_down_exps.weight",
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
    **{f"mlp.shared_expert{s}.{part}_proj": f"ffn_{part}_shexp" for part in ("gate", "up", "down") for s in ("", "s")},
}


def renamed(model: Any, names: Mapping[str, str] | None = None, split_experts: bool = True) -> Weights:
    """The model's tensors under GGUF's names. `names` maps a tensor or a module, without its layer, to GGUF's."""
    table = USUAL_NAMES | dict(names or {})
    weights = {}
    for name, values in model.state_dict().items():
        path = name.split(".")[0 if name.startswith("lm_head") else 1 :]
        layer, path = (f"blk.{path[1]}.", path[2:]) if path[0] == "layers" else ("", path)
        role = table.get(".".join(path)) or f"{table['.'.join(path[:-1])]}.{path[-1]}"
        if role == "ffn_gate_up_exps.weight" and split_experts:
            weights[f"{layer}ffn_gate_exps.weight"], weights[f"{layer}ffn_up_exps.weight"] = values.chunk(2, dim=1)
        elif role == "ffn_gate_inp_shexp.weight":
            weights[layer + role] = values[0]
        elif role != "output.weight" or not model.config.tie_word_embeddings:
            weights[layer + role] = values
    return weights


def usual_settings(config: Any) -> dict[str, Any]:
    """The GGUF keys that nearly all families have, without the architecture's name."""

    def optional(*names: str) -> Any:
        return next((value for name in names if (value := getattr(config, name, None)) is not None), None)

    rope = optional("rope_parameters") or {}
    values = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": optional("intermediate_size"),
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": optional("num_key_value_heads"),
        "attention.key_length": optional("head_dim"),
        "attention.value_length": optional("head_dim"),
        "attention.layer_norm_rms_epsilon": optional("rms_norm_eps", "norm_eps", "layer_norm_epsilon"),
        "rope.freq_base": rope.get("rope_theta"),
        "expert_count": optional("num_local_experts", "num_experts", "n_routed_experts"),
        "expert_used_count": optional("num_experts_per_tok"),
        "expert_feed_forward_length": optional("moe_intermediate_size"),
    }
    if rope.get("rope_type") == "yarn":
        values["rope.scaling.type"] = "yarn"
        values["rope.scaling.factor"] = float(rope["factor"])
        values["rope.scaling.original_context_length"] = rope["original_max_position_embeddings"]
    return values
