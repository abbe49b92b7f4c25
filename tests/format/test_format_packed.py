"""Quantised, transposed and interleaved safetensors give the weights that their makers' own code reads from them."""

import json

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytest.importorskip("compressed_tensors")

from transformers.integrations.mxfp4 import convert_moe_packed_tensors  # noqa: E402

from format.packed_folders import FORMS, integers, named, write_folder  # noqa: E402

QUERY = "model.layers.0.self_attn.q_proj.weight"


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


def uneven(rows, columns):
    """No two neighbouring cells have the same scale."""
    return torch.randn(rows, columns) * torch.logspace(-2, -1, rows)[:, None] * torch.logspace(0, 1, columns)


def assert_weights(format_probe, folder, expected, type_name):
    for name, (found_type, weights) in format_probe.weights(folder, expected).items():
        assert found_type == type_name, name
        # NVFP4 has three factors, and the order of their product moves its last bits.
        tolerance = 3e-7 if type_name in ("NVFP4", "F32") else 0
        np.testing.assert_allclose(weights, expected[name].float().numpy(), rtol=tolerance, atol=0, err_msg=name)


@pytest.mark.parametrize("name", FORMS)
def test_quantised_matrix_keeps_every_value(format_probe, tmp_path, name):
    form, tensors, expected = FORMS[name], {}, {}
    # 192 rows in two cells could be 96 each.
    for ours, theirs, rows in [
        ("blk.0.attn_q.weight", QUERY, 192),
        ("=layers.0.own.weight", "model.layers.0.own.weight", 11),
        ("0/1/2", "model.layers.0.mlp.experts.1.down_proj.weight", 260),
    ]:
        packed, expected[ours] = form.pack(uneven(rows, 384))
        tensors |= named(theirs, packed)
    write_folder(tmp_path, {"model_type": "qwen3_moe", "quantization_config": form.config}, tensors)
    assert_weights(format_probe, tmp_path, expected, form.type)


@pytest.mark.parametrize(("name", "columns"), [("block_fp8", 176), ("channel_fp8", 48), ("nvfp4", 80)])
def test_rows_that_are_not_whole_blocks_are_widened(format_probe, tmp_path, name, columns):
    packed, floats = FORMS[name].pack(uneven(130, columns))
    write_folder(tmp_path, {"quantization_config": FORMS[name].config}, named(QUERY, packed))
    assert_weights(format_probe, tmp_path, {"blk.0.attn_q.weight": floats}, "F32")
    assert "kept as F32" in format_probe.run("describe", tmp_path, "blk.0.attn_q.weight").stderr.decode()


def test_matrix_of_several_chunks_and_a_table_of_integers_are_read(format_probe, tmp_path):
    packed, floats = FORMS["block_fp8"].pack(uneven(2500, 2048))
    table = torch.randint(0, 256, (50, 6))
    write_folder(tmp_path, {}, named(QUERY, packed) | {"model.layers.0.tid2eid": table})
    assert_weights(format_probe, tmp_path, {"blk.0.attn_q.weight": floats}, "FP8")
    assert_weights(format_probe, tmp_path, {"=layers.0.tid2eid": table}, "F32")


@pytest.mark.parametrize(
    ("family", "name", "suffixes"),
    [
        ("qwen3_5_moe", "block_fp8", {"_scale_inv": "_scale_inv"}),
        ("qwen3_5_moe", "modelopt_nvfp4", {"_scale": "_weight_scale", "_scale_2": "_weight_scale_2"}),
        ("llama4", "modelopt_nvfp4", {"_scale": "_weight_scale", "_scale_2": "_weight_scale_2"}),
        ("gpt_oss", "modelopt_nvfp4", {"_scale": "_weight_scale", "_scale_2": "_weight_scale_2"}),
        ("llama4", "modelopt_fp8", {"_scale": "_weight_scale"}),
        ("llama4", "channel_fp8", {"_scale": "_scale"}),
    ],
)
def test_quantised_stack_is_split_into_gate_and_up(format_probe, tmp_path, family, name, suffixes):
    """Up starts inside a cell of 128 rows."""
    experts = [FORMS[name].pack(uneven(2 * 150, 384)) for _ in range(3)]
    tensors = {}
    for suffix, saved_as in ({"": ""} | suffixes).items():
        stack = torch.stack([packed[suffix] for packed, _ in experts])
        is_transposed = family != "qwen3_5_moe" and stack.ndim == 3
        tensors[f"model.layers.0.mlp.experts.gate_up_proj{saved_as}"] = stack.mT if is_transposed else stack
    write_folder(tmp_path, {"model_type": family, "quantization_config": FORMS[name].config}, tensors)
    rows = [slice(0, None, 2), slice(1, None, 2)] if family == "gpt_oss" else [slice(150), slice(150, None)]
    expected = {f"0/{i}/{part}": experts[i][1][rows[part]] for i in range(3) for part in range(2)}
    assert_weights(format_probe, tmp_path, expected, FORMS[name].type)


