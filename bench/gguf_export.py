"""Describes a transformers model as a GGUF, with the names, layouts and metadata of published files."""

import json
import math
from functools import partial
from typing import Any

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

from bench.gguf_file import Metadata, Tensor, settings

ARCHITECTURES = {
    "granitemoe": "granitemoe",
    "llama": "llama",
    "mixtral": "llama",
    "olmoe": "olmoe",
    "qwen3": "qwen3",
    "qwen3_moe": "qwen3moe",
}
# These turn neighbouring values of a head, where transformers turns value i with value i + head size / 2.
NEIGHBOUR_PAIRED = {"granitemoe", "llama"}

MODULE_NAMES = {
    "embed_tokens": "token_embd",
    "norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "q_proj": "attn_q",
    "k_proj": "attn_k",
    "v_proj": "attn_v",
    "o_proj": "attn_output",
    "q_norm": "attn_q_norm",
    "k_norm": "attn_k_norm",
    "post_attention_layernorm": "ffn_norm",
    "gate_proj": "ffn_gate",
    "up_proj": "ffn_up",
    "down_proj": "ffn_down",
    "gate": "ffn_gate_inp",
    "router": "ffn_gate_inp",
    "layer": "ffn_gate_inp",
}
# Granite's stacked experts, before transformers gave them the other families' names.
OLDER_EXPERT_NAMES = {"input_linear": "gate_up_proj", "output_linear": "down_proj"}


def named_weights(model: Any) -> dict[str, torch.Tensor]:
    """Views of the model's parameters under their GGUF names. A head tied to the embedding is left out."""
    weights = {}
    for name, parameter in model.named_parameters():
        path = name.split(".")
        layer = f"blk.{path[2]}." if path[1] == "layers" else ""
        module, leaf = path[-2], OLDER_EXPERT_NAMES.get(path[-2], path[-1])
        values = parameter.detach()
        if leaf == "gate_up_proj":
            weights[f"{layer}ffn_gate_exps.weight"], weights[f"{layer}ffn_up_exps.weight"] = values.chunk(2, dim=1)
        elif leaf == "down_proj":
            weights[f"{layer}ffn_down_exps.weight"] = values
        else:
            weights[f"{layer}{MODULE_NAMES[module]}.{leaf}"] = values
    return weights


def head_size(config: Any) -> int:
    return int(getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads)


def neighbour_order(rows: int, size: int) -> torch.Tensor:
    """The order of rows that puts each rotary pair side by side: 0, size / 2, 1, size / 2 + 1 ... in every head."""
    row = torch.arange(rows)
    within = row % size
    return row - within + within // 2 + within % 2 * (size // 2)


def llama3_divisors(config: Any) -> torch.Tensor:
    """What Llama 3's scaling divides each rotary frequency by. A GGUF holds these in place of the settings."""
    rope, size = config.rope_parameters, head_size(config)
    frequencies = rope["rope_theta"] ** (-torch.arange(0, size, 2, dtype=torch.float64) / size)
    turns = frequencies * rope["original_max_position_embeddings"] / math.tau
    kept = ((turns - rope["low_freq_factor"]) / (rope["high_freq_factor"] - rope["low_freq_factor"])).clamp(0, 1)
    divisors: torch.Tensor = 1 / (kept + (1 - kept) / rope["factor"])
    return divisors.float()


def stays_float(name: str, values: torch.Tensor) -> bool:
    """Published files keep vectors and routers in F32."""
    return values.ndim == 1 or "ffn_gate_inp" in name


def encode(values: torch.Tensor, kind: TensorType) -> NDArray[Any]:
    return gguf.quantize(np.ascontiguousarray(values.float().numpy()), kind)


def model_tensors(model: Any, kind: TensorType = TensorType.F32) -> list[Tensor]:
    weights = named_weights(model)
    if ARCHITECTURES[model.config.model_type] in NEIGHBOUR_PAIRED:
        for name, values in weights.items():
            if name.split(".")[-2] in ("attn_q", "attn_k"):
                weights[name] = values[neighbour_order(len(values), head_size(model.config))]
    if model.config.rope_parameters["rope_type"] == "llama3":
        weights["rope_freqs.weight"] = llama3_divisors(model.config)
    tensors = []
    for name, values in weights.items():
        stored = TensorType.F32 if stays_float(name, values) else kind
        tensors.append(Tensor(name, tuple(values.shape), stored, partial(encode, values, stored)))
    return tensors


def rotary_settings(config: Any) -> Metadata:
    rope = config.rope_parameters
    values = {"rope.dimension_count": head_size(config), "rope.freq_base": float(rope["rope_theta"])}
    if rope["rope_type"] not in ("linear", "yarn"):
        return values
    return values | {
        "rope.scaling.type": rope["rope_type"],
        "rope.scaling.factor": float(rope["factor"]),
        "rope.scaling.original_context_length": rope.get("original_max_position_embeddings"),
    }


def model_metadata(config: Any) -> Metadata:
    def optional(name: str) -> Any:
        return getattr(config, name, None)

    def real(name: str) -> float | None:
        return None if optional(name) is None else float(optional(name))

    # Files for Qwen3-MoE and OLMoE leave the router's rule to the architecture, unless it is not the usual one.
    usual_rule = optional("norm_topk_prob") == (config.model_type == "qwen3_moe")
    values = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "vocab_size": config.vocab_size,
        "attention.head_count": config.num_attention_heads,
        "attention.head_count_kv": config.num_key_value_heads,
        "attention.key_length": optional("head_dim"),
        "attention.value_length": optional("head_dim"),
        "attention.layer_norm_rms_epsilon": real("rms_norm_eps"),
        "attention.sliding_window": optional("sliding_window"),
        "attention.clamp_kqv": real("clip_qkv"),
        "attention.scale": real("attention_multiplier"),
        "embedding_scale": real("embedding_multiplier"),
        "residual_scale": real("residual_multiplier"),
        "logit_scale": real("logits_scaling"),
        "expert_count": optional("num_local_experts") or optional("num_experts"),
        "expert_used_count": optional("num_experts_per_tok"),
        "expert_feed_forward_length": optional("moe_intermediate_size"),
        "expert_weights_norm": None if usual_rule else optional("norm_topk_prob"),
    }
    return settings(ARCHITECTURES[config.model_type], values | rotary_settings(config))


def tokenizer_metadata(tokenizer: Any) -> Metadata:
    """For a byte-level BPE tokenizer that splits text as GPT-2's does and adds no start token."""
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    ids = range(len(tokenizer))
    control = {index for index, token in tokenizer.added_tokens_decoder.items() if token.special}
    return {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.tokens": tokenizer.convert_ids_to_tokens(list(ids)),
        "tokenizer.ggml.token_type": [gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in ids],
        "tokenizer.ggml.merges": [f"{left} {right}" for left, right in merges],
        "tokenizer.ggml.bos_token_id": tokenizer.bos_token_id,
        "tokenizer.ggml.eos_token_id": tokenizer.eos_token_id,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": tokenizer.chat_template,
    }
