"""Tiny random models of every family, saved by transformers and as GGUF. They are the same on every run.

To keep them for a closer look:  PYTHONPATH=.:tests python -m model.tiny_models FOLDER [NAME...]
"""

import argparse
import copy
import functools
import importlib
import json
import math
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers
from gguf import GGMLQuantizationType as TensorType

from bench.byte_alphabet import byte_alphabet
from bench.gguf_export import encode, model_metadata, model_tensors, named_weights, stays_float, tokenizer_metadata
from bench.gguf_file import Metadata, Tensor, write_gguf
from bench.random_blocks import FACTORS, random_blocks
from model import reference
from model.recipe import Recipe, rotary

transformers.logging.disable_progress_bar()

MERGES = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("i", "n"), ("e", "r"), ("Ġ", "a"), ("o", "n"), ("Ġ", "Ġ")]
START, END, TURN = "<|start|>", "<|end|>", "<|turn|>"
VOCABULARY = [*byte_alphabet(), *(left + right for left, right in MERGES), START, END, TURN]  # 267: fills no tile
CHAT_TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message.role }}\n{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)

# Embeddings this small leave the norms' epsilon a visible part in the answer.
EMBEDDING_SPREAD = 0.25
COMMON = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 64,
    "intermediate_size": 112,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 0.02,
    "rope_parameters": {"rope_type": "default", "rope_theta": 300.0},
    "tie_word_embeddings": False,
    "bos_token_id": VOCABULARY.index(START),
    "eos_token_id": VOCABULARY.index(END),
    "pad_token_id": None,
}


GRANITE_MOE = Recipe(
    "granitemoe",
    {
        "intermediate_size": 48,
        "num_local_experts": 8,
        "num_experts_per_tok": 3,
        "tie_word_embeddings": True,
        "attention_multiplier": 0.17,
        "embedding_multiplier": 2.5,
        "residual_multiplier": 0.6,
        "logits_scaling": 1.5,
    },
)
QWEN3_MOE = Recipe(
    "qwen3_moe",
    {"head_dim": 32, "moe_intermediate_size": 48, "num_experts": 8, "num_experts_per_tok": 2, "norm_topk_prob": True},
)
MIXTRAL = Recipe("mixtral", {"intermediate_size": 80, "num_local_experts": 4, "num_experts_per_tok": 2})
OLMOE = Recipe("olmoe", {"intermediate_size": 32, "num_key_value_heads": 4, "num_experts": 6, "num_experts_per_tok": 3})
LLAMA = Recipe("llama", {})

RECIPES = {
    "granite_moe": GRANITE_MOE,
    "qwen3_moe": QWEN3_MOE,
    "qwen3_moe_unnormalised": QWEN3_MOE.varied("router weights that do not add up to 1", norm_topk_prob=False),
    "qwen3_moe_dense_layers": QWEN3_MOE.varied(
        "dense layers among routed ones", num_hidden_layers=4, decoder_sparse_step=2, mlp_only_layers=[3]
    ),
    "mixtral": MIXTRAL,
    "mixtral_window": MIXTRAL.varied("a sliding window", sliding_window=21),
    "olmoe": OLMOE,
    "olmoe_clipped": OLMOE.varied("clip_qkv", clip_qkv=1.25, num_key_value_heads=2),
    "llama": LLAMA.varied(hidden_size=96, num_attention_heads=6, num_key_value_heads=1),
    "llama_tied_bias": LLAMA.varied(tie_word_embeddings=True, attention_bias=True),
    "llama_linear": LLAMA.varied(head_dim=48, rope_parameters=rotary("linear", factor=4.0)),
    "llama_llama3": LLAMA.varied(
        head_dim=64,
        rope_parameters=rotary(
            "llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=64
        ),
    ),
    "llama_yarn": LLAMA.varied(
        head_dim=32, rope_parameters=rotary("yarn", factor=4.0, original_max_position_embeddings=128)
    ),
    "qwen3": Recipe("qwen3", {"head_dim": 128, "tie_word_embeddings": True}),
}
for module in sorted((Path(__file__).parent / "families").glob("*.py")):
    RECIPES |= getattr(importlib.import_module(f"model.families.{module.stem}"), "RECIPES", {})