def test_gpt_oss_mxfp4_is_read_as_transformers_reads_it(format_probe, tmp_path):
    tensors, floats = {}, {}
    for name, rows in {"gate_up_proj": 192, "down_proj": 96}.items():
        blocks = torch.randint(0, 256, (3, rows, 3, 16), dtype=torch.uint8)
        scales = torch.randint(110, 135, (3, rows, 3), dtype=torch.uint8)
        tensors |= named(f"model.layers.0.mlp.experts.{name}", {"_blocks": blocks, "_scales": scales})
        floats[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    write_folder(tmp_path, {"model_type": "gpt_oss", "quantization_config": {"quant_method": "mxfp4"}}, tensors)
    expected = {f"0/{i}/{part}": m for i in range(3) for part, m in expert_parts("gpt_oss", floats, i).items()}
    assert_weights(format_probe, tmp_path, expected, "MXFP4")


def expert_parts(family, stacks, index):
    """As the family's forward pass takes them from its parameters."""
    if family == "nemotron_h":
        return {1: stacks["up_proj"][index], 2: stacks["down_proj"][index]}
    both, down = stacks["gate_up_proj"][index], stacks["down_proj"][index]
    if family == "gpt_oss":
        return {0: both[:, ::2].T, 1: both[:, 1::2].T, 2: down.T}
    parts = [*both.T.chunk(2), down.T] if family == "llama4_text" else [*both.chunk(2), down]
    return dict(enumerate(parts))


# Every expert's matrices are square.
SIZES = {"vocab_size": 11, "hidden_size": 44, "intermediate_size": 44, "moe_intermediate_size": 44, "head_dim": 8}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1, "num_experts_per_tok": 2}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, "tie_word_embeddings": False}
FAMILIES = {
    "gpt_oss": {"num_local_experts": 3},
    "llama4_text": {"num_local_experts": 3, "intermediate_size_mlp": 8},
    "gemma4_text": {"num_experts": 3, "top_k_experts": 2, "enable_moe_block": True, "hidden_size_per_layer_input": 0},
    "qwen3_5_moe_text": {"num_experts": 3, "layer_types": ["full_attention"]},
    "minimax_m2": {"num_local_experts": 3},
    "lfm2_moe": {"num_experts": 3, "num_dense_layers": 0, "layer_types": ["conv"]},
    "nemotron_h": {"n_routed_experts": 3, "layers_block_type": ["moe"]},
    "deepseek_v4": {"n_routed_experts": 3, "head_dim": 64, "o_groups": 1, "o_lora_rank": 8, "q_lora_rank": 8},
}


