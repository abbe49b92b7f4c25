"""Folders written by transformers and by the safetensors package, read back."""

import json
import os
import struct

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
safetensors_torch = pytest.importorskip("safetensors.torch")
gguf = pytest.importorskip("gguf")

SIZES = {
    "vocab_size": 11,
    "hidden_size": 16,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_experts_per_tok": 2,
    "pad_token_id": 0,
    "eos_token_id": 1,
}
FAMILIES = {
    "llama": {"attention_bias": True, "mlp_bias": True},
    "qwen3": {},
    "qwen3_moe": {"num_experts": 3, "moe_intermediate_size": 6, "mlp_only_layers": [0]},
    "mixtral": {"num_local_experts": 3},
    "olmoe": {"num_experts": 3},
    "granitemoe": {"num_local_experts": 3},
}


def rows_of_bytes(tensor):
    return torch.atleast_2d(tensor.detach()).contiguous().view(torch.uint8).numpy()


def randomise(model):
    torch.manual_seed(0)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    return model


def expected_matrices(parameters):
    """Each parameter under the name that the gguf package gives it, and each expert as the forward pass slices it."""
    dense, sparse = (gguf.get_tensor_name_map(arch, 2) for arch in (gguf.MODEL_ARCH.QWEN3, gguf.MODEL_ARCH.QWEN3MOE))
    expected = {}
    for name, parameter in parameters:
        if ".experts." in name:
            layer = name.split(".")[2]
            for index, expert in enumerate(parameter):
                parts = enumerate(expert.chunk(2)) if name.endswith("gate_up_proj") else [(2, expert)]
                expected |= {f"{layer}/{index}/{part}": rows_of_bytes(matrix) for part, matrix in parts}
        elif name.endswith("block_sparse_moe.router.weight"):  # newer than the package's table
            expected[f"blk.{name.split('.')[2]}.ffn_gate_inp.weight"] = rows_of_bytes(parameter)
        else:
            role, suffix = name.rsplit(".", 1)
            expected[f"{dense.get_name(role) or sparse[role]}.{suffix}"] = rows_of_bytes(parameter)
    return expected


@pytest.mark.parametrize("shard_bytes", [10**9, 3000], ids=["one file", "shards"])
@pytest.mark.parametrize("original", [True, False], ids=["as published", "as in memory"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_parameter_is_found_under_its_gguf_name(format_probe, tmp_path, family, original, shard_bytes):
    config = transformers.AutoConfig.for_model(family, **SIZES, **FAMILIES[family])
    model = randomise(transformers.AutoModelForCausalLM.from_config(config))
    model.save_pretrained(tmp_path, save_original_format=original, max_shard_size=shard_bytes)
    assert (tmp_path / "model.safetensors.index.json").exists() == (shard_bytes == 3000)
    expected = expected_matrices(model.named_parameters())
    np.testing.assert_equal(format_probe.matrices(tmp_path, expected), expected)


@pytest.mark.parametrize("original", [True, False], ids=["as published", "as in memory"])
def test_text_model_is_found_beside_a_vision_tower(format_probe, tmp_path, original):
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlavaConfig(text_config={"model_type": "llama", **SIZES}, vision_config=tower)
    model = randomise(transformers.LlavaForConditionalGeneration(config))
    model.save_pretrained(tmp_path, save_original_format=original)
    text = [*model.model.language_model.named_parameters("model"), *model.lm_head.named_parameters("lm_head")]
    expected = expected_matrices(text)
    np.testing.assert_equal(format_probe.matrices(tmp_path, expected), expected)
    settings = format_probe.describe(tmp_path)["config"]
    assert (settings["model_type"], settings["hidden_size"]) == ("llama", 16)


def test_linked_read_only_folder_with_an_awkward_name_is_read_and_left_alone(format_probe, tmp_path):
    tensors = {
        "model.embed_tokens.weight": torch.rand(3, 5).to(torch.bfloat16),
        "model.norm.weight": torch.rand(5),
        "lm_head.weight": torch.rand(3, 5).to(torch.float16),
    }
    safetensors_torch.save_file(tensors, tmp_path / "blob", metadata={"dtype": "not a tensor's"})
    folder = tmp_path / "mes modèles 模型"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama"}')
    (folder / "model.safetensors").symlink_to("../blob")
    folder.chmod(0o555)
    before = sorted(tmp_path.rglob("*"))
    expected = expected_matrices(tensors.items())
    np.testing.assert_equal(format_probe.matrices(folder, expected), expected)
    assert [at["type"] for at in format_probe.describe(folder, expected)["matrices"].values()] == ["BF16", "F32", "F16"]
    assert sorted(tmp_path.rglob("*")) == before


def test_header_of_100_000_tensors_is_read_in_modest_memory(format_probe, tmp_path):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    names = [f"model.layers.{i // 1000}.mlp.experts.{i % 1000}.up_proj.weight" for i in range(100_000)]
    save_file({name: np.float32([i]) for i, name in enumerate(names)}, tmp_path / "weights.safetensors")
    index = {"weight_map": dict.fromkeys(names, "weights.safetensors")}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    (tmp_path / "config.json").write_text('{"model_type": "qwen3_moe"}')
    assert format_probe.matrices(tmp_path, ["98/765/1"])["98/765/1"].view(np.float32) == 98_765
    format_probe.describe(tmp_path, memory_bytes=64 << 20)


def test_wrong_header_length_is_refused_in_little_memory(format_probe, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_bytes(struct.pack("<Q", 99_000_000) + b"{}weights")
    os.truncate(tmp_path / "model.safetensors", 1 << 30)  # sparse
    assert "is damaged" in format_probe.refusal(tmp_path, memory_bytes=8 << 20)


def test_real_granite_experts_match_the_safetensors_package(format_probe, granite_dir):
    with safetensors_torch.safe_open(granite_dir / "model.safetensors", "pt") as file:
        gate, up = file.get_slice("model.layers.23.block_sparse_moe.input_linear.weight")[31].chunk(2)
        down = file.get_slice("model.layers.23.block_sparse_moe.output_linear.weight")[31]
    expected = {f"23/31/{part}": rows_of_bytes(matrix) for part, matrix in enumerate([gate, up, down])}
    np.testing.assert_equal(format_probe.matrices(granite_dir, expected), expected)


def test_every_config_in_the_corpus_opens(format_probe, corpus):
    paths = sorted((corpus / "configs").glob("*.json"))
    assert paths
    for path in paths:
        whole = json.loads(path.read_text())
        text = whole.get("text_config", whole)
        model = format_probe.describe(path)
        assert model["container"] == "config_only"
        assert [model["config"][key] for key in ("model_type", "hidden_size")] == [
            text["model_type"],
            text["hidden_size"],
        ]
        assert model["config"]["num_experts"] > 1, path.name


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_theta": 5e5},
        {"rope_theta": 5e5, "rope_scaling": {"type": "linear", "factor": 2.0}},
        {"rope_theta": 5e5, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
        {
            "rope_theta": 1e6,
            "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512},
        },
    ],
)
def test_rope_settings_are_normalised_as_transformers_does(format_probe, tmp_path, rope):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", **rope}))
    theirs = transformers.AutoConfig.from_pretrained(tmp_path).rope_parameters
    ours = {key: value for key, value in format_probe.describe(tmp_path)["config"].items() if key.startswith("rope")}
    assert ours == {f"rope_parameters.{key}": value for key, value in theirs.items() if key != "type"}
