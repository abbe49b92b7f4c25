"""DeepSeek-V3's whole shape at Q4_K, as a sparse file: whether anything overflows or outgrows its budget at 671B."""

import math
import time
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from gguf import GGMLQuantizationType as TensorType

from bench.equipment import Equipment
from bench.gguf_file import Tensor, settings, write_sparse_gguf
from bench.gpu_bars import GIB, against
from bench.models import random_contents, scratch_beside
from bench.process import WORK_FOLDER, progress
from bench.report import Result

PUBLISHED_PARAMETERS = 671e9
MEMORY_BYTES = 16 * GIB
MOST_TOKENS = 8  # each reads about 11 GB of experts

LAYERS, DENSE_LAYERS, WIDTH, MLP_WIDTH, VOCABULARY_SIZE = 61, 3, 7168, 18432, 129280
EXPERTS, CHOSEN_EXPERTS, EXPERT_WIDTH = 256, 8, 2048
HEADS, QUERY_RANK, LATENT_RANK, PLAIN_SIZE, ROTARY_SIZE, VALUE_SIZE = 128, 1536, 512, 128, 64, 128
SIZES = {
    "block_count": LAYERS,
    "leading_dense_block_count": DENSE_LAYERS,
    "context_length": 163840,
    "vocab_size": VOCABULARY_SIZE,
    "embedding_length": WIDTH,
    "feed_forward_length": MLP_WIDTH,
    "attention.head_count": HEADS,
    "attention.head_count_kv": 1,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "attention.q_lora_rank": QUERY_RANK,
    "attention.kv_lora_rank": LATENT_RANK,
    "attention.key_length": LATENT_RANK + ROTARY_SIZE,
    "attention.value_length": LATENT_RANK,
    "attention.key_length_mla": PLAIN_SIZE + ROTARY_SIZE,
    "attention.value_length_mla": VALUE_SIZE,
    "rope.dimension_count": ROTARY_SIZE,
    "rope.freq_base": 1e4,
    "rope.scaling.type": "yarn",
    "rope.scaling.factor": 40.0,
    "rope.scaling.original_context_length": 4096,
    "rope.scaling.yarn_log_multiplier": 0.1,
    "expert_count": EXPERTS,
    "expert_used_count": CHOSEN_EXPERTS,
    "expert_shared_count": 1,
    "expert_feed_forward_length": EXPERT_WIDTH,
    "expert_group_count": 8,
    "expert_group_used_count": 4,
    "expert_gating_func": 2,  # sigmoid
    "expert_weights_norm": True,
    "expert_weights_scale": 2.5,
}
Outline = Iterator[tuple[str, tuple[int, ...]]]


def mlp_outline(suffix: str, width: int, *experts: int) -> Outline:
    yield f"ffn_gate{suffix}.weight", (*experts, width, WIDTH)
    yield f"ffn_up{suffix}.weight", (*experts, width, WIDTH)
    yield f"ffn_down{suffix}.weight", (*experts, WIDTH, width)


def layer_outline(layer: int) -> Outline:
    for name, size in (("attn", WIDTH), ("attn_q_a", QUERY_RANK), ("attn_kv_a", LATENT_RANK), ("ffn", WIDTH)):
        yield f"{name}_norm.weight", (size,)
    yield "attn_q_a.weight", (QUERY_RANK, WIDTH)
    yield "attn_q_b.weight", (HEADS * (PLAIN_SIZE + ROTARY_SIZE), QUERY_RANK)
    yield "attn_kv_a_mqa.weight", (LATENT_RANK + ROTARY_SIZE, WIDTH)
    yield "attn_k_b.weight", (HEADS, LATENT_RANK, PLAIN_SIZE)
    yield "attn_v_b.weight", (HEADS, VALUE_SIZE, LATENT_RANK)
    yield "attn_output.weight", (WIDTH, HEADS * VALUE_SIZE)
    if layer < DENSE_LAYERS:
        yield from mlp_outline("", MLP_WIDTH)
        return
    yield "ffn_gate_inp.weight", (EXPERTS, WIDTH)
    yield "exp_probs_b.bias", (EXPERTS,)
    yield from mlp_outline("_exps", EXPERT_WIDTH, EXPERTS)
    yield from mlp_outline("_shexp", EXPERT_WIDTH)


def outline() -> Outline:
    yield "token_embd.weight", (VOCABULARY_SIZE, WIDTH)
    for layer in range(LAYERS):
        yield from ((f"blk.{layer}.{name}", shape) for name, shape in layer_outline(layer))
    yield "output_norm.weight", (WIDTH,)
    yield "output.weight", (VOCABULARY_SIZE, WIDTH)


def type_of(name: str, shape: tuple[int, ...]) -> TensorType:
    if len(shape) == 1 or "ffn_gate_inp" in name:
        return TensorType.F32
    return TensorType.Q4_K if shape[-1] % 256 == 0 else TensorType.Q5_0  # as llama-quantize does


def make_full_shape(path: Path, filled: Collection[str] = ("ffn_gate_inp", "_norm", "token_embd")) -> list[Tensor]:
    """Only the tensors with one of `filled` in their names take room on disk. The rest are holes, which read as 0."""
    random = np.random.default_rng(0)
    tensors = []
    for name, shape in outline():
        kind, gain = type_of(name, shape), math.sqrt(WIDTH) if "token_embd" in name else 1
        tensors.append(Tensor(name, shape, kind, partial(random_contents, random, shape, kind, gain)))
    with scratch_beside(path, "partial") as scratch:
        write_sparse_gguf(scratch, settings("deepseek2", SIZES), tensors, lambda name: any(map(name.count, filled)))
        scratch.rename(path)
    return tensors


def full_shape(equipment: Equipment) -> Result:
    path, tokens = WORK_FOLDER / "full-shape.gguf", min(equipment.options.generate, MOST_TOKENS)
    if not path.exists():
        progress(f"writing {path} (1 GB on disk)")
        make_full_shape(path)
    flags = [*equipment.sluice.cpu_flags(equipment.options.threads), "--memory", MEMORY_BYTES]
    start_s = time.monotonic()
    plan = equipment.sluice.ask("plan", path, *flags)
    plan_s = time.monotonic() - start_s
    turn = equipment.sluice.ask("bench", path, "--prompt", 0, "--generate", tokens, *flags)
    routed = turn["decode"]["expert_hits"] + turn["decode"]["expert_misses"]
    rows = [
        against("plan, s", plan_s, ".2f", "under", 1),
        against("parameters, against 671B", plan["parameters"] / PUBLISHED_PARAMETERS - 1, "+.2%", "within", 0.02),
        against("experts routed", routed, ",", "at least", tokens * (LAYERS - DENSE_LAYERS) * CHOSEN_EXPERTS),
        against("peak memory, GiB", turn["peak_memory_bytes"] / GIB, ".2f", "at most", MEMORY_BYTES / GIB),
    ]
    conditions = (
        f"A file of {path.stat().st_size / 1e9:.0f} GB in which only routers, norms and the embedding are filled in; "
        f"{tokens} tokens decoded."
    )
    reads = f"{turn['decode']['disk_bytes'] / tokens / 1e9:.1f} GB were read for each token"
    return Result(conditions, rows, [f"{reads}, at {turn['decode_tokens_per_s']:.2f} tokens/s. Holes need no disk."])
