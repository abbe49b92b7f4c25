"""Makes the benchmark's three models. `wide` and `shape` stand in for checkpoints too large to keep around.

small  Granite 3.1 1B-A400M at Q4_K_M: real text, real routing.
wide   `small` with experts several times as wide, and the same answers.
shape  Qwen3-30B-A3B's sizes and Q4_K_M's mix of types, with random weights: its routing is nearly even.

bench/run makes what it needs. For other sizes, from the repository's root:  python -m bench.models --help
"""

import argparse
import contextlib
import math
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from numpy.typing import NDArray

from bench.byte_alphabet import byte_alphabet
from bench.engines import LlamaModule
from bench.gguf_file import Metadata, Tensor, settings, write_gguf
from bench.process import BenchError, progress
from bench.random_blocks import BLOCK_TYPES, FACTORS, factors_of, random_blocks

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
WIDE_TIMES = 5

SHAPE_LAYERS = 48
WIDTH, HEADS, KV_HEADS, HEAD_SIZE = 2048, 32, 4, 128
EXPERTS, CHOSEN_EXPERTS, EXPERT_WIDTH = 128, 8, 768
VOCABULARY_SIZE = 151936


@contextlib.contextmanager
def scratch_beside(path: Path, suffix: str) -> Iterator[Path]:
    """A name to write under until the file is whole, so that an interrupted run leaves nothing to be taken for it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{path.name}.{suffix}")
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


def write_model(path: Path, metadata: Metadata, tensors: list[Tensor]) -> None:
    size_bytes = sum(tensor.size_bytes for tensor in tensors)
    with scratch_beside(path, "partial") as scratch:
        if shutil.disk_usage(path.parent).free < size_bytes:
            raise BenchError(f"{path} needs {size_bytes / 1e9:.1f} GB, more than its disk has free.")
        progress(f"writing {path} ({size_bytes / 1e9:.2f} GB)")
        write_gguf(scratch, metadata, tensors)
        scratch.rename(path)


def make_small(path: Path, quantiser: LlamaModule) -> None:
    # Slow to import, and needed by no other model.
    import huggingface_hub
    import transformers

    from bench.gguf_export import model_metadata, model_tensors, tokenizer_metadata

    folder = huggingface_hub.snapshot_download(GRANITE, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="bfloat16")
    metadata = model_metadata(model.config) | tokenizer_metadata(transformers.AutoTokenizer.from_pretrained(folder))
    with scratch_beside(path, "bf16") as exact, scratch_beside(path, "partial") as quantised:
        write_model(exact, metadata, model_tensors(model, TensorType.BF16))
        progress(f"quantising it to {path}")
        quantiser.ask("quantize", source=exact, target=quantised)
        quantised.rename(path)


def alternating_copies(rows: NDArray[np.uint8], kind: TensorType, times: int) -> NDArray[np.uint8]:
    """Each row w becomes w, -w, w, ... w, which on repeated inputs adds up to w alone."""
    block_bytes = gguf.GGML_QUANT_SIZES[kind][1]
    copies = rows.reshape(-1, 1, rows.shape[-1] // block_bytes, block_bytes).repeat(times, axis=1)
    factors_of(copies[:, 1::2], kind)[:] *= -1
    return copies


def widen(source: gguf.ReaderTensor, times: int) -> Tensor:
    shape, kind = tuple(source.shape[::-1].tolist()), source.tensor_type
    if "_exps" not in source.name:
        return Tensor(source.name, shape, kind, partial(np.asarray, source.data))
    if kind not in FACTORS:
        raise BenchError(f"{source.name} is {kind.name}, which cannot be widened. Start from a Q4_K_M file.")
    experts, rows, columns = shape
    if "ffn_down" in source.name:
        copies = partial(alternating_copies, source.data, kind, times)
        return Tensor(source.name, (experts, rows, columns * times), kind, copies)
    return Tensor(source.name, (experts, rows * times, columns), kind, lambda: np.hstack([source.data] * times))


def make_wide(path: Path, small: Path, times: int = WIDE_TIMES) -> None:
    if times < 1 or times % 2 == 0:
        raise BenchError("--times must be odd and positive, so that all copies but one cancel.")
    reader = gguf.GGUFReader(small)
    metadata = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    metadata |= {key: width * times for key, width in metadata.items() if key.endswith("feed_forward_length")}
    write_model(path, metadata, [widen(tensor, times) for tensor in reader.tensors])


def shape_metadata(layers: int, experts: int, vocabulary: int) -> Metadata:
    filler = [f"<{index}>" for index in range(257, vocabulary - 1)]
    sizes = {
        "block_count": layers,
        "context_length": 40960,
        "embedding_length": WIDTH,
        "feed_forward_length": 6144,
        "attention.head_count": HEADS,
        "attention.head_count_kv": KV_HEADS,
        "attention.key_length": HEAD_SIZE,
        "attention.value_length": HEAD_SIZE,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "rope.freq_base": 1e6,
        "expert_count": experts,
        "expert_used_count": CHOSEN_EXPERTS,
        "expert_feed_forward_length": EXPERT_WIDTH,
    }
    return settings("qwen3moe", sizes) | {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2",
        "tokenizer.ggml.tokens": [*byte_alphabet(), "in", *filler, "<|endoftext|>"],
        "tokenizer.ggml.token_type": [gguf.TokenType.NORMAL] * (vocabulary - 1) + [gguf.TokenType.CONTROL],
        "tokenizer.ggml.merges": ["i n"],  # llama.cpp wants at least one
        "tokenizer.ggml.bos_token_id": vocabulary - 1,
        "tokenizer.ggml.eos_token_id": vocabulary - 1,
        "tokenizer.ggml.add_bos_token": False,
    }


def shape_outline(
    layers: int, experts: int = EXPERTS, vocabulary: int = VOCABULARY_SIZE
) -> Iterator[tuple[str, tuple[int, ...], TensorType, float]]:
    """Each tensor's name, shape, type and gain: how much larger its output is than its input."""
    q4, q6, f32 = TensorType.Q4_K, TensorType.Q6_K, TensorType.F32
    yield "token_embd", (vocabulary, WIDTH), q4, math.sqrt(WIDTH)
    yield "output_norm", (WIDTH,), f32, 1
    yield "output", (vocabulary, WIDTH), q6, 1
    eighth = layers // 8
    for layer in range(layers):
        # Q4_K_M spends more bits on the first and last eighth of the layers, and on every third one between them.
        varying = q4 if eighth <= layer < 7 * layers // 8 and (layer - eighth) % 3 != 2 else q6
        for name, size in (("attn", WIDTH), ("attn_q", HEAD_SIZE), ("attn_k", HEAD_SIZE), ("ffn", WIDTH)):
            yield f"blk.{layer}.{name}_norm", (size,), f32, 1
        yield f"blk.{layer}.attn_q", (HEADS * HEAD_SIZE, WIDTH), q4, 1
        yield f"blk.{layer}.attn_k", (KV_HEADS * HEAD_SIZE, WIDTH), q4, 1
        yield f"blk.{layer}.attn_v", (KV_HEADS * HEAD_SIZE, WIDTH), varying, 1
        # Attention averages over the context. At full gain, deep layers would send all tokens to the same experts.
        yield f"blk.{layer}.attn_output", (WIDTH, HEADS * HEAD_SIZE), q4, 0.125
        yield f"blk.{layer}.ffn_gate_inp", (experts, WIDTH), f32, 1
        yield f"blk.{layer}.ffn_gate_exps", (experts, EXPERT_WIDTH, WIDTH), q4, 1
        yield f"blk.{layer}.ffn_up_exps", (experts, EXPERT_WIDTH, WIDTH), q4, 1
        yield f"blk.{layer}.ffn_down_exps", (experts, WIDTH, EXPERT_WIDTH), varying, 2