@pytest.mark.parametrize(("original", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
@pytest.mark.parametrize("family", FAMILIES)
def test_experts_and_ends_of_every_family_are_found(format_probe, tmp_path, family, original, dtype):
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES[family])
    model = transformers.AutoModelForCausalLM.from_config(config).to(dtype).requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_()
    model.save_pretrained(tmp_path, save_original_format=original)
    stacks = {name.split(".")[-1]: stack for name, stack in model.named_parameters() if ".experts." in name}
    expected = {f"0/{i}/{part}": m for i in range(3) for part, m in expert_parts(family, stacks, i).items()}
    norm = next(module for name, module in model.model.named_children() if "norm" in name)
    expected["output_norm.weight"] = norm.weight[None]
    expected["token_embd.weight"] = model.get_input_embeddings().weight
    expected["output.weight"] = model.lm_head.weight
    assert_weights(format_probe, tmp_path, expected, "F32" if dtype == torch.float32 else "BF16")
    assert not format_probe.describe(tmp_path, ["0/3/1", "1/0/1"])["matrices"]


@pytest.mark.parametrize(
    ("prefix", "embedding", "head", "up"),
    [
        ("", "embed", "head", "ffn.experts.0.w3"),  # DeepSeek-V4
        ("backbone.", "embeddings", "lm_head", "mixer.experts.0.up_proj"),  # Nemotron
        ("language_model.model.", "embed_tokens", "language_model.lm_head", "feed_forward.experts.0.up_proj"),
        ("model.language_model.", "embed_tokens", "lm_head", "experts.0.up_proj"),
        ("model." + "language_model." * 3, "embed_tokens", "lm_head", "mlp.experts.0.up_proj"),  # a trainer's Qwen3.5
    ],
)
def test_published_names_are_found_beside_layers_for_prediction(format_probe, tmp_path, prefix, embedding, head, up):
    names = {"token_embd.weight": prefix + embedding, "output.weight": head, "0/0/1": f"{prefix}layers.0.{up}"}
    tensors = {f"{name}.weight": torch.rand(4, 4) for name in [*names.values(), f"mtp.layers.0.{up}", "mtp.0.head"]}
    write_folder(tmp_path, {"model_type": "llama4"}, tensors)
    assert_weights(format_probe, tmp_path, {ours: tensors[f"{name}.weight"] for ours, name in names.items()}, "F32")


def group(**weights):
    return {"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"num_bits": 4} | weights}}}


@pytest.mark.parametrize(
    ("config", "change", "cause"),
    [
        ({"quant_method": "gptq"}, {}, "quantised with gptq"),
        ({"bits": 4, "group_size": 64, "mode": "affine"}, {}, "quantised with MLX"),
        ({"quant_algo": "W4A16_AWQ"}, {}, "modelopt's W4A16_AWQ"),
        (group(num_bits=8), {}, "8-bit integers"),
        (group() | {"transform_config": {"config_groups": {"u": {"type": "hadamard"}}}}, {}, "after a rotation"),
        (group(), {"_g_idx": torch.zeros(64, dtype=torch.int32)}, "activation order"),
        (group(), {".pre_quant_scale": torch.ones(64)}, "AWQ"),
        (group(), {"_packed": torch.zeros(8, 64, dtype=torch.int8)}, "as I8 with BF16 scales"),
        (group(symmetric=False), {"_zero_point": torch.zeros(8, 2, dtype=torch.int8)}, "zero points"),
    ],
)
def test_what_cannot_be_read_is_named_with_a_remedy(format_probe, tmp_path, config, change, cause):
    packed, _ = integers("INT4", torch.bfloat16, 32).pack(uneven(8, 64))
    write_folder(tmp_path, {"quantization_config": config}, named(QUERY, packed | change))
    refusal = format_probe.refusal(tmp_path, ["blk.0.attn_q.weight"])
    assert cause in refusal and "or a GGUF" in refusal


@pytest.mark.parametrize("name", ["block_fp8", "int4", "nvfp4"])
def test_codes_without_their_scales_are_refused(format_probe, tmp_path, name):
    packed, _ = FORMS[name].pack(uneven(8, 128))
    kept = {suffix: tensor for suffix, tensor in packed.items() if not suffix.startswith("_scale")}
    write_folder(tmp_path, {"quantization_config": FORMS[name].config}, named(QUERY, kept))
    assert "q_proj.weight" in format_probe.refusal(tmp_path, ["blk.0.attn_q.weight"])


KINDS = [f"blk.3.{role}.weight" for role in ("ffn_up_exps", "ffn_up_shexp", "attn_q", "ffn_gate_inp")]
KINDS += ["output.weight"]


@pytest.mark.parametrize(
    ("config", "types"),
    [
        ("Qwen--Qwen3-30B-A3B", "BF16 BF16 BF16 BF16 BF16"),
        ("Qwen--Qwen3-30B-A3B-FP8", "FP8 FP8 FP8 BF16 BF16"),
        ("deepseek-ai--DeepSeek-V4-Flash", "MXFP4 FP8 FP8 BF16 BF16"),
        ("moonshotai--Kimi-K2.5", "INT4 BF16 BF16 BF16 BF16"),
        ("nvidia--Qwen3.6-35B-A3B-NVFP4", "NVFP4 NVFP4 FP8 BF16 NVFP4"),
        ("openai--gpt-oss-20b", "MXFP4 BF16 BF16 BF16 BF16"),
    ],
)
def test_bare_config_implies_the_published_types(format_probe, corpus, config, types):
    assert format_probe.output("assume", corpus / "configs" / f"{config}.json", *KINDS).decode().strip() == types


def test_modelopts_own_file_is_read_though_it_lists_every_expert(format_probe, tmp_path):
    layers = {
        f"backbone.layers.{i // 500}.mixer.experts.{i % 500}.up_proj": {"quant_algo": "NVFP4"} for i in range(40_000)
    }
    settings = {"quantized_layers": layers, "quant_algo": "NVFP4", "exclude_modules": ["model.layers.0.self_attn*"]}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps({"quantization": settings}, indent=4))
    (tmp_path / "config.json").write_text('{"model_type": "nemotron_h"}')
    assert format_probe.output("assume", tmp_path, *KINDS).split() == b"NVFP4 NVFP4 BF16 BF16 BF16".split()