@functools.cache
def tokenizer() -> Any:
    core = tokenizers.Tokenizer(tokenizers.models.BPE({token: i for i, token in enumerate(VOCABULARY)}, MERGES))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens([START, END, TURN])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token=START, eos_token=END, chat_template=CHAT_TEMPLATE
    )


def random_weights(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Every matrix keeps its input's size, so that each block weighs in the answer and attention is not flat."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    if "norm" in name:
        return random.uniform(0.5, 1.5, shape)
    if name.endswith("bias"):
        spread = 0.3
    elif name.endswith(("token_embd.weight", "embed_tokens.weight", "embeddings.weight")):
        spread = EMBEDDING_SPREAD
    else:
        spread = shape[-1] ** -0.5
    return spread * random.standard_normal(shape, np.float32)


def config_of(recipe: Recipe) -> Any:
    settings = {name: value for name, value in (COMMON | recipe.settings).items() if value is not ...}
    return transformers.AutoConfig.for_model(recipe.model_type, **copy.deepcopy(settings))


def outline_of(recipe: Recipe) -> Any:
    """The recipe's model without values."""
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config_of(recipe))


def random_tensors(outline: Any, type_of: Callable[[str], TensorType]) -> list[Tensor]:
    """For a model that transformers need not run: each matrix is drawn in the type that its GGUF name is given."""
    random = np.random.default_rng(0)
    tensors = []
    for name, values in named_weights(outline).items():
        shape = tuple(values.shape)
        kind = TensorType.F32 if stays_float(name, values) else type_of(name)
        if kind in FACTORS:
            stored = random_blocks(random, shape, kind, 1 if "token_embd" in name else 1 / math.sqrt(shape[-1]))
        else:
            stored = encode(torch.from_numpy(random_weights(name, shape)), kind)
        tensors.append(Tensor(name, shape, kind, stored.copy))
    return tensors


def build(recipe: Recipe) -> Any:
    """The recipe's model in float32. A tensor's values depend on its name and shape alone."""
    config = config_of(recipe)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32, attn_implementation="eager")
    for name, values in (model.state_dict() if recipe.export else named_weights(model)).items():
        shape = tuple(values.shape)
        drawn = recipe.draw(name, shape, np.random.default_rng(zlib.crc32(name.encode()))) if recipe.draw else None
        if name != "lm_head.weight" or not config.tie_word_embeddings:
            values.copy_(torch.as_tensor(random_weights(name, shape) if drawn is None else drawn))
    model.recipe = recipe
    return model.eval().requires_grad_(False)


def save_folder(model: Any, folder: Path, **options: Any) -> Path:
    model.save_pretrained(folder, **options)
    tokenizer().save_pretrained(folder)
    if hasattr(model, "recipe") and model.recipe.republish:
        model.recipe.republish(folder)
    return folder


def exported_tensor(name: str, values: torch.Tensor) -> Tensor:
    kind = TensorType.F32 if values.is_floating_point() else TensorType.I32
    stored = (values.float() if values.is_floating_point() else values.int()).numpy()
    return Tensor(name, tuple(values.shape), kind, stored.copy)


def metadata(model: Any) -> Metadata:
    return model_metadata(model.config) | tokenizer_metadata(tokenizer())


def save_gguf(model: Any, path: Path) -> Path:
    if hasattr(model, "recipe") and model.recipe.export:
        settings, weights = model.recipe.export(model)
        tensors = [exported_tensor(name, values) for name, values in weights.items()]
        return write_gguf(path, settings | tokenizer_metadata(tokenizer()), tensors)[0]
    return write_gguf(path, metadata(model), model_tensors(model))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes NAME/, NAME.gguf and the answers, NAME.json, for each model.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=f"all by default: {', '.join(RECIPES)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(RECIPES):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    for name in arguments.names or RECIPES:
        model = build(RECIPES[name])
        save_folder(model, arguments.folder / name)
        save_gguf(model, arguments.folder / f"{name}.gguf")
        tokens = reference.decisive_tokens(model)
        answers = {"tokens": tokens, "logprobs": reference.logprobs(model, tokens).tolist()}
        (arguments.folder / f"{name}.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main()