def random_contents(random: np.random.Generator, shape: tuple[int, ...], kind: TensorType, gain: float) -> NDArray[Any]:
    spread = gain / math.sqrt(shape[-1])
    if len(shape) == 1:
        return np.ones(shape, np.float32)
    if kind in BLOCK_TYPES:
        return random_blocks(random, shape, kind, spread)
    return gguf.quantize(random.standard_normal(shape, np.float32) * np.float32(spread), kind)


def make_shape(
    path: Path,
    layers: int = SHAPE_LAYERS,
    only_type: TensorType | None = None,
    experts: int = EXPERTS,
    vocabulary: int = VOCABULARY_SIZE,
) -> None:
    random = np.random.default_rng(0)
    tensors = []
    for name, shape, usual, gain in shape_outline(layers, experts, vocabulary):
        kind = usual if only_type is None or usual == TensorType.F32 else only_type
        tensors.append(Tensor(f"{name}.weight", shape, kind, partial(random_contents, random, shape, kind, gain)))
    write_model(path, shape_metadata(layers, experts, vocabulary), tensors)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.models", description="Makes a stand-in model of any size.")
    models = parser.add_subparsers(dest="model", required=True)
    wide = models.add_parser("wide", help="a quantised model with its experts widened")
    wide.add_argument("small", type=Path)
    wide.add_argument("out", type=Path)
    wide.add_argument("--times", type=int, default=WIDE_TIMES, help="an odd number (default: %(default)s)")
    shape = models.add_parser("shape", help="Qwen3-30B-A3B with random weights")
    shape.add_argument("out", type=Path)
    shape.add_argument("--layers", type=int, default=SHAPE_LAYERS, help="(default: %(default)s)")
    type_names = ["F32", "F16", "BF16", *(kind.name for kind in BLOCK_TYPES)]
    shape.add_argument("--type", choices=type_names, help="of every matrix (default: the mix of Q4_K_M)")
    arguments = parser.parse_args()
    try:
        if arguments.model == "wide":
            make_wide(arguments.out, arguments.small, arguments.times)
        else:
            make_shape(arguments.out, arguments.layers, TensorType[arguments.type] if arguments.type else None)
    except (BenchError, OSError) as error:
        raise SystemExit(f"bench: {error}") from error


if __name__ == "__main__":
    main()
