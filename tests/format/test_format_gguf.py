"""GGUFs written by the gguf package and by llama-gguf-split, read back."""

import os
import struct
import subprocess

import numpy as np
import pytest

gguf = pytest.importorskip("gguf")

SUPPORTED = ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q4_K", "Q5_K", "Q6_K", "Q4_1", "Q5_1", "Q2_K", "Q3_K"]
SUPPORTED += ["IQ4_NL", "IQ4_XS", "IQ3_XXS", "IQ3_S", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ1_S", "IQ1_M", "MXFP4"]
PARTS = ["gate", "up", "down"]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(name, *outer, seed=0):
    """Rows of 256 weights."""
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]]
    return np.random.default_rng(seed).integers(0, 256, (*outer, 256 // weights * size), dtype=np.uint8)


def write_every_type(path, alignment=None):
    tensors = {f"blk.0.{name}.weight": random_blocks(name, 3) for name in SUPPORTED}
    writer = gguf.GGUFWriter(path, "llama")
    if alignment:
        writer.add_custom_alignment(alignment)
    for kind, (name, blocks) in zip(SUPPORTED, tensors.items(), strict=True):
        writer.add_tensor(name, blocks, raw_dtype=gguf.GGMLQuantizationType[kind])
    finish(writer)
    return tensors


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_tensors_of_every_type_read_back(format_probe, tmp_path, alignment):
    tensors = write_every_type(tmp_path / "model.gguf", alignment)
    np.testing.assert_equal(format_probe.matrices(tmp_path / "model.gguf", tensors), tensors)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_table_of_integers_is_read_as_floats(format_probe, tmp_path, dtype):
    table = np.arange(-3, 297, dtype=dtype).reshape(50, 6)
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_tensor("t", table)
    finish(writer)
    np.testing.assert_equal(format_probe.weights(tmp_path / "model.gguf", ["t"]), {"t": ("F32", table)})


# Q8_1 is left out: it is never saved, and the package still gives it an older size than ggml's.
LACKED = [kind for kind in gguf.GGML_QUANT_SIZES if kind.name not in [*SUPPORTED, "I32", "I64", "Q8_1"]]


@pytest.mark.parametrize("kind", LACKED, ids=repr)
def test_type_that_we_lack_is_named_and_measured_to_the_byte(format_probe, tmp_path, kind):
    path = tmp_path / "model.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tensor("t", random_blocks(kind.name, 32), raw_dtype=kind)  # 32 rows need no padding
    finish(writer)
    assert f"stores t as {kind.name}, which" in format_probe.refusal(path, ["t"])
    os.truncate(path, path.stat().st_size - 1)
    assert "The download is incomplete" in format_probe.refusal(path)


def test_values_of_every_type_read_back(format_probe, tmp_path):
    samples = {
        **{f"UINT{bits}": 2**bits - 1 for bits in (8, 16, 32)},
        **{f"INT{bits}": -(2 ** (bits - 1)) for bits in (8, 16, 32, 64)},
        **{"UINT64": 2**63 - 1, "FLOAT32": 0.375, "FLOAT64": 0.1, "BOOL": True, "STRING": "né\0e" * 30_000},
    }
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    expected = {"general.architecture": "llama"}
    for name, value in samples.items():
        writer.add_key_value(name, value, gguf.GGUFValueType[name])
        writer.add_key_value(f"{name}s", [value] * 3, gguf.GGUFValueType.ARRAY, gguf.GGUFValueType[name])
        expected |= {name: value, f"{name}s": [value] * 3}
    finish(writer)
    assert format_probe.describe(tmp_path / "model.gguf")["gguf"] == expected


def test_settings_take_the_names_that_transformers_uses(format_probe, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "granitemoe")
    settings = [
        (writer.add_block_count, "num_hidden_layers", 2),
        (writer.add_context_length, "max_position_embeddings", 4096),
        (writer.add_embedding_length, "hidden_size", 64),
        (writer.add_feed_forward_length, "intermediate_size", 96),
        (writer.add_expert_feed_forward_length, "moe_intermediate_size", 48),
        (writer.add_expert_shared_feed_forward_length, "shared_intermediate_size", 40),
        (writer.add_expert_count, "num_experts", 9),
        (writer.add_expert_used_count, "num_experts_per_tok", 3),
        (writer.add_expert_weights_norm, "norm_topk_prob", True),
        (writer.add_head_count, "num_attention_heads", 8),
        (writer.add_head_count_kv, "num_key_value_heads", 4),
        (writer.add_key_length, "head_dim", 32),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps", 2**-20),
        (writer.add_sliding_window, "sliding_window", 128),
        (writer.add_clamp_kqv, "clip_qkv", 7.0),
        (writer.add_attention_scale, "attention_multiplier", 0.125),
        (writer.add_embedding_scale, "embedding_multiplier", 12.0),
        (writer.add_residual_scale, "residual_multiplier", 0.25),
        (writer.add_logit_scale, "logits_scaling", 6.0),
        (writer.add_rope_dimension_count, "rotary_dim", 16),
        (writer.add_rope_freq_base, "rope_parameters.rope_theta", 5e5),
        (writer.add_rope_scaling_factor, "rope_parameters.factor", 2.5),
        (writer.add_rope_scaling_orig_ctx_len, "rope_parameters.original_max_position_embeddings", 1024),
        (writer.add_rope_scaling_yarn_attn_factor, "rope_parameters.attention_factor", 1.5),
        (writer.add_rope_scaling_yarn_beta_fast, "rope_parameters.beta_fast", 24.0),
        (writer.add_rope_scaling_yarn_beta_slow, "rope_parameters.beta_slow", 1.25),
        (writer.add_eos_token_id, "eos_token_id", 0),
        (writer.add_sampling_temp, "generation.temperature", 0.5),
        (writer.add_sampling_top_k, "generation.top_k", 20),
        (writer.add_sampling_top_p, "generation.top_p", 0.75),
        (writer.add_sampling_min_p, "generation.min_p", 0.0625),
        (writer.add_sampling_penalty_repeat, "generation.repetition_penalty", 1.125),
    ]
    for add, _, value in settings:
        add(value)
    writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
    writer.add_token_list(["a", "b"])
    writer.add_tensor("token_embd.weight", np.zeros((5, 64), np.float16))
    finish(writer)
    assert format_probe.describe(tmp_path / "model.gguf")["config"] == {
        **{name: value for _, name, value in settings},
        **{"model_type": "granitemoe", "rope_parameters.rope_type": "yarn"},
        **{"vocab_size": 5, "tie_word_embeddings": True},
    }


@pytest.mark.parametrize("layout", ["stacked", "fused", "one each"])
def test_experts_are_the_same_however_they_are_saved(format_probe, tmp_path, layout):
    stacks = {part: random_blocks("Q4_K", 3, 2, seed=seed) for seed, part in enumerate(PARTS)}
    tensors = {
        "stacked": {f"{part}_exps": stack for part, stack in stacks.items()},
        "fused": {"gate_up_exps": np.concatenate([stacks["gate"], stacks["up"]], 1), "down_exps": stacks["down"]},
        "one each": {f"{part}.{index}": stacks[part][index] for part in PARTS for index in range(3)},
    }[layout]
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    for name, blocks in tensors.items():
        writer.add_tensor(f"blk.11.ffn_{name}.weight", blocks, raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    finish(writer)
    expected = {f"11/{index}/{PARTS.index(part)}": stacks[part][index] for part in PARTS for index in range(3)}
    np.testing.assert_equal(format_probe.matrices(tmp_path / "model.gguf", [*expected, "11/3/0"]), expected)


@pytest.mark.parametrize("options", [[], ["--no-tensor-first-split"]])
def test_split_loads_by_any_part_and_a_missing_part_is_named(format_probe, llama_tool, tmp_path, options):
    tensors = write_every_type(tmp_path / "whole.gguf")
    folder = tmp_path / "mes modèles 模型"
    folder.mkdir()
    command = [llama_tool("llama-gguf-split"), "--split-max-tensors", "3", *options, tmp_path / "whole.gguf"]
    subprocess.run([*command, folder / "v1.5 é"], check=True, capture_output=True)
    parts = sorted(folder.iterdir())
    assert len(parts) == -(-len(tensors) // 3) + len(options)
    for path in [*parts, folder]:
        np.testing.assert_equal(format_probe.matrices(path, tensors), tensors)
        assert format_probe.describe(path)["config"]["model_type"] == "llama"
    parts[1].unlink()
    assert f"{parts[1]} is missing" in format_probe.refusal(parts[2])


def test_big_endian_file_is_named(format_probe, tmp_path):
    finish(gguf.GGUFWriter(tmp_path / "model.gguf", "llama", endianess=gguf.GGUFEndian.BIG))
    assert "big-endian" in format_probe.refusal(tmp_path / "model.gguf")


@pytest.mark.parametrize(
    "header",
    [
        struct.pack("<QQ", 1 << 24, 0),
        struct.pack("<QQ", 0, 1 << 24),
        struct.pack("<QQQ", 0, 1, 1 << 29),
        struct.pack("<QQQcIQ", 0, 1, 1, b"k", 8, 1 << 29),
        struct.pack("<QQQcIIQ", 0, 1, 1, b"k", 9, 0, 1 << 29),
        struct.pack("<QQQcIIQ", 0, 1, 1, b"k", 9, 8, 1 << 26),
    ],
    ids=["tensors", "keys", "key length", "string length", "list of bytes", "list of strings"],
)
def test_wild_count_that_fits_a_large_file_is_refused_in_little_memory(format_probe, tmp_path, header):
    path = tmp_path / "model.gguf"
    path.write_bytes(b"GGUF\3\0\0\0" + header)
    os.truncate(path, 1 << 30)  # sparse
    assert "is damaged" in format_probe.refusal(path, memory_bytes=8 << 20)


def test_every_vocabulary_in_the_corpus_opens(format_probe, corpus):
    paths = sorted((corpus / "vocab").glob("*.gguf"))
    assert paths
    for path in paths:
        model = format_probe.describe(path)
        assert model["config"]["vocab_size"] == len(model["gguf"]["tokenizer.ggml.token_type"])
