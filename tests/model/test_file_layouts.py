"""However the same weights are laid out in files, the log-probabilities are the same to the last bit."""

import json
from functools import partial

import numpy as np
import pytest
from safetensors import safe_open

from bench.gguf_export import model_tensors
from bench.gguf_file import Tensor, write_gguf
from model.tiny_models import metadata, save_folder


def saved_names(folder):
    with safe_open(folder / "model.safetensors", "np") as file:
        return " ".join(file.keys())


def fused_folder(case, root):
    folder = save_folder(case.model, root / "fused", save_original_format=False)
    assert "experts.gate_up_proj" in saved_names(folder) or "input_linear" in saved_names(folder)
    return folder


def sharded_folder(case, root):
    folder = save_folder(case.model, root / "sharded", max_shard_size="40KB")
    assert len(set(json.loads((folder / "model.safetensors.index.json").read_text())["weight_map"].values())) > 3
    return folder


def split_gguf(case, root):
    parts = write_gguf(root / "split.gguf", metadata(case.model), model_tensors(case.model), tensors_per_part=5)
    assert len(parts) > 3
    return parts[2]


def fused_gguf(case, root):
    tensors = {tensor.name: tensor for tensor in model_tensors(case.model)}
    for gate_name in [name for name in tensors if "ffn_gate_exps" in name]:
        gate, up = tensors.pop(gate_name), tensors.pop(gate_name.replace("gate", "up"))
        both = np.concatenate([gate.contents(), up.contents()], axis=1)
        name = gate_name.replace("gate", "gate_up")
        tensors[name] = Tensor(name, both.shape, gate.type, both.copy)
    return write_gguf(root / "fused.gguf", metadata(case.model), list(tensors.values()))[0]


def one_by_one_gguf(case, root):
    """As in the first Mixtral files: blk.0.ffn_gate.3.weight."""
    tensors = []
    for tensor in model_tensors(case.model):
        if "_exps" not in tensor.name:
            tensors.append(tensor)
            continue
        for index, expert in enumerate(tensor.contents()):
            name = tensor.name.replace("_exps", f".{index}")
            tensors.append(Tensor(name, expert.shape, tensor.type, partial(np.array, expert)))
    return write_gguf(root / "one_by_one.gguf", metadata(case.model), tensors)[0]


@pytest.fixture
def logprobs(sluice):
    def score(model, tokens):
        result = sluice("score", model, "-", "--ids", "--json", "--device", "cpu", stdin=json.dumps(tokens))
        return json.loads(result.stdout)["logprobs"]

    return score


@pytest.mark.parametrize("layout", [fused_folder, sharded_folder])
@pytest.mark.parametrize("name", ["granite_moe", "qwen3_moe", "mixtral", "olmoe"])
def test_safetensors_layout_changes_nothing(logprobs, tiny, tmp_path, name, layout):
    case = tiny(name)
    assert logprobs(layout(case, tmp_path), case.tokens) == logprobs(case.folder, case.tokens)


@pytest.mark.parametrize("layout", [split_gguf, fused_gguf, one_by_one_gguf])
@pytest.mark.parametrize("name", ["qwen3_moe", "mixtral"])
def test_gguf_layout_changes_nothing(logprobs, tiny, tmp_path, name, layout):
    case = tiny(name)
    assert logprobs(layout(case, tmp_path), case.tokens) == logprobs(case.gguf, case.tokens)


# The other families' GGUFs reorder each head's rows, and with them the order of a sum.
@pytest.mark.parametrize("name", ["qwen3_moe", "olmoe"])
def test_experts_one_by_one_in_a_folder_equal_those_stacked_in_a_gguf(logprobs, tiny, name):
    case = tiny(name)
    assert "experts.0.gate_proj" in saved_names(case.folder)
    assert logprobs(case.folder, case.tokens) == logprobs(case.gguf, case.tokens)
